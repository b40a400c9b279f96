//! Watched requests, which report their completion, so that a rank need not look at each of many.

use super::Endpoint;
use crate::error::Result;
use crate::protocol::request::Watcher;
use crate::protocol::state::{Pause, RankState};
use crate::sim::RequestId;

#[derive(Debug, Default)]
pub(in crate::protocol) struct Watched {
    /// Those whose time of completion has become known since the rank last asked.
    completed: Vec<RequestId>,
    /// The same, of [`Watcher::Freed`].
    freed: Vec<RequestId>,
    /// The rank waits for any of [`Watcher::List`].
    pub are_awaited: bool,
}

impl RankState {
    /// Reports a watched request's completion, which counts as awaited if any would do.
    #[cold]
    pub(in crate::protocol) fn report_watched(&mut self, id: RequestId, watcher: Watcher) {
        let watched = self.watched.get_or_insert_default();
        if watcher == Watcher::Freed {
            return watched.freed.push(id);
        }
        watched.completed.push(id);
        self.requests[id].awaited |= watched.are_awaited && matches!(self.pause, Pause::Until(_));
    }

    pub(in crate::protocol) fn awaits_watched(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.are_awaited)
    }

    /// All that may have ended a wait for one of `requests`.
    pub(super) fn with_watched(&self, requests: &[RequestId]) -> Vec<RequestId> {
        let watched = self.watched.iter().filter(|watched| watched.are_awaited);
        requests.iter().chain(watched.flat_map(|watched| &watched.completed)).copied().collect()
    }
}

#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only C and Fortran have long lists"))]
impl Endpoint {
    /// Has an open request reported by [`Self::take_watched`] once its time of completion is known.
    pub(crate) fn watch(&mut self, id: RequestId, watcher: Watcher) {
        self.state().requests[id].watcher = Some(watcher);
    }

    pub(crate) fn take_watched(&mut self, watcher: Watcher) -> Vec<RequestId> {
        let Some(watched) = &mut self.state().watched else { return Vec::new() };
        std::mem::take(match watcher {
            Watcher::List => &mut watched.completed,
            Watcher::Freed => &mut watched.freed,
        })
    }

    /// [`Self::wait_any`] for `id` and all of [`Watcher::List`], at a cost that does not grow with them.
    pub(crate) fn wait_for_watched(&mut self, call: &'static str, id: RequestId) -> Result<()> {
        self.state().watched.get_or_insert_default().are_awaited = true;
        let outcome = self.wait_any(call, &[id]);
        self.state().watched.get_or_insert_default().are_awaited = false;
        outcome
    }

    /// Whether watching works. A schedule's director must see each request that a rank waits for.
    pub(crate) fn can_watch(&self) -> bool {
        !self.is_scheduled
    }
}
