//! What is left when nothing more can happen: who waits for what, and what nobody has received.

use super::engine::ProgressEngine;
use super::request::{Kind, Request, Watcher};
use super::state::{Arrival, Pause, RankState};
use super::{ANY_TAG, CallSites, Ending, Header, Reason};
use crate::error::{Error, Waiting};
use crate::observe::{Part, Text, UserCall};
use crate::sim::{Instant, RequestId, WorldRank};

/// A rank that waits for more is described by its first few.
const SHOWN: usize = 3;
/// This many of a rank's unreceived messages are looked at.
const MOST_UNRECEIVED: usize = 64;

/// One rank at the end of a run.
#[derive(Debug)]
pub(crate) struct RankSnapshot {
    pub clock: Instant,
    /// The call that it is in, unless it has returned.
    pub call: Option<UserCall>,
    pub waits: Vec<Wait>,
    /// Whether one of the waits would do.
    pub any: bool,
    /// Whether it waits, or has left a send unfinished, only because of the limit on buffers.
    pub is_throttled: bool,
    pub unreceived: Vec<Unreceived>,
}

/// A request that a rank is blocked on.
#[derive(Debug)]
pub(crate) struct Wait {
    kind: Kind,
    peer: Option<WorldRank>,
    pub header: Header,
    /// The call that started it, if that is known and is an earlier one.
    pub origin: Option<UserCall>,
}

/// A message that has come, and has not been received.
#[derive(Debug)]
pub(crate) struct Unreceived {
    pub from: WorldRank,
    pub header: Header,
    pub at: Instant,
    /// The call that sent it, if that is known.
    pub origin: UserCall,
}

impl Wait {
    /// The rank that must act to end it, if that is known.
    pub(crate) fn peer(&self) -> Option<WorldRank> {
        use {Kind::*, Reason::*};
        self.peer.filter(|_| matches!(self.kind, Send | Receive | Probe | Rma(Post | Complete)))
    }

    /// Whether it is the user's own receive or probe.
    pub(crate) fn is_receive(&self) -> bool {
        matches!(self.kind, Kind::Receive | Kind::Probe) && !self.is_collective()
    }

    pub(crate) fn is_collective(&self) -> bool {
        self.kind == Kind::Collective || (ANY_TAG + 1..0).contains(&self.header.envelope.tag)
    }

    fn describe(&self, text: Text) -> Text {
        let peer = |text: Text| match self.peer {
            None => text.words("any rank"),
            Some(rank) => text.rank(rank),
        };
        let label = match self.header.envelope.tag {
            ANY_TAG => "with any tag".to_owned(),
            tag if tag < 0 => "of a collective".to_owned(),
            tag => format!("with tag {tag}"),
        };
        let text = match self.kind {
            Kind::Send => {
                peer(text).words(format!(" to receive {} bytes {label}", self.header.length))
            }
            Kind::Receive | Kind::Probe => peer(text.words(format!("a message {label} from "))),
            Kind::Rma(reason) => match reason.words() {
                (before, Some(after)) => peer(text.words(before)).words(after),
                (all, None) => text.words(all),
            },
            Kind::File => text.words("the file server"),
            Kind::Collective | Kind::Internal => text.words("the other ranks to join a collective"),
        };
        match self.origin {
            Some(origin) => text.words(", since ").call(origin),
            None => text,
        }
    }
}

impl RankSnapshot {
    /// What it waits for, in words.
    pub(crate) fn awaited(&self) -> Text {
        let joint = if self.any { ", or for " } else { ", and for " };
        let mut text = Text::from("waiting for ");
        if self.waits.is_empty() {
            return text.words("another rank to change its memory");
        }
        for (index, wait) in self.waits.iter().take(SHOWN).enumerate() {
            text = wait.describe(if index == 0 { text } else { text.words(joint) });
        }
        match self.waits.len().saturating_sub(SHOWN) {
            0 => text,
            more => text.words(format!("{joint}{more} more")),
        }
    }

