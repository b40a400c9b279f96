//! Passing the network's notices to the ranks that they are for.

use super::context::Shared;
use super::engine::ProgressEngine;
use super::prefetch;
use crate::error::Error;
use crate::network::Notice;
use crate::sim::{Instant, WorldRank};

/// The rank whose engine has the record that a notice is about. One that ends the run has none.
#[inline]
pub(super) fn rank(notice: &Notice) -> Option<WorldRank> {
    match notice {
        Notice::Sent { token, .. } | Notice::Arrived { token, .. } => Some(token.sender),
        Notice::Finished { member, .. } => Some(*member),
        Notice::Mismatch { .. } | Notice::Failed { .. } => None,
    }
}

/// The first date of these; [`Instant::NEVER`] if there are none.
#[inline]
pub(super) fn earliest(notices: &[Notice]) -> Instant {
    let date = |notice: &Notice| {
        let (Notice::Sent { at, .. }
        | Notice::Arrived { at, .. }
        | Notice::Finished { at, .. }
        | Notice::Mismatch { at, .. }
        | Notice::Failed { at, .. }) = *notice;
        at
    };
    notices.iter().map(date).fold(Instant::NEVER, Instant::min)
}

/// Passes on `shared.notices`. The engines are numbered from rank `first`.
#[inline]
pub(super) fn pass_on(first: usize, engines: &mut [ProgressEngine], shared: &mut Shared) {
    let mut notices = std::mem::take(&mut shared.notices);
    let mut rest = notices.drain(..);
    while let Some(notice) = rest.next() {
        if rest.len() > 0 {
            prefetch::for_notices(rest.as_slice(), first, engines);
        }
        match notice {
            Notice::Sent { token, at } => {
                engines[token.sender.index() - first].frame_left(token.entry, at, shared);
            }
            Notice::Arrived { token, at } => {
                let (to, frame) = engines[token.sender.index() - first].take_frame(token.entry);
                match engines.get_mut(to.index().wrapping_sub(first)) {
                    Some(engine) => engine.frame_arrived(frame, at, shared),
                    None => {
                        let outbox = shared.outbox.as_mut().expect("only a region lacks engines");
                        outbox.frames.push((to, frame, at));
                    }
                }
            }
            Notice::Finished { member, request, at, data, cause } => {
                let engine = &mut engines[member.index() - first];
                engine.collective_finished((request, at), data, cause, shared);
            }
            Notice::Mismatch { member, at, problem } => {
                shared.fail(at, member, Error::CollectiveMismatch(problem));
            }
            Notice::Failed { node, at, problem } => {
                let rank = shared.fabric.layout().first_rank_on(node);
                shared.fail(at, rank, Error::Hardware(problem));
            }
        }
    }
    drop(rest);
    shared.notices = notices;
}
