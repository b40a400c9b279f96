//! Paths and closed tours through a box of nodes, each step of which is one hop.

/// One axis of a box of nodes, or a part of one.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub length: usize,
    /// What one step along the line adds to a node's number.
    pub stride: usize,
    /// Whether its ends are one hop apart.
    pub wraps: bool,
}

pub(super) fn volume(lines: &[Line]) -> usize {
    lines.iter().map(|line| line.length).product()
}

/// The node at `index` on the path that sweeps to and fro through the box of `lines`.
pub(super) fn snake(lines: &[Line], mut index: usize) -> usize {
    let mut node = 0;
    for line in lines {
        let place = index % line.length;
        index /= line.length;
        node += line.stride * if index.is_multiple_of(2) { place } else { line.length - 1 - place };
    }
    node
}

/// The line that a closed tour of `length` nodes starts along, if the box has such a tour.
///
/// A tour of odd length must go once round an odd ring; any even length fits in a plane.
pub(super) fn base_of_tour(lines: &[Line], length: usize) -> Option<usize> {
    match lines {
        _ if length > volume(lines) => None,
        [only] => (only.wraps && only.length == length).then_some(0),
        _ if length.is_multiple_of(2) => Some(0),
        _ => lines
            .iter()
            .position(|line| line.wraps && line.length % 2 == 1 && line.length <= length),
    }
}

/// A path of `length` nodes in the box of `lines`. If `closed`, its ends are one hop apart too;
/// or where that cannot be, it goes out on every other node and back on the rest, so that no step
/// is over two hops.
pub(super) fn route(lines: &[Line], length: usize, closed: bool) -> Vec<usize> {
    let along = |index| snake(lines, index);
    if !closed || length <= 2 {
        return (0..length).map(along).collect();
    }
    match base_of_tour(lines, length) {
        Some(base) => tour(lines, base, length),
        None => (0..length).step_by(2).chain((1..length).step_by(2).rev()).map(along).collect(),
    }
}

/// A comb. Its back is the base line taken as a ring, or two rows of it, out and home. Teeth, two
/// columns wide, reach down the other rows until the tour is long enough.
fn tour(lines: &[Line], base: usize, length: usize) -> Vec<usize> {
    let mut others = lines.to_vec();
    let base = others.remove(base);
    let back = if length % 2 == 1 || others.is_empty() { 1 } else { 2 };
    let columns = base.length.min(length / back);
    let mut spare_pairs = (length - back * columns) / 2;
    let mut nodes = Vec::with_capacity(length);
    let mut visit = |row, column: usize| nodes.push(snake(&others, row) + column * base.stride);
    let top = back - 1;
    for left in (0..columns - 1).step_by(2) {
        let depth = spare_pairs.min(volume(&others) - back);
        spare_pairs -= depth;
        (top..=top + depth).for_each(|row| visit(row, left));
        for (climbed, row) in (top..=top + depth).rev().enumerate() {
            visit(row, left + 1);
            // An odd column is left over beside the last tooth, which bulges into it.
            if left + 3 == columns && climbed % 2 == 0 && row > top + 1 && spare_pairs > 0 {
                spare_pairs -= 1;
                visit(row, left + 2);
                visit(row - 1, left + 2);
            }
        }
    }
    if columns % 2 == 1 {
        visit(top, columns - 1);
    }
    if back == 2 {
        (0..columns).rev().for_each(|column| visit(0, column));
    }
    nodes
}
