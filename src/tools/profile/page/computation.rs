//! The parts of a run's report that are about computation.

use super::{MOST_ROWS, Page, Table, percent};
use crate::observe::Compute;
use crate::sim::Duration;
use crate::tools::profile::{Hotspot, Profile};

/// The table by function has all but the first.
const TITLES: [&str; 8] = [
    "line",
    "function",
    ">critical path",
    ">of the run",
    ">mean rank",
    ">of the run",
    ">bound by",
    ">memory",
];
/// Stands for a function or a line that is not known.
const UNKNOWN: &str = "not known";

impl Profile {
    /// Names the mode of computation and the model of the network at the top of the page.
    pub(super) fn mode(&self, page: &mut Page) {
        page.figure(self.run.compute.name(), "computation");
        page.figure(percent(self.fraction(self.computation.mean.time)), "mean time computing");
        page.figure(self.run.network.name(), "network model");
        let how = match self.run.compute {
            Compute::Counted => "the program's instructions, priced on the node".to_owned(),
            Compute::Measured(scale) => format!("the host's CPU time \u{d7} {scale}"),
            Compute::Free => "only sleeps and declared work take time".to_owned(),
            Compute::Declared => "only the work that the program declares takes time".to_owned(),
        };
        let estimate = self.run.estimate.map(|text| format!("; {text}")).unwrap_or_default();
        page.remark = format!("Computation is {}: {how}{estimate}.", self.run.compute.name());
        if let Some(warning) = &self.run.fold_warning {
            page.figure("folded", "memory: wrong numbers");
            page.remark = format!("Warning: {warning}. {}", page.remark);
        }
    }

    /// The tables by function and by line. Each is left out if it would name nothing.
    pub(super) fn hotspots(&self, page: &mut Page) {
        let title = |it: &Hotspot| it.title().unwrap_or_else(|| UNKNOWN.into());
        let has_lines = self.lines().iter().any(|it| it.place.is_some());
        if self.functions().iter().any(|it| it.title().is_some()) {
            let mut note =
                "Memory is the part of the time that would be saved if all data were in \
                            L1, on all ranks."
                    .to_owned();
            if !has_lines && self.run.compute == Compute::Counted {
                note += " Build the program with -g to get its source lines.";
            }
            let table = self.table(&TITLES[1..], self.functions(), |it| vec![title(it)]);
            page.wide("Computation by function", &note, &table);
        }
        if has_lines {
            let names = |it: &Hotspot| {
                vec![
                    it.place.clone().unwrap_or_else(|| UNKNOWN.into()),
                    it.title().unwrap_or_default(),
                ]
            };
            let note = "Inlined code counts for its own line, and declared work for the line that \
                        declares it.";
            page.wide("Computation by line", note, &self.table(&TITLES, self.lines(), names));
        }
    }

    /// `names` gives the cells that come before a hotspot's figures.
    fn table(
        &self,
        titles: &'static [&'static str],
        hotspots: &[Hotspot],
        names: impl Fn(&Hotspot) -> Vec<String>,
    ) -> String {
        let mut table = Table::new(titles);
        let mut row = |mut cells: Vec<String>, times: [Duration; 2], bound: [String; 2]| {
            let times = times.map(|time| [time.to_string(), percent(self.fraction(time))]);
            cells.resize(titles.len() - times.as_flattened().len() - bound.len(), String::new());
            cells.extend(times.into_iter().flatten().chain(bound));
            table.row(&cells.iter().map(|cell| cell as _).collect::<Vec<_>>());
        };
        let (shown, rest) = hotspots.split_at(hotspots.len().min(MOST_ROWS));
        for it in shown {
            let bound =
                [it.mean.bound().map(|it| it.to_string()), it.mean.memory_part().map(percent)];
            row(names(it), [it.critical.time, it.mean.time], bound.map(Option::unwrap_or_default));
        }
        if !rest.is_empty() {
            let critical = rest.iter().map(|it| it.critical.time).sum();
            let mean = rest.iter().map(|it| it.mean.time).sum();
            row(vec![format!("{} more", rest.len())], [critical, mean], Default::default());
        }
        table.to_string()
    }
}
