//! The parameters of the MPI library's software that the families have in common, and the costs
//! that follow from them. A family lists each of these rows, [`at`](Spec::at) its own figure.

use super::Provenance::Assumed;
use super::hardware::GIB;
use super::settings::{Settings, Spec};
use super::units::Unit::{Bytes, Cycles};
use crate::node::{CollectiveTuning, Costs};
use crate::sim::{Duration, Rate};

pub(super) const SEND_CALL: Spec = cost("software.send_call", "starting a send");
pub(super) const RECEIVE_CALL: Spec = cost("software.receive_call", "posting a receive or a probe");
pub(super) const OFFLOAD_CALL: Spec =
    cost("software.offload_call", "starting a one-sided operation or a file call");
pub(super) const FINISH: Spec = cost("software.finish", "completing a receive or one of those");
pub(super) const MOVER_SEND: Spec = cost("software.mover_send", "preparing a message");
pub(super) const MOVER_RECEIVE: Spec = cost("software.mover_receive", "matching a message");
#[rustfmt::skip]
pub(super) const POLL: Spec = Spec::new("software.poll", (1.0, Cycles), 1.0..=1e7, Assumed,
    "one poll, or one reading of the clock");
#[rustfmt::skip]
pub(super) const EAGER_LIMIT: Spec = Spec::new("software.eager_limit", (0.0, Bytes), 0.0..=GIB,
    Assumed, "the longest message that goes without a handshake");
#[rustfmt::skip]
pub(super) const ENVELOPE: Spec = Spec::new("software.envelope", (16.0, Bytes), 1.0..=240.0,
    Assumed, "source, tag and length at the head of a message");

const fn cost(name: &'static str, meaning: &'static str) -> Spec {
    Spec::software(name, 0.0, Assumed, meaning)
}

/// The costs of a rank that has its node to itself. A family adds what only it has.
pub(super) fn costs(settings: &Settings) -> Costs {
    Costs {
        shares_core: false,
        send_call: cycles(settings, "software.send_call"),
        receive_call: cycles(settings, "software.receive_call"),
        offload_call: cycles(settings, "software.offload_call"),
        alltoall_call: Duration::ZERO,
        alltoallv_rank: Duration::ZERO,
        finish: cycles(settings, "software.finish"),
        poll: cycles(settings, "software.poll"),
        progress_send: cycles(settings, "software.mover_send"),
        progress_receive: cycles(settings, "software.mover_receive"),
        eager_limit: settings.value("software.eager_limit") as usize,
        envelope: settings.value("software.envelope") as usize,
        clock: Rate::per_second(settings.value("node.clock") * 1e6),
        twin_memory: 0,
        flops: Rate::per_second(settings.value("node.flops") * 1e9),
        memory: settings.bandwidth("node.memory_bandwidth"),
        collectives: CollectiveTuning::default(),
        data: None,
    }
}

/// A parameter that is in cycles of the node's clock.
pub(super) fn cycles(settings: &Settings, name: &str) -> Duration {
    Duration::from_secs_f64(settings.value(name) / (settings.value("node.clock") * 1e6))
}
