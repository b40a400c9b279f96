//! Which calls a rank's operations come from, so that the report of a deadlock can name them.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::{Envelope, Header, Observation, Observer, RankState};
use crate::observe::UserCall;
use crate::sim::{RequestId, WorldRank};

/// A long run may use a new tag in each step, so only the last this many sends, and up to as
/// many more, are kept one by one.
const MOST_SENDS: usize = 896;

#[derive(Debug, Default)]
pub(crate) struct CallSites {
    requests: FxHashMap<RequestId, UserCall>,
    /// The last send to each rank, by context and tag.
    sends: FxHashMap<(WorldRank, u64, i32), UserCall>,
    /// What that held when it was last full.
    earlier_sends: FxHashMap<(WorldRank, u64, i32), UserCall>,
    /// Of the older sends, the tags that each call has used towards each rank.
    tags: FxHashMap<WorldRank, Vec<(UserCall, RangeInclusive<i32>)>>,
}

impl CallSites {
    /// The call that has started a request.
    pub(super) fn of_request(&self, id: RequestId) -> Option<UserCall> {
        self.requests.get(&id).copied()
    }

    /// The call that has sent a message, unless it is old and several could have.
    pub(super) fn of_send(&self, to: WorldRank, envelope: Envelope) -> Option<UserCall> {
        let key = (to, envelope.context, envelope.tag);
        self.sends.get(&key).or_else(|| self.earlier_sends.get(&key)).copied().or_else(|| {
            let mut calls = self.tags.get(&to)?.iter().filter(|it| it.1.contains(&envelope.tag));
            calls.next().filter(|_| calls.next().is_none()).map(|it| it.0)
        })
    }

    fn note_send(&mut self, to: WorldRank, envelope: &Envelope, call: UserCall) {
        if self.sends.len() == MOST_SENDS {
            std::mem::swap(&mut self.sends, &mut self.earlier_sends);
            for ((to, _, tag), call) in self.sends.drain() {
                let calls = self.tags.entry(to).or_default();
                match calls.iter_mut().find(|it| it.0 == call) {
                    Some((_, tags)) => *tags = tag.min(*tags.start())..=tag.max(*tags.end()),
                    None => calls.extend([(call, tag..=tag)]),
                }
            }
        }
        self.sends.insert((to, envelope.context, envelope.tag), call);
    }
}

impl Observer for CallSites {
    fn observe(&mut self, rank: &RankState, observation: &Observation<'_>) {
        match *observation {
            Observation::ReceivePosted(request) => _ = self.requests.insert(request, rank.entered),
            Observation::SendStarted { to, header: Header { envelope, .. }, request } => {
                self.requests.extend(request.map(|request| (request, rank.entered)));
                if envelope.tag >= 0 {
                    self.note_send(to, envelope, rank.entered);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_send_is_named_if_only_one_call_has_used_its_tag() {
        let (mut sites, to) = (CallSites::default(), WorldRank::new(1));
        let (envelope, call) = (
            |tag| Envelope { tag, ..Envelope::default() },
            |name| UserCall { name, ..UserCall::default() },
        );
        sites.note_send(to, &envelope(0), call("first"));
        for tag in 1..10_000 {
            sites.note_send(to, &envelope(tag), call(["even", "odd"][tag as usize % 2]));
        }
        let named =
            [0, 500, 9200, 9999].map(|tag| sites.of_send(to, envelope(tag)).map(|it| it.name));
        assert_eq!(named, [Some("first"), None, Some("even"), Some("odd")]);
    }
}
