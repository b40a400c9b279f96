//! Finding a run's bottlenecks, and saying them in plain words.

use super::page::{percent, plural};
use super::{Bound, Profile, Spent};
use crate::observe::Compute;
use crate::sim::Duration;

/// A cause is named if it accounts for this part of the run's time.
const NOTABLE: f64 = 0.1;
/// Ranks or links with this part of the worst one's excess are as bad.
const NEARLY: f64 = 0.8;
/// A hot link is busy for at least this fraction of the time that is not computation or files.
const HOT_PART: f64 = 0.5;
/// A hot link is busy for at least this many times the mean of the other links in use.
const HOT_RATIO: f64 = 2.0;
/// A link is not hot if at least two others, and one link in this many, are about as busy.
const FEW: usize = 8;
/// Packets that take this many hops on a grid are worth a remark.
const FAR: f64 = 2.0;
/// Links bound the long transfers only if the busiest is busy for this fraction of their time.
const LOADED: f64 = 0.2;
/// A function's name is cut at this many characters in a headline.
const LONGEST_NAME: usize = 60;

/// One thing that a report has found to hold a run up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// In a short sentence or two.
    pub headline: String,
    /// The figures behind it, and what may help.
    pub detail: String,
}

impl Verdict {
    pub(super) fn new(headline: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { headline: headline.into(), detail: detail.into() }
    }
}

/// A verdict, with the fraction of the run's time that it accounts for.
type Weighed = (f64, Verdict);

impl Profile {
    /// What held the run up, the main thing first. There is always one.
    ///
    /// A failure comes first. Then come a late rank and a hot link, which can be mended where they
    /// are, and then the kinds of cost, such as computation or latency, the largest first.
    pub fn verdicts(&self) -> Vec<Verdict> {
        let mut computing: Vec<Duration> = self.splits.iter().map(|it| it.computing).collect();
        computing.sort_unstable();
        let median = computing[(computing.len() - 1) / 2];
        let by_weight = |mut verdicts: Vec<Weighed>| {
            verdicts.retain(|(weight, _)| *weight >= NOTABLE);
            verdicts.sort_by(|a, b| b.0.total_cmp(&a.0));
            verdicts.into_iter().map(|(_, verdict)| verdict).collect::<Vec<_>>()
        };
        let (late, mut costs) = (self.late_rank(median), self.communication());
        // What the median rank does not compute is imbalance. But measured times of equal work
        // differ too, so then only a rank that is late throughout is blamed.
        let (on_path, is_measured) = (self.on_path(Spent::Computing), self.is_measured());
        let even = if is_measured && late.is_none() { on_path } else { on_path.min(median) };
        costs.insert(0, self.computing(self.fraction(even), median));
        costs.extend((late.is_none() && !is_measured).then(|| self.out_of_step(median)));

        let mut verdicts = by_weight([late, self.hot_link()].into_iter().flatten().collect());
        let has_cause = !verdicts.is_empty();
        verdicts.extend(by_weight(costs));
        if verdicts.is_empty() {
            verdicts
                .push(Verdict::new("The run took no time.", "No rank made a call with a cost."));
        }
        let main = &mut verdicts[0];
        if self.run.compute == Compute::Free {
            if !has_cause {
                main.headline += " Computation was left out.";
            }
            main.detail += " The program's own code was free, so this is not the whole run's time: \
                            see --compute.";
        } else if self.run.compute == Compute::Declared && computing.last() == Some(&Duration::ZERO)
        {
            main.detail += " Computation was left out, as the program declares none.";
        }
        let failure = self.failure.iter().map(|text| Verdict::new("The run failed.", text));
        failure.chain(verdicts).collect()
    }

    fn is_measured(&self) -> bool {
        self.run.compute.scale().is_some()
    }

    /// The mean part of the run for which a rank waits, in per cent.
    fn waiting(&self) -> String {
        let waiting: f64 = self.splits.iter().map(|split| self.fraction(split.waiting)).sum();
        percent(waiting / self.splits.len() as f64)
    }

    /// The critical path computes for longer than the `median` rank, and no one rank is to blame.
    fn out_of_step(&self, median: Duration) -> Weighed {
        let on_path = self.on_path(Spent::Computing);
        let detail = format!(
            "The critical path computes for {on_path}, and the median rank for only {median}{}. No \
             one rank is the cause: they take turns, and wait for {} of the run.",
            self.led_by(&[Spent::Computing]),
            self.waiting()
        );
        (self.fraction(on_path - median), Verdict::new("The ranks' work is out of step.", detail))
    }

