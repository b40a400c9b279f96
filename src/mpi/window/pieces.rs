//! The runs of bytes that an access covers.

use std::ops::{ControlFlow, Range};

use crate::mpi::Datatype;

/// The runs that hold the first `length` bytes of `count` of a type, from `origin` on.
pub(super) fn pieces(
    datatype: &Datatype,
    count: usize,
    origin: isize,
    mut length: usize,
) -> Vec<Range<usize>> {
    let mut pieces: Vec<Range<usize>> = Vec::new();
    datatype.segments(count, |offset, size| {
        let (start, size) = (origin.wrapping_add(offset) as usize, size.min(length));
        match pieces.last_mut() {
            Some(last) if last.end == start => last.end = start.saturating_add(size),
            _ => pieces.push(start..start.saturating_add(size)),
        }
        length -= size;
        if length == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    pieces
}