    fn waiting(&self, rank: usize) -> Option<Waiting> {
        let mut what = format!("{}, ", self.call?.name);
        let Text { parts, ranks } = self.awaited();
        let mut ranks = ranks.into_iter();
        for part in parts {
            match part {
                Part::Words(words) => what += &words,
                Part::Rank => what += &format!("rank {}", ranks.next()?),
                Part::Call(call) => what += call.name,
            }
        }
        Some(Waiting { rank, since: self.clock, what })
    }

    fn of(state: &RankState, all: &[&RankState]) -> Self {
        let call = match state.entered {
            _ if state.has_returned() => None,
            entered @ UserCall { name: "", .. } => Some(UserCall { name: state.call, ..entered }),
            entered => Some(entered),
        };
        let mut requests: Vec<_> =
            (0..).map(RequestId::new).zip(state.requests.records()).collect();
        let is_awaited = |it: &Request| {
            it.awaited
                || it.watcher == Some(Watcher::List)
                    && it.done == Instant::NEVER
                    && state.awaits_watched()
        };
        requests.retain(|(_, request)| is_awaited(request));
        requests.sort_by_key(|(_, request)| request.started);
        let wait = |(id, &Request { kind, peer, header, .. }): (RequestId, &Request)| {
            let mut wait = Wait { kind, peer, header, origin: None };
            if matches!(kind, Kind::Send | Kind::Receive) && !wait.is_collective() {
                let origin = state.observers.get::<CallSites>().and_then(|it| it.of_request(id));
                wait.origin = origin.filter(|&origin| origin != state.entered);
            }
            wait
        };
        let unreceived = |Arrival { message, at }: &Arrival| {
            let (from, header) = (message.id.rank(), message.header);
            let sites = all[from.index()].observers.get::<CallSites>();
            let origin =
                sites.and_then(|it| it.of_send(state.rank, header.envelope)).unwrap_or_default();
            Unreceived { from, header, at: *at, origin }
        };
        let is_stuck = |it: &Request| is_awaited(it) || it.abandoned && it.done == Instant::NEVER;
        let is_throttled = state.throttled_waits > 0
            || state.requests.records().any(|it| it.is_throttled && is_stuck(it));
        let sought = state.polling.sought.filter(|_| state.polling.sleep.is_some());
        let sought = sought.map(|(pattern, peer)| Wait {
            kind: Kind::Probe,
            peer,
            header: Header::empty(pattern),
            origin: None,
        });
        Self {
            clock: state.clock,
            call,
            waits: requests.into_iter().map(wait).chain(sought).collect(),
            is_throttled,
            any: !matches!(state.pause, Pause::All(_)),
            unreceived: state.unexpected.values().take(MOST_UNRECEIVED).map(unreceived).collect(),
        }
    }
}

/// With no event left: one snapshot for each rank, or none if all have ended cleanly.
pub(super) fn snapshots(engines: &mut [ProgressEngine]) -> Vec<RankSnapshot> {
    let all: Vec<&RankState> = engines.iter_mut().map(|engine| &*engine.state()).collect();
    if all.iter().all(|state| state.has_returned() && state.unexpected.values().next().is_none()) {
        return Vec::new();
    }
    all.iter().map(|state| RankSnapshot::of(state, &all)).collect()
}

/// The deadlock, if some rank still waits.
pub(super) fn error(snapshots: &[RankSnapshot]) -> Option<Error> {
    let waiting: Vec<_> = (0..).zip(snapshots).filter_map(|(rank, it)| it.waiting(rank)).collect();
    let at = snapshots.iter().map(|snapshot| snapshot.clock).max()?;
    (!waiting.is_empty()).then(|| Error::Deadlock { at, waiting, findings: Vec::new() })
}

impl Ending {
    /// If no event was left while the `limit` on buffers held a sender back, makes that the error.
    pub(crate) fn blame_limit(&mut self, limit: usize) {
        let throttled = self.snapshots.iter().enumerate().filter(|(_, it)| it.is_throttled);
        if let Some((at, rank)) = throttled.map(|(rank, it)| (it.clock, rank)).min()
            && matches!(self.outcome, Ok(_) | Err(Error::Deadlock { .. }))
        {
            self.outcome = Err(Error::Rank { rank, at, cause: Box::new(Error::Flooded { limit }) });
        }
    }
}
