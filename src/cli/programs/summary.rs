//! The figures of a run, whether it ran here or in a child process.

use midplane::foreign::Uncounted;
use midplane::{Compute, Duration, Machine, Run};
use serde::Serialize;

use crate::cli::findings::Finding;
use crate::cli::{json, output};

/// Named values, which pass between processes as lines. Programs that an older midplane built write
/// the same lines (see `Run::record`), so a name that is missing is no error.
pub struct Summary(Vec<(String, String)>);

/// The keys that `run` adds to those of every run.
#[derive(Serialize)]
struct Json {
    /// With `MIDPLANE_TRAFFIC`, each pair's sender, receiver, messages and bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    traffic: Vec<Vec<u64>>,
    /// With `--fold-memory`, the warning that the program's numbers are wrong.
    #[serde(skip_serializing_if = "String::is_empty")]
    folded: String,
}

impl Summary {
    /// A run that `lacks_counters` would have been counted, had its program been built for that.
    pub fn of<T>(machine: &Machine, run: &Run<T>, lacks_counters: bool) -> Self {
        let findings = serde_json::to_string(&Finding::all(run.findings())).unwrap_or_default();
        let named = |it: &Uncounted| json::Uncounted { name: it.name.clone(), share: it.share };
        let uncounted: Vec<_> = run.uncounted().iter().map(named).collect();
        let uncounted = serde_json::to_string(&uncounted).unwrap_or_default();
        let mut summary = Self::parse(&format!(
            "lacks_counters {lacks_counters}\nfindings {findings}\nuncounted {uncounted}\n{}",
            run.record(machine)
        ));
        summary.0.push(("unmodelled".to_owned(), run.unmodelled().join(", ")));
        let verdict = run.profile().and_then(|profile| profile.verdicts().into_iter().next());
        summary.0.extend(verdict.map(|verdict| ("report".to_owned(), verdict.headline)));
        summary
    }

    pub fn parse(record: &str) -> Self {
        let facts = record.lines().filter_map(|line| line.split_once(' '));
        Self(facts.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn record(&self) -> String {
        self.0.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
    }

    fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    /// The values of a name that is repeated.
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// Each region's name, with its longest time, its computing and its communicating.
    fn regions(&self) -> impl Iterator<Item = (&str, [Duration; 3])> {
        self.all("region").filter_map(|line| {
            let mut words = line.splitn(4, ' ');
            let mut time = || words.next()?.parse().ok().map(Duration::from_picos);
            let times = [time()?, time()?, time()?];
            Some((words.next()?, times))
        })
    }

    fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or(0)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_picos(self.number("picoseconds"))
    }

    /// The mean time for which a rank has computed.
    fn computing(&self) -> Option<Duration> {
        self.get("computing_picoseconds").parse().ok().map(Duration::from_picos)
    }

    fn host_seconds(&self) -> f64 {
        self.number("host_nanoseconds") as f64 / 1e9
    }

    /// How computation was charged, and the scale if it was measured.
    fn compute(&self) -> (&str, &str) {
        match self.get("compute") {
            "" => ("declared", ""),
            how => how.split_once(' ').unwrap_or((how, "")),
        }
    }

    /// A program that an older midplane built names no model, and has only packets.
    fn network(&self) -> &str {
        Some(self.get("network")).filter(|name| !name.is_empty()).unwrap_or("packet")
    }

    /// Why the run has not had the mode that was `asked` for, or the default.
    pub fn caveat(&self, asked: Option<Compute>) -> Option<&'static str> {
        match (self.compute().0, asked) {
            ("measured", _) if self.get("lacks_counters") == "true" => Some(
                "the host's CPU time, so runs differ; a program that the system loads has no \
                 counters (--compute free repeats)",
            ),
            _ if self.get("lacks_counters") == "true" => Some(
                "the program was built without counting; rebuild it with `midplane cc`, `midplane \
                 c++` or `midplane fortran` to give its computation a time (for CMake, set \
                 CC=mpicc CXX=mpicxx FC=mpif90; with clang, leave out -flto)",
            ),
            ("declared", Some(Compute::Counted)) => Some(
                "Rust code has no counters; declare its work with `Comm::compute`, or use \
                 --compute measured",
            ),
            ("declared", Some(Compute::Measured(_))) => Some(
                "the program was built with a midplane that cannot measure Rust code; rebuild it",
            ),
            _ => None,
        }
    }

