//! One collective of one team, from the first member's joining to the last one's finishing.

use super::{Join, Members, Offload};
use crate::network::{Notice, Payload};
use crate::observe::Cause;
use crate::sim::{Instant, RequestId};

/// The lists are by the slots of [`Members`].
pub(in crate::network) struct Instance {
    /// The first join, without its data. Every other must agree with it.
    first: Join,
    /// Members that have yet to join, or in a broadcast to finish.
    open: usize,
    requests: Vec<RequestId>,
    /// The earliest time at which each can go on, as far as is known.
    pub times: Vec<Instant>,
    /// In a broadcast, a member finishes when it has joined and the data has come. This says that
    /// one of the two has happened.
    halfway: Vec<bool>,
    /// In a reduction, the buffers in the order of joining.
    pub operands: Vec<u8>,
    /// Each member's place in that order.
    pub places: Vec<u32>,
    /// What the members that get data will get.
    pub result: Payload,
    /// The join that the others wait for.
    pub cause: Cause,
}

impl Instance {
    pub(super) fn new(first: &Join, members: usize) -> Self {
        let (broadcasting, reducing) = match first.offload {
            Offload::Wire => (0, 0),
            Offload::TreeBroadcast { .. } | Offload::Multicast { .. } => (members, 0),
            Offload::TreeReduce { .. } => (0, members),
        };
        Self {
            first: Join { data: Payload::default(), ..*first },
            open: members,
            requests: vec![RequestId::default(); members],
            times: vec![Instant::START; members],
            halfway: vec![false; broadcasting],
            operands: Vec::new(),
            places: vec![0; reducing],
            result: Payload::default(),
            cause: Cause::default(),
        }
    }

    /// How `join` differs from the first one, if it does.
    #[inline]
    pub(super) fn mismatch(&self, join: &Join) -> Option<String> {
        let first = &self.first;
        let same_type = std::ptr::eq(first.element, join.element) || first.element == join.element;
        let agrees = first.offload == join.offload
            && first.length == join.length
            && (same_type || join.length == 0);
        (!agrees).then(|| format!("{}, but {}", describe(first), describe(join)))
    }

    /// Whether every member has joined, or in a broadcast finished.
    #[inline]
    pub(in crate::network) fn is_complete(&self) -> bool {
        self.open == 0
    }

    /// Adds a member to a barrier or a reduction, in which the hardware waits for all.
    #[inline]
    pub(super) fn gather(&mut self, slot: usize, join: &Join, ready: Instant) {
        if let Some(place) = self.places.get_mut(slot) {
            *place = (self.times.len() - self.open) as u32;
            self.operands.extend_from_slice(&join.data);
        } else if let Some(&flag) = join.data.first() {
            let any = flag != 0 || self.result.first() == Some(&1);
            self.result = Payload::copy(&[any.into()]);
        }
        (self.requests[slot], self.times[slot]) = (join.request, ready);
        self.open -= 1;
    }

    /// Notes that a member has joined a broadcast, with its request, or that the data has reached
    /// it. The later of the two finishes it.
    #[inline]
    pub(super) fn step_broadcast(
        &mut self,
        members: &Members,
        slot: usize,
        request: Option<RequestId>,
        at: Instant,
    ) -> Option<Notice> {
        self.requests[slot] = request.unwrap_or(self.requests[slot]);
        self.times[slot] = self.times[slot].max(at);
        if !std::mem::replace(&mut self.halfway[slot], true) {
            return None;
        }
        self.open -= 1;
        Some(self.finish(members, slot))
    }

    /// The end of a member's part, at its time.
    #[inline(always)]
    pub(super) fn finish(&self, members: &Members, slot: usize) -> Notice {
        let member = members.ranks[slot];
        let gets_data = match self.first.offload {
            Offload::Wire => true,
            Offload::TreeBroadcast { root } | Offload::Multicast { root } => member != root,
            Offload::TreeReduce { root, .. } => root.is_none_or(|root| member == root),
        };
        let data = if gets_data { self.result.clone() } else { Payload::default() };
        let (request, at) = (self.requests[slot], self.times[slot]);
        Notice::Finished { member, request, at, data, cause: self.cause }
    }
}

#[cold]
fn describe(join: &Join) -> String {
    let Join { member, length, element, .. } = join;
    let data = format!("{length} bytes of `{element}`");
    let what = match join.offload {
        Offload::Wire if *length == 0 => "a barrier".into(),
        Offload::Wire => "`any` or `all`".into(),
        Offload::TreeBroadcast { root } => format!("a tree broadcast of {data} from rank {root}"),
        Offload::Multicast { root } => format!("a multicast broadcast of {data} from rank {root}"),
        Offload::TreeReduce { arithmetic, root: None, .. } => {
            format!("an allreduce ({arithmetic:?}) of {data}")
        }
        Offload::TreeReduce { arithmetic, root: Some(root), .. } => {
            format!("a reduce ({arithmetic:?}) of {data} to rank {root}")
        }
    };
    format!("rank {member} is in {what}")
}
