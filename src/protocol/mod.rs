//! Moving messages: matching, eager and rendezvous transfer, ordering, RMA and file calls.
//!
//! Each rank has two halves. Its [`Endpoint`] runs on the rank, and only queues commands. Its
//! progress engine carries them out, in events that the [`EventLoop`] handles while no rank runs.
//! Whichever half is at work holds the [`RankState`], with the requests and the matching queues.
//!
//! An event reaches one progress engine and no other. Engines talk in frames, which are plain data.

mod absence;
mod call_sites;
mod context;
mod copies;
mod deadlock;
mod eager;
mod ending;
mod endpoint;
mod engine;
mod envelope;
mod event;
mod event_loop;
mod frame;
mod io;
mod ledger;
mod links;
mod loan;
mod matching;
mod messages;
#[cfg(feature = "native")]
pub(crate) mod native;
mod notices;
mod observer;
mod operator;
mod polling;
mod prefetch;
mod regions;
mod request;
mod rma;
mod schedule;
mod sequence;
mod sharing;
mod signature;
mod spares;
mod state;
mod supervisor;
#[cfg(test)]
mod tests;
mod turns;
mod working_set;

pub(crate) use call_sites::CallSites;
pub(crate) use deadlock::{RankSnapshot, Unreceived, Wait};
pub(crate) use ending::{Ending, Summary};
pub(crate) use endpoint::{Endpoint, Stop};
pub(crate) use envelope::{ANY_SOURCE, ANY_TAG, ElementType, Envelope, Header, Values};
pub(crate) use event_loop::{EventLoop, Limits};
pub use io::Access;
#[cfg(feature = "cli")]
pub(crate) use io::NameCall;
pub(crate) use io::{FileCall, Sink};
pub(crate) use ledger::BufferLedger;
pub(crate) use loan::{Loan, Room};
pub(crate) use observer::{Observation, Observer, Observers};
pub use operator::Op;
pub(crate) use operator::{Operator, Scalar, pairwise};
#[cfg(feature = "cli")]
pub(crate) use request::Watcher;
pub(crate) use request::{Buffer, Kind};
pub use rma::Caller;
pub(crate) use rma::{
    AccessInfo, Accumulate, Action, Backing, Batch, Epoch, HandlerContext, HandlerId, Lease,
    LocalAction, REFUSED_BY_TARGET, Reason, RmaHandler, RmaOperation, Segments, SyncCommand,
    Update, Usage,
};
pub use schedule::Schedule;
pub(crate) use schedule::{Buffering, Choice, Collectives, End, Journal, Pick, Record, Sequence};
pub(crate) use state::RankState;
