//! How to find the bindings of a transition that one new token makes possible.
//!
//! The token fixes some variables. Each further arc is then looked up by the indices that are
//! known by then, so no step looks at tokens that cannot match them.

use std::cmp::Reverse;

use super::Arc;
use super::expr::Names;

/// One arc's turn in a search.
pub(super) struct Step {
    pub arc: usize,
    /// The indices of its colour that are known beforehand, one bit each.
    pub key: u8,
    /// What follows once it has a token.
    pub matches: Vec<Match>,
}

/// One index of a token that has been chosen.
pub(super) struct Match {
    pub arc: usize,
    pub index: usize,
    /// The variable that it gives a value. Without one, it is compared with the arc's expression.
    pub binds: Option<usize>,
}

/// The steps that start from a token on arc `first`, and the names that they leave known.
pub(super) fn plan(arcs: &[Arc], first: usize, mut known: Names) -> (Vec<Step>, Names) {
    let mut left: Vec<usize> = (0..arcs.len()).filter(|&arc| arcs[arc].binds()).collect();
    let (mut steps, mut open) = (Vec::new(), Vec::new());
    let mut next = Some((first, 0));
    while let Some((arc, key)) = next {
        left.retain(|&other| other != arc);
        let unkeyed = (0..arcs[arc].colour.len()).filter(|index| key & 1 << index == 0);
        open.extend(unkeyed.map(|index| (arc, index)));
        let mut matches = Vec::new();
        while let Some((at, binds)) = open.iter().enumerate().find_map(|(at, &(arc, index))| {
            let expr = &arcs[arc].colour[index];
            let binds = expr.unknown(known);
            (binds.is_some() || expr.names() & !known == 0).then_some((at, binds))
        }) {
            let (arc, index) = open.remove(at);
            known |= binds.map_or(0, |name| 1 << name);
            matches.push(Match { arc, index, binds });
        }
        steps.push(Step { arc, key, matches });

        let keyed = left.iter().map(|&arc| {
            let indices = arcs[arc].colour.iter().enumerate();
            let fixed = indices.filter(|(_, expr)| expr.names() & !known == 0);
            (arc, fixed.fold(0u8, |key, (index, _)| key | 1 << index))
        });
        next = keyed.min_by_key(|&(arc, key)| {
            (arcs[arc].colour.len() as u32 - key.count_ones(), Reverse(key.count_ones()))
        });
    }
    (steps, known)
}
