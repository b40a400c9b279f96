//! The one hook for everything that watches a run: checks, traces, traffic and the service node.
//!
//! An observer belongs to one rank, and travels with its state. It only looks, so no time or digest
//! depends on it.

use std::any::Any;
use std::fmt;

use super::{AccessInfo, Action, Batch, Header, RankState};
use crate::observe::{Activity, Cause, Piece};
use crate::sim::{Duration, Instant, RequestId, WindowId, WorldRank};

pub(crate) trait Observer: Any + Send {
    fn observe(&mut self, rank: &RankState, observation: &Observation<'_>);

    /// Whether it has a use for the [gauges](Observation::is_gauge).
    fn wants_gauges(&self) -> bool {
        true
    }
}

/// Something that has happened to a rank.
#[derive(Clone, Copy)]
pub(crate) enum Observation<'a> {
    // The rank itself tells of these, at its clock, which may be ahead of the event loop's.
    /// The user's outermost call begins, or ends.
    Entered,
    Left,
    RegionBegan(&'a str),
    RegionEnded,
    Began(Activity),
    /// It has just computed for so long. The pieces add up to that, or else there are none, and
    /// all of it belongs to the call that the rank is in.
    Computed(Duration, &'a [Piece]),
    /// It has spent the time since `from` on a poll, or else on reading its clock.
    Polled {
        from: Instant,
        for_request: bool,
    },
    SendStarted {
        to: WorldRank,
        header: &'a Header,
        request: Option<RequestId>,
    },
    ReceivePosted(RequestId),
    RmaStarted {
        target: WorldRank,
        action: &'a Action,
    },
    /// It has waited since `from` for all of these. Taking one result costs `finish`.
    WaitedForAll {
        from: Instant,
        requests: &'a [RequestId],
        finish: Duration,
    },
    WaitedForAny {
        from: Instant,
        requests: &'a [RequestId],
    },
    /// A probe that does not wait has found a message, which came at `at`.
    Sighted {
        at: Instant,
        cause: Cause,
    },

    // Its progress engine tells of these, in events.
    /// What a request's completion has had to wait for. A receive also has its message's sender
    /// and time of sending.
    Resolved {
        request: RequestId,
        cause: Cause,
        message: Option<(WorldRank, Instant)>,
    },
    MessageLeft {
        at: Instant,
        to: WorldRank,
        bytes: usize,
    },
    MessageArrived {
        at: Instant,
        bytes: usize,
    },
    /// An RMA operation is about to take effect on the rank's part of a window, or has.
    BeforeAccess {
        info: &'a AccessInfo,
        memory: &'a [u8],
    },
    AfterAccess {
        info: &'a AccessInfo,
        memory: &'a [u8],
    },
    /// An origin has known since that instant that some of its accesses to the rank are complete.
    /// It comes before any access that was made later.
    BatchCompleted(Batch, Instant),
    WindowFreed(WindowId),

    // The event loop tells of these, to one rank after another in rising order.
    /// The rank's turn has ended.
    Suspended,
    /// The run is over. If the rank was waiting, the instant is past its clock. What it does while
    /// it unwinds is not observed.
    Stopped(Instant),
}

impl Observation<'_> {
    /// Whether it only tells how busy the rank is. About half of all observations do.
    #[inline(always)]
    pub(super) fn is_gauge(&self) -> bool {
        matches!(self, Self::Began(_) | Self::MessageLeft { .. } | Self::MessageArrived { .. })
    }
}

/// One rank's observers, at most one of each type.
#[derive(Default)]
pub(crate) struct Observers(Box<[Box<dyn Observer>]>);

impl Observers {
    pub(super) fn add(&mut self, observer: Box<dyn Observer>) {
        self.0 = std::mem::take(&mut self.0).into_iter().chain([observer]).collect();
    }

    pub(crate) fn get<T: Observer>(&self) -> Option<&T> {
        self.0.iter().find_map(|observer| (&**observer as &dyn Any).downcast_ref())
    }

    pub(super) fn get_mut<T: Observer>(&mut self) -> Option<&mut T> {
        self.0.iter_mut().find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())
    }

    #[inline]
    pub(super) fn tell(&mut self, rank: &RankState, observation: &Observation<'_>) {
        self.0.iter_mut().for_each(|observer| observer.observe(rank, observation));
    }
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observers").field(&self.0.len()).finish()
    }
}