    /// A rank that computes for longer than the `median` one, if that explains at least half of
    /// what the critical path computes beyond the median.
    fn late_rank(&self, median: Duration) -> Option<Weighed> {
        let excess = self.on_path(Spent::Computing) - median;
        let on_path = self.path.computing.iter().copied().enumerate();
        let (rank, critical) = on_path.rev().max_by_key(|&(_, time)| time)?;
        let own = self.splits[rank].computing;
        let (waiting, led_by) = (self.waiting(), self.led_by(&[Spent::Computing]));
        let late = critical.min(own - median);
        if late * 2 < excess || late == Duration::ZERO {
            return None;
        }
        let bar = NEARLY * self.fraction(own - median);
        let alike = self.splits.iter().filter(|it| self.fraction(it.computing - median) >= bar);
        let headline = match alike.count().saturating_sub(1) {
            0 => format!("Rank {rank} is late."),
            others => format!("Rank {rank} and {} are late.", plural(others as u64, "other")),
        };
        let advice = match self.is_measured() {
            true => {
                "Spread its work, if another run agrees: measured times vary with the host's load."
            }
            false => "Spread its work.",
        };
        let detail = format!(
            "It computes for {own}, and the median rank for {median}. Its computing is {} of the \
             critical path{led_by}. Ranks wait for {waiting} of the run. {advice}",
            percent(self.fraction(critical))
        );
        Some((self.fraction(late), Verdict::new(headline, detail)))
    }

    /// The part of the run's time in which only communication stood in the way.
    fn communicating(&self) -> f64 {
        self.fraction(self.elapsed - self.on_path(Spent::Computing) - self.on_path(Spent::Files))
    }

    fn hot_link(&self) -> Option<Weighed> {
        let busiest = self.busiest();
        let (&link, others) = busiest.split_first().filter(|(_, others)| !others.is_empty())?;
        let (most, loads) =
            (self.fraction(self.busy[link]), others.iter().map(|&it| self.busy[it]));
        let mean = loads.clone().map(|it| self.fraction(it)).sum::<f64>() / others.len() as f64;
        let alike = loads.filter(|&it| self.fraction(it) >= NEARLY * most).count();
        let is_hot = most >= HOT_PART * self.communicating() && most >= HOT_RATIO * mean;
        if !is_hot || alike >= (busiest.len() / FEW).max(2) {
            return None;
        }
        let name = self.run.links.as_ref()?.link_name(link);
        let alike = match alike {
            0 => String::new(),
            1 => " One more is nearly as busy.".to_owned(),
            _ => format!(" {alike} more are nearly as busy."),
        };
        let transfers = self.on_path(Spent::Latency) + self.on_path(Spent::Bandwidth);
        let detail = format!(
            "It is busy for {} of the run, and the other links in use for {} on average.{alike} \
             Transfers are {} of the critical path{}. If the link is sound, try another map.",
            percent(most),
            percent(mean),
            percent(self.fraction(transfers)),
            self.led_by(&[Spent::Latency, Spent::Bandwidth]),
        );
        let headline = format!("The link from {name} is hot.");
        Some((most.min(self.fraction(transfers)), Verdict::new(headline, detail)))
    }

    /// The verdict on the `part` of the run in which all ranks compute alike.
    fn computing(&self, part: f64, median: Duration) -> Weighed {
        let leader = self.computation.leader().map(|(function, _)| function);
        let mut headline = match leader.and_then(|function| function.callee) {
            Some("sleep") => is_main(part, "The run mostly sleeps.", "Sleep takes a part."),
            _ => is_main(part, "The run is compute-bound.", "Computation takes a part."),
        }
        .to_owned();
        let (share, led_by) = (percent(self.fraction(median)), self.led_by(&[Spent::Computing]));
        let mut detail = format!("The median rank computes for {share} of the run{led_by}.");
        let time = self.computation.critical;
        if let Some((bound, memory)) = time.bound().zip(time.memory_part()) {
            let name = leader.and_then(|it| it.callee.or(it.function.as_deref()));
            let name = name.map(|name| match name.chars().count() > LONGEST_NAME {
                true => format!(", led by {name:.LONGEST_NAME$}\u{2026}"),
                false => format!(", led by {name}"),
            });
            headline += &format!(" It is {bound}-bound{}.", name.unwrap_or_default());
            let advice = match bound {
                Bound::Memory => "Better locality, or fewer ranks on a node, would help.",
                Bound::Core => "Fewer instructions, or shorter chains of them, would help.",
            };
            detail += &format!(
                " Memory beyond L1 costs {} of the critical path's computing. {advice}",
                percent(memory)
            );
        }
        if self.is_measured() && part - self.fraction(median) >= NOTABLE {
            detail += &format!(
                " The critical path computes for {}, as each step waits for its slowest rank. That \
                 may be only the host's noise: --compute counted has none.",
                percent(part)
            );
        }
        (part, Verdict::new(headline, detail))
    }

