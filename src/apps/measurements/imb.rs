//! The lines of IMB-MPI1, of the Intel MPI Benchmarks. Its sums are of floats.

use super::listing::{Column, Line};
use crate::apps::bench::Pattern;

/// `Reduce_scatter` is not here, since versions differ on what its size counts.
const TITLES: [(&str, Pattern); 11] = [
    ("pingpong", Pattern::Pingpong),
    ("barrier", Pattern::Barrier),
    ("bcast", Pattern::Bcast),
    ("reduce", Pattern::Reduce),
    ("allreduce", Pattern::Allreduce),
    ("gather", Pattern::Gather),
    ("scatter", Pattern::Scatter),
    ("allgather", Pattern::Allgather),
    ("allgatherv", Pattern::Allgatherv),
    ("alltoall", Pattern::Alltoall),
    ("alltoallv", Pattern::Alltoallv),
];

/// What a line in lower case says, if it is one of theirs.
pub(super) fn line(words: &[&str]) -> Option<Line> {
    Some(match words {
        ["#", "benchmarking", name] => {
            let known = TITLES.iter().find(|known| known.0 == *name);
            Line::Title { name: format!("IMB {name}"), pattern: known.map(|it| it.1) }
        }
        ["#", "#processes", "=", count, ..] => {
            Line::Processes(count.trim_end_matches(';').parse().ok().filter(|&ranks| ranks > 0))
        }
        ["#bytes" | "#repetitions", ..] => {
            let is_time = |head: &&str| matches!(*head, "t[usec]" | "t_avg[usec]");
            Line::Heads(Column::Micros(words.iter().position(is_time)?))
        }
        _ => return None,
    })
}
