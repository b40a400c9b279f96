//! Fetching into the cache what the next events will touch. It changes nothing but the host's time.
//!
//! With many ranks, each step from an event to its engine, its work, its rank's state and its
//! request would otherwise wait for memory. So each step is taken a few events before the next.
//!
//! Engines are numbered from rank `first`, and may be those of one region only.

use super::RankState;
use super::engine::{ProgressEngine, Work};
use super::event::Event;
use super::frame::Frame;
use super::state::Command;
use crate::network::{Notice, Token};
use crate::sim::{Calendar, RequestId, Turn, prefetch, prefetch_lines};

/// How many events ahead each of four steps is taken.
const AHEAD: [usize; 4] = [14, 10, 6, 3];

#[inline(always)]
fn whole<T>(value: &T) {
    prefetch_lines(std::ptr::from_ref(value).addr(), size_of::<T>().div_ceil(64));
}

impl ProgressEngine {
    #[inline(always)]
    fn prefetch_state(&self) {
        if let Some(state) = &self.state {
            prefetch(&**state);
            prefetch(&state.posted);
        }
    }

    #[inline(always)]
    fn prefetch_request(&self, request: RequestId) {
        self.state.as_ref().and_then(|state| state.requests.get(request)).map(prefetch);
    }
}

#[inline]
pub(super) fn for_events(events: &Calendar<Event>, first: usize, engines: &[ProgressEngine]) {
    let at = |step: usize| {
        let event = events.upcoming(AHEAD[step])?;
        Some((&engines[event.rank.index() - first], event.entry))
    };
    at(0).inspect(|(engine, _)| whole(*engine));
    if let Some((engine, entry)) = at(1) {
        engine.queue.get(entry).map(whole);
        engine.prefetch_state();
    }
    if let Some((engine, entry)) = at(2) {
        match engine.queue.get(entry) {
            Some(Work::Arrived(Frame::Envelope(message))) => {
                prefetch(&**message);
                engine.state.iter().for_each(|state| state.posted.prefetch());
            }
            Some(
                Work::Arrived(Frame::Cts(message))
                | Work::Command(Command::Send(message) | Command::Cts(message)),
            ) => prefetch(&**message),
            Some(Work::Command(Command::Join(join))) => {
                // The rank's own worker has written these, and a join is handled by the leader.
                prefetch(&**join);
                engine.state.as_ref().map(|state| &state.spares).map(prefetch);
            }
            _ => {}
        }
    }
    if let Some((engine, entry)) = at(3) {
        let request = match engine.queue.get(entry) {
            Some(Work::Command(Command::Send(message))) => {
                return engine.messages.prefetch(message.to);
            }
            Some(Work::Arrived(Frame::Envelope(message))) => {
                engine.messages.prefetch(message.id.rank());
                engine.state.as_ref().and_then(|it| it.posted.find_soon(&message.header.envelope))
            }
            Some(Work::Arrived(Frame::Cts(cts))) => cts.rts.as_ref(),
            _ => None,
        };
        request.inspect(|&&request| engine.prefetch_request(request));
    }
}

#[inline]
pub(super) fn for_notices(notices: &[Notice], first: usize, engines: &[ProgressEngine]) {
    let work = |token: &Token| engines[token.sender.index() - first].queue.get(token.entry);
    // The rank that a notice is for, and the request that it completes.
    let target = |notice: &Notice| match notice {
        Notice::Sent { token, .. } | Notice::Arrived { token, .. } => {
            match (notice, work(token)?) {
                (Notice::Sent { .. }, Work::InFlight { receipt, .. }) => {
                    Some((token.sender, *receipt))
                }
                (_, Work::InFlight { to, frame: Some(Frame::Data(cts)), .. }) => {
                    Some((*to, cts.receive))
                }
                (_, Work::InFlight { to, .. }) => Some((*to, None)),
                _ => None,
            }
        }
        Notice::Finished { member, request, .. } => Some((*member, Some(*request))),
        Notice::Mismatch { .. } | Notice::Failed { .. } => None,
    };
    let token = |ahead: usize| match notices.get(ahead) {
        Some(Notice::Sent { token, .. } | Notice::Arrived { token, .. }) => Some(token),
        _ => None,
    };
    let at = |step: usize| {
        let (rank, request) = target(notices.get(AHEAD[step])?)?;
        Some((engines.get(rank.index().wrapping_sub(first))?, request))
    };
    token(AHEAD[0] + 4).inspect(|token| prefetch(&engines[token.sender.index() - first]));
    token(AHEAD[0]).and_then(work).map(whole);
    at(1).inspect(|(engine, _)| whole(*engine));
    match at(2) {
        Some((engine, Some(_))) => engine.prefetch_state(),
        Some((engine, None)) => _ = engine.queue.next_free().map(whole),
        None => {}
    }
    if let Some((engine, Some(request))) = at(3) {
        engine.prefetch_request(request);
    }
}

/// For the ranks that come back next. Another core may have written their states.
#[inline]
pub(super) fn for_turns(turns: &[Turn<Box<RankState>>], first: usize, engines: &[ProgressEngine]) {
    if let Some(near) = turns.get(AHEAD[3]) {
        near.state.commands.iter().take(8).for_each(prefetch);
        engines[near.rank.index() - first].queue.next_free().map(whole);
        if let Some(far) = turns.get(AHEAD[1]) {
            prefetch(&*far.state);
            prefetch(&engines[far.rank.index() - first]);
        }
    }
}

/// Ahead of a rank's turn: its state; or, once that is there, `what_it_holds`.
#[inline]
pub(super) fn for_turn(state: &RankState, what_it_holds: bool) {
    if !what_it_holds {
        return whole(state);
    }
    prefetch(state.commands.as_slice());
    state.requests.records().take(16).for_each(prefetch);
    state.working_set.prefetch();
    state.spares.prefetch();
}