    /// A verdict for each other kind of cost on the critical path.
    fn communication(&self) -> Vec<Weighed> {
        let part_of =
            |kinds: &[Spent]| self.fraction(kinds.iter().map(|&it| self.on_path(it)).sum());
        let cost = |headline: &str, what: &str, kinds: &[Spent], advice: &str| {
            let part = part_of(kinds);
            let (share, led_by) = (percent(part), self.led_by(kinds));
            let detail = format!("{what} {share} of the critical path{led_by}. {advice}");
            (part, Verdict::new(headline, detail))
        };
        let [_, library, short, long, files] =
            Spent::ALL.map(|spent| self.fraction(self.on_path(spent)));
        let busiest = self.fraction(self.busy.iter().copied().max().unwrap_or_default());
        let mut load = format!("The busiest link is busy for {} of the run.", percent(busiest));
        let hops = self.counters.get("hops") as f64 / self.counters.get("packets").max(1) as f64;
        if hops >= FAR && self.run.links.as_ref().is_some_and(|it| !it.axes().is_empty()) {
            load += &format!(" A packet takes {hops:.1} hops, which another map may shorten.");
        }
        let limit = self.run.long_message;

        let headline = is_main(files, "The run is bound by its files.", "Files take a part.");
        let advice = "Fewer and longer calls, or more I/O nodes, would help.";
        let mut costs =
            vec![cost(headline, "File calls and printing are", &[Spent::Files], advice)];
        let wide = ["The run is bandwidth-bound.", "Bandwidth takes a part."];
        if busiest >= NEARLY * self.communicating() && short > long {
            // Short messages that fill the links wait in queues, not for their fixed costs.
            let kinds = [Spent::Library, Spent::Latency, Spent::Bandwidth];
            let headline = is_main(library + short + long, wide[0], wide[1]);
            costs.push(cost(headline, "Communication is", &kinds, &load));
            return costs;
        }
        // With long messages, what the calls themselves do is mostly to pack, copy and combine bytes.
        let mean = self.matrix.bytes.iter().sum::<u64>() / self.counters.get("messages").max(1);
        let calls_copy = mean >= limit as u64 && long > short;
        let kinds = [Spent::Bandwidth, Spent::Library, Spent::Latency];
        let (bulk, fixed) = kinds.split_at(1 + usize::from(calls_copy));
        let and_calls = if calls_copy { ", and the calls that copy them," } else { "" };
        let what = format!("Transfers of {limit} bytes or more{and_calls} are");
        let is_one_node = self.run.nodes.iter().all(|&node| node == self.run.nodes[0]);
        let ([main, minor], why) = if busiest >= LOADED * long {
            (wide, load)
        } else if 2.0 * self.fraction(self.path.offloaded) > long {
            let why = "Most are collectives that the hardware carries out, as on the tree, and that \
                       leave the point-to-point links idle. Shorter or fewer ones would help.";
            (
                [
                    "The run is bound by its hardware collectives.",
                    "Hardware collectives take a part.",
                ],
                why.into(),
            )
        } else if is_one_node {
            let why = "They go through the node's memory. Less data would help.";
            (["The run is bound by copies within its node.", "Copies take a part."], why.into())
        } else if self.run.links.is_none() {
            (wide, "This network does not report the load on its links.".into())
        } else {
            let why = format!(
                "The busiest link is busy for only {} of the run, so they follow one another, or \
                 stay within nodes.",
                percent(busiest)
            );
            (["The run is bound by long transfers.", "Long transfers take a part."], why)
        };
        costs.push(cost(is_main(part_of(bulk), main, minor), &what, bulk, &why));
        let headline =
            is_main(part_of(fixed), "The run is latency-bound.", "Latency takes a part.");
        let what = match calls_copy {
            true => format!("Transfers under {limit} bytes are"),
            false => format!("Calls' own costs, and transfers under {limit} bytes, are"),
        };
        let advice = "Fewer and longer messages, or fewer collectives, would help.";
        costs.push(cost(headline, &what, fixed, advice));
        costs
    }

    /// Names the function or else the call with the most time of those kinds, as a clause.
    fn led_by(&self, kinds: &[Spent]) -> String {
        if kinds == [Spent::Computing]
            && let Some((function, line)) = self.computation.leader()
            && let Some(title) = function
                .title()
                .filter(|_| function.critical.memory.is_some() || function.function.is_some())
        {
            let place = line.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
            return format!(", led by {title}{place}");
        }
        let Some(share) = self.shares.iter().find(|share| kinds.contains(&share.spent)) else {
            return String::new();
        };
        let name = match (&share.region, share.call) {
            (Some(region), "" | "compute") => format!("\u{201c}{region}\u{201d}"),
            (Some(region), call) => format!("{call} in \u{201c}{region}\u{201d}"),
            (None, "") => return String::new(),
            (None, call) => call.to_owned(),
        };
        let place = share.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!(", led by {name}{place}")
    }
}

/// Chooses the headline of a cost that takes this `part` of the run.
fn is_main(part: f64, main: &'static str, minor: &'static str) -> &'static str {
    if part > 0.5 { main } else { minor }
}
