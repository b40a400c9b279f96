//! The lines of the OSU Micro-Benchmarks, versions 5 to 7.

use super::listing::{Column, Line};
use crate::apps::bench::{Pattern, Summand};

/// The titles, between `OSU MPI` and `Test`. That of `osu_reduce_scatter` is not here, since its
/// size is the whole vector, which need not divide evenly.
const TITLES: [(&str, Pattern); 12] = [
    ("latency", Pattern::Pingpong),
    ("bandwidth", Pattern::Bandwidth),
    ("barrier latency", Pattern::Barrier),
    ("broadcast latency", Pattern::Bcast),
    ("reduce latency", Pattern::Reduce),
    ("allreduce latency", Pattern::Allreduce),
    ("gather latency", Pattern::Gather),
    ("scatter latency", Pattern::Scatter),
    ("allgather latency", Pattern::Allgather),
    ("allgatherv latency", Pattern::Allgatherv),
    ("all-to-all personalized exchange latency", Pattern::Alltoall),
    ("all-to-allv personalized exchange latency", Pattern::Alltoallv),
];

/// What a line in lower case says, if it is one of theirs.
pub(super) fn line(words: &[&str]) -> Option<Line> {
    Some(match words {
        ["#", "osu", title @ ..] => {
            let title = &title[..title.iter().position(|&word| word == "test")?];
            let own = title.strip_prefix(&["mpi"]).map(|words| words.join(" "));
            let known = TITLES.iter().find(|known| Some(known.0) == own.as_deref());
            Line::Title { name: format!("osu {}", title.join(" ")), pattern: known.map(|it| it.1) }
        }
        ["#", "datatype:", name] => Line::Datatype(match name.trim_end_matches('.') {
            "mpi_char" => Some(Summand::U8),
            "mpi_int" => Some(Summand::I32),
            "mpi_float" => Some(Summand::F32),
            _ => None,
        }),
        ["#", "size", "bandwidth", ..] => Line::Heads(Column::MegabytesASecond(1)),
        ["#", "size", "latency" | "avg", ..] => Line::Heads(Column::Micros(1)),
        ["#", "avg", "latency(us)", ..] => Line::Heads(Column::Micros(0)),
        _ => return None,
    })
}
