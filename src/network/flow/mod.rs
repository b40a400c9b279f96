//! The flow model: messages share links and NICs max-min fairly, as fluids would.
//!
//! A machine describes its [`Hardware`] as resources, and gives each transfer a [`Plan`]: how long
//! it keeps each resource busy, and how long it takes on the idle network. The [`Timeline`] adds
//! what sharing costs. A long transfer is a *flow*, whose rate the solver sets. A short one only
//! queues behind other short ones.
//!
//! All arithmetic is `+ - * /` on floats, in an order that follows from the transfers alone.

mod books;
mod heap;
mod plan;
mod queues;
mod solver;
#[cfg(test)]
mod tests;
mod timeline;

pub(crate) use plan::{Hardware, Plan, Queue, Stage, Usage};
pub(crate) use timeline::Timeline;

/// Why a run with flows refuses a fault.
pub(crate) fn refusal(fault: impl std::fmt::Display) -> String {
    format!(
        "the fault {fault} acts on single packets, and flows have none; use --network packet, or \
         leave out the fault"
    )
}
