//! Collectives on the clusters of today: a few quoted figures, or all those of a user's table.

use std::path::Path;

use midplane::{Error, Machine, NetworkMode, Provenance, Result};

use super::{Case, Row};
use crate::apps::bench::Pattern::{
    self, Allreduce, Alltoall, Barrier, Bcast, Gather, Pingpong, ReduceScatter,
};
use crate::apps::bench::Summand;
use crate::apps::machine_text::MachineText;
use crate::apps::measurements::{self, OverRanks, Point, Series};
use crate::apps::name_of;

/// How far a row may lie from its measurement, in per cent. Two jobs on LUMI differ by about as
/// much, since their nodes and their neighbours' traffic do.
const NAMED_THRESHOLD: f64 = 20.0;
/// The same where the vendor's library chose the algorithm, which we can only guess.
const DEFAULT_THRESHOLD: f64 = 30.0;
/// The shipped machines are fitted to jobs of up to so many nodes.
const MOST_FITTED_NODES: usize = 8;
const SHIPPED: [&str; 4] = ["fugaku", "lumi", "leonardo", "archer2"];

/// Who measured, which of the ranks' times they give, and what they summed.
type Source = (&'static str, OverRanks, Summand);
const PICO: Source =
    ("De Sensi and Pasqualoni, the results of PICO", OverRanks::Slowest, Summand::I32);
const OSU: Source = ("EPCC's OSU results for ARCHER2, with OFI", OverRanks::Mean, Summand::F32);
const EPCC: Source = ("EPCC's IMB results for ARCHER2", OverRanks::Mean, Summand::F32);
const RIKEN: Source = ("RIKEN's IMB results for Fugaku", OverRanks::Mean, Summand::F32);
const DE_SENSI: Source =
    ("De Sensi et al., Exploring GPU-to-GPU Communication", OverRanks::Mean, Summand::F32);

/// A machine, a pattern, its algorithm, its source, and sizes with their times in microseconds.
type Quoted = (&'static str, Pattern, Option<&'static str>, Source, &'static [(usize, f64)]);

/// A short, a middling and a long size of some calls that are quick to emulate. They show where the
/// model stands, and are too few for a median: the manual has those of the sources' whole tables.
#[rustfmt::skip]
const QUOTED: &[Quoted] = &[
    ("fugaku:2", Pingpong, None, RIKEN, &[(8, 1.05), (2097152, 338.0)]),
    ("fugaku:4x6x16,ppn=4", Barrier, None, RIKEN, &[(0, 4.32)]),
    ("fugaku:4x6x16,ppn=4", Allreduce, None, RIKEN, &[(8, 4.56), (16, 31.1)]),
    ("fugaku:64x64", Allreduce, Some("recursive-doubling"), PICO,
        &[(256, 55.9), (16384, 162.75), (1048576, 7930.77)]),
    ("fugaku:64x64", Bcast, Some("binomial"), PICO,
        &[(256, 42.44), (16384, 125.33), (1048576, 8122.58)]),
    ("fugaku:64x64", Gather, Some("binomial"), PICO,
        &[(256, 247.32), (16384, 10735.8)]),
    ("lumi:2", Pingpong, None, DE_SENSI, &[(8, 2.26), (2097152, 98.5)]),
    ("lumi:16", Allreduce, Some("recursive-doubling"), PICO,
        &[(256, 17.93), (8192, 27.65), (524288, 829.03)]),
    ("lumi:16", Allreduce, Some("ring"), PICO,
        &[(256, 92.03), (8192, 136.57), (524288, 492.43)]),
    ("lumi:1000,groups=22", ReduceScatter, Some("recursive-halving"), PICO,
        &[(128, 156.57), (8388, 5214.95)]),
    ("leonardo:2", Pingpong, None, DE_SENSI, &[(8, 1.02), (2097152, 90.4)]),
    ("leonardo:64,groups=15", ReduceScatter, Some("recursive-halving"), PICO,
        &[(256, 26.35), (16384, 245.55), (1048576, 60924.6)]),
    ("leonardo:200,groups=19", Allreduce, Some("ring"), PICO,
        &[(16384, 1562.03), (1048576, 2679.07)]),
    ("leonardo:2048,groups=20", Allreduce, Some("recursive-doubling"), PICO,
        &[(256, 34.76), (16384, 89.37), (1048576, 3301.0)]),
    ("archer2:2", Pingpong, None, EPCC, &[(8, 1.86), (2097152, 187.0)]),
    ("archer2:64,ppn=128", Allreduce, None, OSU,
        &[(8, 21.9), (512, 66.86), (32768, 173.45)]),
    ("archer2:64,ppn=128", Alltoall, None, OSU,
        &[(64, 16775.4)]),
];

pub(super) fn rows() -> Vec<Row> {
    let rows = |&(machine, pattern, algorithm, (source, over_ranks, summand), points): &Quoted| {
        let (system, job) = machine.split_once(':').expect("a job follows the colon");
        let series = Series {
            system: Some(system.into()),
            job: Some(job.into()),
            algorithm: algorithm.map(Into::into),
            summand,
            over_ranks,
            points: points.iter().map(|&(bytes, micros)| Point { bytes, micros }).collect(),
            ..Series::new(0, pattern)
        };
        let rows = rows_of(&series, u64::MAX).expect("the quoted jobs fit their systems");
        rows.into_iter().map(move |row| row.published_in(source))
    };
    QUOTED.iter().flat_map(rows).collect()
}

/// A row for each measurement of a table. One whose call has more than `most_messages` is not run.
pub fn rows_of_table(path: &Path, most_messages: u64) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for series in measurements::read(path)?.series {
        let refuse =
            |why: String| Error::Config(format!("{}, line {}: {why}", path.display(), series.line));
        if series.system.is_none() {
            return Err(refuse(
                "this output does not say what it ran on; give a table, or set it beside a machine \
                 with `midplane calibrate --machine`"
                    .into(),
            ));
        }
        let own = rows_of(&series, most_messages).map_err(|why| refuse(why.to_string()))?;
        rows.extend(own.into_iter().map(|row| Row {
            status: Provenance::Set,
            source: "the given table",
            ..row
        }));
    }
    Ok(rows)
}

/// A row for each point of a series that names its system and its job.
fn rows_of(series: &Series, most_messages: u64) -> Result<Vec<Row>> {
    let [system, job] = [&series.system, &series.job].map(|it| it.clone().unwrap_or_default());
    let label = format!("{system}:{job}");
    // A machine file has a job of its own, whose options must not stay.
    let text = match system.parse::<Machine>() {
        Ok(own) => MachineText::of(&own).with_job(&job).to_string(),
        Err(_) => label.clone(),
    };
    let machine: Machine = text.parse()?;
    let (nodes, pattern) = (machine.topology().nodes(), name_of(&series.pattern));
    let algorithm = series.algorithm.as_deref().unwrap_or("default");
    let names_algorithm = series.algorithm.is_some() || series.is_pair();
    let is_fitted =
        nodes <= MOST_FITTED_NODES && SHIPPED.iter().any(|it| it.eq_ignore_ascii_case(&system));
    let row = |&point: &Point| {
        let Point { bytes, micros } = point;
        let messages = series.messages(bytes, machine.ranks());
        let alone = Series { points: vec![point], ..series.clone() };
        let name =
            format!("{system}.{pattern}.{algorithm}.{nodes}x{}.{bytes}", machine.ranks() / nodes);
        let what = format!("{bytes} B on {label}");
        let row = Row::optional(name.to_lowercase(), what, &text, (micros, "us"), move |setup| {
            if messages > most_messages as f64 {
                return Ok(Err(format!(
                    "its call has over {most_messages} messages; raise --most-messages"
                )));
            }
            let options = setup.options.clone().network(NetworkMode::Flow);
            Ok(Ok(alone.emulate(&setup.machine, &options)?[0]))
        });
        let row = row.within(if names_algorithm { NAMED_THRESHOLD } else { DEFAULT_THRESHOLD });
        let row =
            if is_fitted { row.fits("the machine's costs, to jobs as small as this") } else { row };
        Row { case: Some(Case { system: system.clone(), nodes, bytes, names_algorithm }), ..row }
    };
    Ok(series.points.iter().map(row).collect())
}
