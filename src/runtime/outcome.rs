//! What a finished run gives.

use super::{Carrier, RegionTime, ServiceReport, profiling};
use crate::machine::Machine;
use crate::network::NetworkMode;
use crate::observe::{Compute, Counters, Finding, RankTime, Traffic, Uncounted};
use crate::protocol::Summary;
use crate::sim::{Duration, hashed_random};
use crate::tools::profile::Profile;

/// A run that ended well. All but [`host_time`](Self::host_time), [`carrier`](Self::carrier) and
/// [`uncounted`](Self::uncounted) follows from the program, the machine and the seed, bit for bit, unless computation is
/// [measured](Compute::Measured).
#[derive(Clone, Debug)]
pub struct Run<T> {
    pub(super) results: Vec<T>,
    pub(super) summary: Summary,
    pub(super) regions: Vec<RegionTime>,
    pub(super) service: Option<ServiceReport>,
    pub(super) profile: Option<Box<Profile>>,
    pub(super) compute: Compute,
    pub(super) network: NetworkMode,
    pub(crate) uncounted: Vec<Uncounted>,
    pub(crate) unmodelled: Vec<&'static str>,
    /// The box that the ranks lay in by default and a rounder one, if that is much better.
    pub(super) flat_box: Option<[Vec<u32>; 2]>,
    pub(super) fold_warning: Option<String>,
    pub(super) carrier: Carrier,
    pub(super) carrier_reason: Option<String>,
    pub(super) host_time: std::time::Duration,
}

impl<T> Run<T> {
    pub(super) fn with_results<U>(self, results: Vec<U>) -> Run<U> {
        Run {
            results,
            summary: self.summary,
            regions: self.regions,
            service: self.service,
            profile: self.profile,
            compute: self.compute,
            network: self.network,
            uncounted: self.uncounted,
            unmodelled: self.unmodelled,
            flat_box: self.flat_box,
            fold_warning: self.fold_warning,
            carrier: self.carrier,
            carrier_reason: self.carrier_reason,
            host_time: self.host_time,
        }
    }

    /// What each rank returned, in rank order.
    pub fn results(&self) -> &[T] {
        &self.results
    }

    /// What each rank returned, in rank order and by value.
    pub fn into_results(self) -> Vec<T> {
        self.results
    }

    /// The virtual time at which the last rank returned.
    pub fn elapsed(&self) -> Duration {
        self.summary.elapsed
    }

    /// Where each rank's time went, in rank order.
    pub fn times(&self) -> &[RankTime] {
        &self.summary.times
    }

    /// A hash of every message's envelope and time of delivery. Runs with equal digests
    /// exchanged the same messages at the same times.
    pub fn digest(&self) -> u64 {
        self.summary.digest
    }

    /// Totals of packets, hops, messages and more.
    pub fn counters(&self) -> &Counters {
        &self.summary.counters
    }

    /// What is wrong with the program, although it has run to its end. Some checks are always on,
    /// and [`Options::check`](crate::Options::check) turns on the rest.
    pub fn findings(&self) -> &[Finding] {
        &self.summary.findings
    }

    /// Adds a finding that was made after the run, which had these options.
    #[cfg(feature = "cli")]
    pub(crate) fn add_finding(&mut self, finding: Finding, options: &super::Options) {
        if options.ignored.contains(&finding.kind) {
            return;
        }
        options.findings.iter().for_each(|findings| findings.add(std::slice::from_ref(&finding)));
        self.summary.findings.push(finding);
    }

    /// The report of its [`ServiceNode`](crate::control::ServiceNode), if it had one.
    pub fn service(&self) -> Option<&ServiceReport> {
        self.service.as_ref()
    }

    pub(crate) fn without_service(self) -> Self {
        Self { service: None, ..self }
    }

    /// Who sent how much to whom, with [`Options::record_traffic`](crate::Options::record_traffic).
    pub fn traffic(&self) -> Option<&Traffic> {
        self.summary.traffic.as_ref()
    }

