//! The checksum of a field: the wrapping sum of a hash of each cell's bits and global index.
//!
//! The index makes it sensitive to order, and the sum lets each rank do its own block.

/// The hash of one cell. For a given index it is a bijection, so no lone change goes unseen.
pub fn term(index: u64, bits: u64) -> u64 {
    let mut hash = bits ^ (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash = (hash ^ (hash >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    hash ^ (hash >> 32)
}

/// The sum over consecutive cells, the first of which has the global index `first`.
pub fn row(first: u64, cells: impl Iterator<Item = u64>) -> u64 {
    (first..).zip(cells).fold(0, |sum, (index, bits)| sum.wrapping_add(term(index, bits)))
}
