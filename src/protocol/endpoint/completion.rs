//! Waiting for requests, testing them, and ending them (MPI 4.1, sections 3.7.3 and 3.7.5).

use super::Endpoint;
use crate::error::Result;
use crate::observe::Activity;
use crate::protocol::Observation;
use crate::protocol::request::{Buffer, Kind, Outcome, Request};
use crate::protocol::state::{Pause, RankState};
use crate::sim::{Duration, Instant, RequestId};

impl Endpoint {
    /// When a request completes; [`Instant::NEVER`] while that is unknown.
    #[inline]
    pub(crate) fn done_at(&mut self, id: RequestId) -> Instant {
        self.state().requests[id].done
    }

    /// Whether a request is complete by the rank's clock. Call [`Self::catch_up`] first.
    pub(crate) fn is_done(&mut self, id: RequestId) -> bool {
        self.done_at(id) <= self.clock()
    }

    /// Waits for requests, and charges the taking of their results.
    #[inline(always)]
    pub(crate) fn wait_all(
        &mut self,
        call: &'static str,
        ids: impl Iterator<Item = RequestId> + Clone,
    ) -> Result<()> {
        let state = self.state();
        (state.call, state.open) = (call, 0);
        state.observe(|| Observation::Began(Activity::Waiting(call)));
        let mut resume = state.clock;
        // `for_each` is far faster than a `for` on the nested iterators that callers give.
        ids.clone().for_each(|id| {
            let request = &mut state.requests[id];
            request.awaited = request.done == Instant::NEVER;
            if request.awaited {
                state.open += 1;
            } else {
                resume = resume.max(request.done);
            }
        });
        let has_several = ids.size_hint().1 != Some(1);
        if state.open > 0 {
            self.pause(Pause::All(resume))?;
        }
        // Taking the results overlaps the wait for the last one.
        let finish = self.costs.finish;
        let state = self.state();
        let (from, mut last) = (state.clock, Instant::START);
        ids.clone().for_each(|id| {
            let request = &state.requests[id];
            let cost = if request.has_result() { finish } else { Duration::ZERO };
            state.clock += cost;
            last = last.max(request.done + cost);
            if has_several {
                request.prefetch_copy();
            }
        });
        state.clock = state.clock.max(last);
        if state.is_observed {
            self.observe_wait(from, ids);
        }
        let state = self.state();
        if state.shares_memory && state.clock > state.settled.max(from) {
            // The others of its node must not see its stores before they have come this far.
            self.pause(Pause::Yield)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn observe_wait(&mut self, from: Instant, ids: impl Iterator<Item = RequestId>) {
        let (mut all, finish) = (std::mem::take(&mut self.observed_wait), self.costs.finish);
        all.extend(ids);
        self.state().observe(|| Observation::WaitedForAll { from, requests: &all, finish });
        self.state().observe(|| Observation::Began(Activity::Calling));
        all.clear();
        self.observed_wait = all;
    }

    /// Moves the clock to the first completion among `requests`, unless that is in the past.
    pub(crate) fn wait_any(&mut self, call: &'static str, requests: &[RequestId]) -> Result<()> {
        self.wait_any_until(call, requests, None)
    }

    /// [`Self::wait_any`], but only until a `limit`, if there is one. Then it needs no request.
    #[inline]
    pub(crate) fn wait_any_until(
        &mut self,
        call: &'static str,
        requests: &[RequestId],
        limit: Option<Instant>,
    ) -> Result<()> {
        let state = self.state();
        let first = requests.iter().map(|&id| state.requests[id].done).chain(limit).min();
        state.call = call;
        state.observe(|| Observation::Began(Activity::Waiting(call)));
        let (from, until) = (state.clock, first.unwrap_or(state.clock).max(state.clock));
        let mut outcome = Ok(());
        if until < state.settled {
            state.clock = until;
        } else {
            for &id in requests {
                state.requests[id].awaited = state.requests[id].done == Instant::NEVER;
            }
            outcome = self.pause(Pause::Until(until));
            requests.iter().for_each(|&id| self.state().requests[id].awaited = false);
        }
        if self.is_observed() {
            let requests = &self.state().with_watched(requests);
            self.state().observe(|| Observation::WaitedForAny { from, requests });
            self.state().observe(|| Observation::Began(Activity::Calling));
        }
        outcome
    }

    /// Waits until the event loop has reached the rank's clock. It takes no virtual time.
    #[inline(never)]
    pub(crate) fn catch_up(&mut self, call: &'static str) -> Result<()> {
        self.wait_any(call, &[])
    }

    /// Ends a request that [`Self::wait_all`] has waited for.
    #[inline(always)]
    pub(crate) fn retire(&mut self, id: RequestId) -> Result<Outcome> {
        let request = &mut self.state().requests[id];
        let data = match (&mut request.message, &mut request.buffer) {
            (_, Buffer::Room(_)) => None,
            (Some(message), _) => Some(message.data.take()),
            (None, Buffer::Shared(data)) => Some(std::mem::take(data)),
            (None, _) => None,
        };
        let &Request { header, peer, .. } = self.retire_in_place(id)?;
        Ok(Outcome { header, peer, data })
    }

    /// [`Self::retire`], for a request whose data is not wanted or goes into its buffer. The record
    /// is good until the rank starts another.
    #[inline(always)]
    pub(crate) fn retire_in_place(&mut self, id: RequestId) -> Result<&Request> {
        self.tally.activity += 1;
        if let Request { was_buffered: true, header, .. } = self.state().requests[id] {
            self.unbuffer(&header);
        }
        let RankState { requests, spares, .. } = self.state();
        requests.free(id);
        let request = &mut requests[id];
        // Its record stays, and must not look like news to a rank that polls.
        request.done = Instant::START;
        if request.error.is_some() {
            return Err(request.take_error());
        }
        if let Some(message) = request.message.take() {
            if let Buffer::Room(room) = &mut request.buffer {
                room.fill(&message.data);
            }
            spares.keep_message(message);
        }
        request.buffer = Buffer::None;
        Ok(request)
    }

    /// Gives up a request without waiting, and ends its loan. A send goes on from a copy. A
    /// receive is withdrawn if it has not matched, and otherwise drops its message.
    #[cold]
    pub(crate) fn abandon(&mut self, id: RequestId) {
        self.act();
        let state = self.state();
        let was_held = state.release_held(id);
        let request = &mut state.requests[id];
        let buffer = std::mem::take(&mut request.buffer);
        (request.awaited, request.abandoned) = (false, true);
        request.clear();
        let is_over = was_held
            || request.done < Instant::NEVER
            || match request.kind {
                Kind::Receive => state.posted.withdraw(request.header.envelope, &id),
                Kind::Probe => state.probe.take() == Some(id),
                _ => false,
            };
        if is_over {
            state.requests.free(id);
        } else if request.kind == Kind::Send && !state.stop {
            request.buffer = Buffer::Shared(buffer.into_shared());
        }
    }
}