    /// Where the time went, with [`Options::report`](crate::Options::report).
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_deref()
    }

    /// How computation was really charged, which a program without counters may not have asked for.
    pub fn compute(&self) -> Compute {
        self.compute
    }

    /// How the network timed messages.
    pub fn network(&self) -> NetworkMode {
        self.network
    }

    /// Where a [counted](Compute::Counted) program has spent the host's time without being charged,
    /// the largest share first.
    pub fn uncounted(&self) -> &[Uncounted] {
        &self.uncounted
    }

    /// The ways in which a counted program's threads depend on the host's timing, such as "OpenMP
    /// tasks". If there are any, its times are rougher, and may differ between runs.
    pub fn unmodelled(&self) -> &[&'static str] {
        &self.unmodelled
    }

    /// What the ranks ran on; never [`Carrier::Auto`].
    pub fn carrier(&self) -> Carrier {
        self.carrier
    }

    /// The times of the program's regions in the order of their names, with
    /// [`Options::time_regions`](crate::Options::time_regions).
    pub fn regions(&self) -> &[RegionTime] {
        &self.regions
    }

    /// Its figures as lines of a name and a value, for `midplane run` to read from a child process.
    #[doc(hidden)]
    pub fn record(&self, machine: &Machine) -> String {
        let counters = self.counters().iter().map(|(name, sum)| format!("counter.{name} {sum}\n"));
        let computing = self.times().iter().map(|time| u128::from(time.computing.as_picos()));
        let computing = computing.sum::<u128>() / self.times().len().max(1) as u128;
        let estimate = profiling::estimate(machine, self.compute).unwrap_or_default();
        let spell = |sides: &[u32]| sides.iter().map(u32::to_string).collect::<Vec<_>>().join("x");
        let map = self.flat_box.as_ref().map_or(String::new(), |[flat, round]| {
            let (flat, round) = (spell(flat), spell(round));
            format!("map the ranks lie in {flat} nodes; --map compact puts them in {round}\n")
        });
        let regions = self.regions.iter().map(|it| {
            let [longest, computing, rest] =
                [it.longest, it.computing, it.communicating].map(Duration::as_picos);
            format!("region {longest} {computing} {rest} {}\n", it.name.replace(['\n', '\r'], " "))
        });
        let pairs = self.traffic().map_or(&[][..], Traffic::pairs).iter();
        let pairs =
            pairs.map(|it| format!("pair {} {} {} {}\n", it.from, it.to, it.messages, it.bytes));
        let folded = self.fold_warning.as_deref().unwrap_or_default();
        let reason = self.carrier_reason.as_deref().unwrap_or_default();
        format!(
            "machine {machine}\nranks {}\npicoseconds {}\ndigest {:016x}\ncarrier {}\n\
             host_nanoseconds {}\ncompute {}\ncomputing_picoseconds {computing}\n\
             carrier_reason {reason}\nfolded {folded}\nestimate {estimate}\nnetwork {}\n{map}{}",
            self.times().len(),
            self.elapsed().as_picos(),
            self.digest(),
            self.carrier,
            self.host_time.as_nanos(),
            self.compute,
            self.network,
            counters.chain(regions).chain(pairs).collect::<String>(),
        )
    }

    /// Adds the times, counters and digest of a later run on the same machine to this one's, for
    /// a command that reports several runs as one.
    #[doc(hidden)]
    pub fn append<U>(&mut self, later: &Run<U>) {
        let (own, more) = (&mut self.summary, &later.summary);
        own.elapsed += more.elapsed;
        own.digest = hashed_random(own.digest, [more.digest]);
        more.counters.iter().for_each(|(name, total)| own.counters.add(name, total));
        for (own, more) in own.times.iter_mut().zip(&more.times) {
            own.computing += more.computing;
            own.communicating += more.communicating;
        }
        own.findings.extend(more.findings.iter().cloned());
        self.host_time += later.host_time;
    }

    /// How long the host took.
    pub fn host_time(&self) -> std::time::Duration {
        self.host_time
    }
}
