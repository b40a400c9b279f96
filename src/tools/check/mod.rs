//! Diagnosis: why a program is wrong. It only watches, so it changes no time and no digest.
//!
//! The layers below leave [`Note`]s, each about one rank. This layer adds those that take a view
//! of all ranks, and groups them into [`Finding`]s.

mod collectives;
mod deadlock;
mod grouping;

use std::sync::Arc;

use collectives::CollectiveLog;

use crate::mpi::{CollectiveChecker, RankChecks};
use crate::observe::{Finding, FindingKind, Lines, Note, Notebook, Text};
use crate::protocol::RankSnapshot;
use crate::sim::WorldRank;

/// The diagnosis of one run.
pub(crate) struct Diagnosis {
    notebook: Arc<Notebook>,
    /// Present if the run is checked.
    collectives: Option<Arc<CollectiveLog>>,
}

impl Diagnosis {
    pub(crate) fn new(is_checked: bool, ignored: &[FindingKind]) -> Self {
        Self { notebook: Notebook::new(ignored).into(), collectives: is_checked.then(Arc::default) }
    }

    pub(crate) fn for_rank(&self, rank: WorldRank) -> RankChecks {
        let checker =
            self.collectives.clone().map(|collectives| collectives as Arc<dyn CollectiveChecker>);
        RankChecks::new(rank, self.notebook.clone(), checker)
    }

    /// The findings, once the run is over. `ran_out` says that it ended because no event was left,
    /// and was not cut short.
    pub(crate) fn conclude(
        self,
        snapshots: &[RankSnapshot],
        ran_out: bool,
        lines: &Lines,
    ) -> Vec<Finding> {
        let is_checked = self.collectives.is_some();
        let mut notes = Vec::new();
        let absences =
            self.collectives.map(|collectives| collectives.close(&mut notes)).unwrap_or_default();
        if snapshots.iter().any(|rank| rank.call.is_some()) {
            deadlock::explain(snapshots, &absences, &mut notes);
        } else if ran_out {
            absences
                .iter()
                .for_each(|absence| absence.note(FindingKind::CollectiveMismatch, &mut notes));
            never_received(snapshots, notes.is_empty(), &mut notes);
        }
        notes.into_iter().for_each(|note| self.notebook.add(note));
        grouping::group(self.notebook.take(), is_checked, lines)
    }
}

/// Notes the messages that were never received. Those of collectives count only if nothing else
/// has been noted, which leaves them `unexplained`.
fn never_received(snapshots: &[RankSnapshot], unexplained: bool, notes: &mut Vec<Note>) {
    for (to, snapshot) in (0..).map(WorldRank::new).zip(snapshots) {
        for message in &snapshot.unreceived {
            let (kind, text) = match message.header.envelope.tag {
                tag @ 0.. => (
                    FindingKind::NeverReceived,
                    Text::default()
                        .rank(to)
                        .words(format!(" never received its message with tag {tag}")),
                ),
                _ if unexplained => (
                    FindingKind::CollectiveMismatch,
                    Text::default().rank(to).words(
                        " never took its part of a collective, so their calls disagree; --check \
                         shows where",
                    ),
                ),
                _ => continue,
            };
            notes.push(Note {
                kind,
                rank: message.from,
                call: message.origin,
                at: message.at,
                text,
            });
        }
    }
}