    pub fn json(&self) -> String {
        let counters = self.0.iter().filter_map(|(name, _)| {
            Some((name.strip_prefix("counter.")?.to_owned(), self.number(name)))
        });
        json::render(&json::Run {
            machine: self.get("machine").into(),
            ranks: self.number("ranks") as usize,
            compute: self.compute().0.into(),
            network: self.network().into(),
            own: Json {
                traffic: self
                    .all("pair")
                    .map(|pair| pair.split(' ').flat_map(str::parse).collect())
                    .collect(),
                folded: self.get("folded").into(),
            },
            simulated_us: self.elapsed().as_micros_f64(),
            times: json::Times {
                computing_us: self.computing().map(Duration::as_micros_f64),
                regions: self
                    .regions()
                    .map(|(name, times)| json::Region::new(name, times))
                    .collect(),
            },
            digest: self.get("digest").into(),
            counters: counters.collect(),
            findings: Some(serde_json::from_str(self.get("findings")).ok()),
            host: json::Host {
                carrier_reason: self.get("carrier_reason").into(),
                uncounted: self.uncounted(),
                ..json::Host::new(self.get("carrier"), self.host_seconds())
            },
        })
    }

    pub fn text(&self, asked: Option<Compute>) -> String {
        let ranks = output::count(self.number("ranks"), "rank");
        output::facts([
            ("machine", format!("{}, {ranks}", output::machine_name(self.get("machine")))),
            ("virtual time", self.elapsed().to_string()),
        ]) + &self.footing(asked)
    }

    /// The lines that close the text of every run.
    pub fn footing(&self, asked: Option<Compute>) -> String {
        let facts = [
            ("folded", self.get("folded").to_owned()),
            ("computation", self.computation(asked)),
            ("", self.get("estimate").to_owned()),
            ("not counted", self.not_counted()),
            ("threads", self.threads()),
            ("map", self.get("map").to_owned()),
            ("network", self.network().to_owned()),
            ("traffic", self.traffic()),
            ("digest", self.get("digest").to_owned()),
            ("host time", self.host_time()),
            ("report", self.get("report").to_owned()),
        ];
        let regions = self.regions().map(|(name, [longest, computing, rest])| {
            (
                "region",
                format!(
                    "{name}: {longest}; in the mean, {computing} computing and {rest} communicating"
                ),
            )
        });
        output::facts(regions.chain(facts).filter(|(_, value)| !value.is_empty()))
    }

    fn host_time(&self) -> String {
        let time = format!("{:.3} s on {}", self.host_seconds(), self.get("carrier"));
        match self.get("carrier_reason") {
            "" => time,
            reason => format!("{time}, since {reason}"),
        }
    }

    fn computation(&self, asked: Option<Compute>) -> String {
        match (self.compute(), self.caveat(asked)) {
            ((mode, _), Some(caveat)) => format!("{mode}: {caveat}"),
            (("counted", _), _) => {
                let computing = self.computing().unwrap_or_default().as_picos() as f64;
                let percent = 100.0 * computing / self.elapsed().as_picos().max(1) as f64;
                format!("counted: {percent:.1} % of the time, in the mean over ranks")
            }
            (("measured", scale), _) => {
                format!("measured: the host's CPU time x {scale}, so runs differ")
            }
            (("free", _), _) => {
                "free: only MPI calls, sleeps and declared work take time (see --compute)"
                    .to_owned()
            }
            _ => "declared: free, but for what the program declares".to_owned(),
        }
    }

    fn uncounted(&self) -> Vec<json::Uncounted> {
        serde_json::from_str(self.get("uncounted")).unwrap_or_default()
    }

    fn not_counted(&self) -> String {
        let share = |it: &json::Uncounted| format!("{} {:.0} %", it.name, 100.0 * it.share);
        let shares: Vec<_> = self.uncounted().iter().map(share).collect();
        if shares.is_empty() { String::new() } else { shares.join(", ") + " of the host's time" }
    }

    fn threads(&self) -> String {
        match self.get("unmodelled") {
            "" => String::new(),
            ways => format!("times are rough, and may differ between runs, because of {ways}"),
        }
    }

    fn traffic(&self) -> String {
        let counter = |name: &str| self.number(&format!("counter.{name}"));
        let total = |name, noun| output::count(counter(name), noun);
        let always = [("messages", "message"), ("packets", "packet"), ("hops", "hop")];
        let mut traffic = always.map(|(name, noun)| total(name, noun)).join(", ");
        if counter("retransmissions") > 0 {
            traffic += &format!(", {}", total("retransmissions", "retransmission"));
        }
        if counter("io_calls") > 0 {
            let calls = total("io_calls", "file call");
            let [written, read] = ["io_bytes_written", "io_bytes_read"].map(counter);
            traffic += &format!("; {calls}, {written} bytes written, {read} read");
        }
        traffic
    }
}
