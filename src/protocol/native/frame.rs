//! What ports say to one another, beside the messages on channels.

use bytes::Bytes;

/// A frame's real tag, which says what its words are.
pub(super) mod kind {
    /// A message's context, source and tag. Its data follows in the frame.
    pub const MESSAGE: i32 = 0;
    /// The same, for one whose data is sent apart and waits for its receive.
    pub const ANNOUNCEMENT: i32 = 1;
    /// An operation on a region.
    pub const ORDER: i32 = 2;
    /// The request that is answered, and whether the data is the text of an error.
    pub const ANSWER: i32 = 3;
    /// An area that the sender has closed, and how many ranks it has.
    pub const CLOSE: i32 = 4;
}

/// Some words, and then data.
pub(super) fn pack<const N: usize>(words: [u64; N], data: &[u8]) -> Bytes {
    [bytemuck::cast_slice(&words), data].concat().into()
}

pub(super) fn unpack<const N: usize>(mut frame: Bytes) -> ([u64; N], Bytes) {
    (bytemuck::pod_read_unaligned(&frame.split_to(8 * N)), frame)
}
