//! What a program has left behind when it calls `MPI_Finalize` (MPI 4.1, section 11.2.2).

use std::collections::BTreeMap;

use super::handles::{Kind, Table};
use super::rank::Rank;
use crate::observe::{FindingKind, UserCall};

impl Rank {
    pub(super) fn note_leaks(&self) {
        use FindingKind::{NeverCompleted, NeverFreed, NeverReceived};
        let unfreed = |kind: Kind| format!("the {} that it made was never freed", kind.noun());
        let active = "its request was never completed; wait for it before MPI_Finalize";
        self.note_each(&self.requests, |it| it.is_active(), NeverCompleted, &|| active.into());
        self.note_each(&self.requests, |it| !it.is_active(), NeverFreed, &|| {
            unfreed(Kind::Request)
        });
        let matched = "the message that it matched was never received";
        self.note_each(&self.messages, |_| true, NeverReceived, &|| matched.into());
        self.note_each(&self.windows, |_| true, NeverFreed, &|| unfreed(Kind::Win));
        let unclosed = "the file that it opened was never closed";
        self.note_each(&self.files.open, |_| true, NeverFreed, &|| unclosed.into());
        self.note_each(&self.groups, |_| true, NeverFreed, &|| unfreed(Kind::Group));
        self.note_each(&self.operations, |_| true, NeverFreed, &|| unfreed(Kind::Op));
        self.note_each(&self.comms, |_| true, NeverFreed, &|| unfreed(Kind::Comm));
        self.note_each(&self.types.derived, |it| it.is_derived(), NeverFreed, &|| {
            unfreed(Kind::Datatype)
        });
    }

    /// One note for each call that has made objects which are still in `table`, if `counts` holds
    /// for them.
    fn note_each<T>(
        &self,
        table: &Table<T>,
        counts: fn(&T) -> bool,
        kind: FindingKind,
        text: &dyn Fn() -> String,
    ) {
        let mut makers: BTreeMap<UserCall, usize> = BTreeMap::new();
        for (_, made) in table.alive().into_iter().filter(|(object, _)| counts(object)) {
            *makers.entry(made).or_default() += 1;
        }
        let process = self.world().process();
        for (made, times) in makers {
            let text = if times == 1 { text() } else { format!("{times} times, {}", text()) };
            process.note_of((made, process.moment().1), kind, text);
        }
    }
}
