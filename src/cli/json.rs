//! The parts of `--json` output that several commands share.
//!
//! Each command describes its own output with a struct, whose fields are its keys, in order.
//! Scripts depend on them: a key may be added, but never renamed or removed. Only the types that
//! midplane reads back from another process derive `Deserialize`.

use std::collections::BTreeMap;

use midplane::{Counters, Duration, Machine};
use serde::{Deserialize, Serialize, Serializer};

use super::findings::Finding;

/// The version of the output. Keys may be added without changing it.
const FORMAT: u32 = 1;

/// All that a command prints: `format`, and then the keys of `T`.
#[derive(Serialize)]
pub struct Document<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

impl<T> Document<T> {
    pub fn new(body: T) -> Self {
        Self { format: FORMAT, body }
    }
}

/// The text of the [`Document`] that holds `body`, which must be a struct.
pub fn render(body: &impl Serialize) -> String {
    serde_json::to_string_pretty(&Document::new(body)).expect("every key is a string") + "\n"
}

/// The keys of every run, around those that are the command's `own`.
#[derive(Serialize, Deserialize)]
pub struct Run<T> {
    pub machine: String,
    pub ranks: usize,
    /// The name of the run's [`midplane::Compute`].
    pub compute: String,
    /// The name of its [`midplane::NetworkMode`].
    pub network: String,
    #[serde(flatten)]
    pub own: T,
    pub simulated_us: f64,
    #[serde(flatten)]
    pub times: Times,
    pub digest: String,
    pub counters: Totals,
    /// Absent from a run without MPI, and null from a Rust program, which shows its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Option<Vec<Finding>>>,
    pub host: Host,
}

impl<T> Run<T> {
    pub fn new<R>(machine: &Machine, run: &midplane::Run<R>, own: T) -> Self {
        Self {
            machine: machine.to_string(),
            ranks: machine.ranks(),
            compute: run.compute().name().into(),
            network: run.network().name().into(),
            own,
            simulated_us: run.elapsed().as_micros_f64(),
            times: Times::of(run),
            digest: hex(run.digest()),
            counters: totals(run.counters()),
            findings: Some(Some(Finding::all(run.findings()))),
            host: Host::new(run.carrier(), run.host_time().as_secs_f64()),
        }
    }
}

/// Where the time of a run with ranks went.
#[derive(Default, Serialize, Deserialize)]
pub struct Times {
    /// The mean over ranks. `stencil` has it among its own keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub computing_us: Option<f64>,
    /// With `--regions`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
}

/// See [`midplane::RegionTime`].
#[derive(Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub longest_us: f64,
    pub computing_us: f64,
    pub communicating_us: f64,
}

impl Region {
    pub fn new(name: &str, times: [Duration; 3]) -> Self {
        let [longest_us, computing_us, communicating_us] = times.map(Duration::as_micros_f64);
        Self { name: name.into(), longest_us, computing_us, communicating_us }
    }
}

impl Times {
    fn of<R>(run: &midplane::Run<R>) -> Self {
        let regions = run.regions().iter();
        Self {
            computing_us: None,
            regions: regions
                .map(|it| Region::new(&it.name, [it.longest, it.computing, it.communicating]))
                .collect(),
        }
    }
}

/// The only part of a run's output that may differ between equal runs.
#[derive(Serialize, Deserialize)]
pub struct Host {
    pub carrier: String,
    /// Why `auto` has taken that carrier for a C, C++ or Fortran program, unless it is simply safe.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub carrier_reason: String,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncounted: Vec<Uncounted>,
}

/// Code that a counted program was not charged for, and its share of the host's CPU time.
#[derive(Serialize, Deserialize)]
pub struct Uncounted {
    pub name: String,
    pub share: f64,
}

impl Host {
    pub fn new(carrier: impl ToString, seconds: f64) -> Self {
        let (carrier_reason, uncounted) = Default::default();
        Self { carrier: carrier.to_string(), carrier_reason, seconds, uncounted }
    }
}

/// Counters by name.
pub type Totals = BTreeMap<String, u64>;

pub fn totals(counters: &Counters) -> Totals {
    counters.iter().map(|(name, total)| (name.to_owned(), total)).collect()
}

/// A digest or a checksum, as a string: many readers would round a number of 64 bits.
pub fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

/// An object whose keys are known only at run time, and keep their order.
pub struct Object<T>(pub Vec<(String, T)>);

impl<T: Serialize> Serialize for Object<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
