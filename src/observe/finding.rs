//! What is wrong with a program, as it is reported.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::sim::Instant;

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// Ranks wait for something that can never happen.
    Deadlock,
    /// The waits of a deadlock form a cycle.
    Cycle,
    /// Something comes close to ending a wait, or shows why nothing will.
    NearMiss,
    /// The call whose error ended the run.
    FailedCall,
    /// The ranks of a collective disagree in order, root, operation, count or type.
    CollectiveMismatch,
    /// A send and its receive have different types.
    TypeMismatch,
    /// The program has written to a buffer that an operation was using.
    BufferChanged,
    /// Operations under way share memory that one of them writes.
    BuffersOverlap,
    /// RMA accesses conflict.
    AccessConflict,
    /// An RMA call is outside an epoch, or an epoch is never closed.
    OutsideEpoch,
    /// A message was never received.
    NeverReceived,
    /// An operation was started, and never waited for.
    NeverCompleted,
    /// A request, communicator, group, operation, type or window was never freed.
    NeverFreed,
    /// In a counted run, a node's ranks have allocated more than its memory. Some of that may never
    /// have been touched, so this is only ever a warning.
    MemoryExceeded,
    /// A rank has changed its rounding, and MPI's own sums and products still round to nearest.
    RoundingIgnored,
    /// A buffer or a window reaches beyond its variable or its block of the heap.
    BufferOverrun,
    /// A buffer's variable does not have the type that its datatype gives it.
    BufferType,
    /// The memory of a buffer or a window has been freed, or has gone out of scope.
    BufferFreed,
    /// A lock's epoch, or that of a start, lies within the epoch between two fences.
    EpochsOverlap,
    /// A window's memory has ended after its last use, but before the window was freed. MPI forbids
    /// that, and yet it does no harm, so this is only ever a warning.
    WindowFreedLate,
}

impl FindingKind {
    /// The kinds that do not end a run, and so can be left out.
    const IGNORABLE: [Self; 16] = [
        Self::CollectiveMismatch,
        Self::TypeMismatch,
        Self::BufferChanged,
        Self::BuffersOverlap,
        Self::BufferOverrun,
        Self::BufferType,
        Self::BufferFreed,
        Self::WindowFreedLate,
        Self::AccessConflict,
        Self::OutsideEpoch,
        Self::EpochsOverlap,
        Self::NeverReceived,
        Self::NeverCompleted,
        Self::NeverFreed,
        Self::MemoryExceeded,
        Self::RoundingIgnored,
    ];

    /// Reads the [names](Self::name) of kinds to [ignore](crate::Options::ignore), with commas
    /// between them.
    ///
    /// # Errors
    /// If one is unknown, or is that of a failure.
    pub fn parse_ignored(names: &str) -> Result<Vec<Self>> {
        let parse = |name: &str| {
            let known = Self::IGNORABLE.into_iter().find(|it| it.name() == name.replace('-', "_"));
            known.ok_or_else(|| {
                let all = Self::IGNORABLE.map(Self::name).join(", ");
                Error::Config(format!("{name:?} is no finding that can be ignored; use {all}"))
            })
        };
        names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(parse).collect()
    }

    /// Its name in JSON, such as `never_freed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deadlock => "deadlock",
            Self::Cycle => "cycle",
            Self::NearMiss => "near_miss",
            Self::FailedCall => "failed_call",
            Self::CollectiveMismatch => "collective_mismatch",
            Self::TypeMismatch => "type_mismatch",
            Self::BufferChanged => "buffer_changed",
            Self::BuffersOverlap => "buffers_overlap",
            Self::AccessConflict => "access_conflict",
            Self::OutsideEpoch => "outside_epoch",
            Self::NeverReceived => "never_received",
            Self::NeverCompleted => "never_completed",
            Self::NeverFreed => "never_freed",
            Self::MemoryExceeded => "memory_exceeded",
            Self::RoundingIgnored => "rounding_ignored",
            Self::BufferOverrun => "buffer_overrun",
            Self::BufferType => "buffer_type",
            Self::BufferFreed => "buffer_freed",
            Self::EpochsOverlap => "epochs_overlap",
            Self::WindowFreedLate => "window_freed_late",
        }
    }

    /// Whether a checked run makes an error of it.
    pub(crate) fn is_fault(self) -> bool {
        !matches!(self, Self::MemoryExceeded | Self::WindowFreedLate)
    }

    /// Whether it tells of a failure, and so is an error even in a run that is not checked.
    pub(crate) fn is_failure(self) -> bool {
        self <= Self::FailedCall
    }
}

/// One thing that is wrong, for all the ranks that have it in the same call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// With [`Options::check`](crate::Options::check) a fault is an error, and without it a
    /// warning, unless it has ended the run.
    pub is_error: bool,
    /// Ranks of the world, in order.
    pub ranks: Vec<usize>,
    /// The call, such as `recv` or `MPI_Recv`, if it is known.
    pub call: Option<&'static str>,
    /// Its file and line. In a program built without `-g`, its function and an offset.
    pub line: Option<String>,
    /// The earliest virtual time at which one of the ranks had it.
    pub at: Instant,
    /// What is wrong. A peer that goes with the rank reads like `rank+1`.
    pub text: String,
}

impl Finding {
    /// Whether it is worth a line on the terminal. MPI allows a program to leave its handles, and
    /// most do, so only a checked run shows those.
    #[doc(hidden)]
    pub fn is_shown(&self) -> bool {
        self.is_error || self.kind != FindingKind::NeverFreed
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Ranks(&self.ranks))?;
        if let Some(call) = self.call {
            write!(f, " in {call}")?;
        }
        let joint = if self.kind == FindingKind::Deadlock { "," } else { ":" };
        write!(f, "{joint} {} (", self.text)?;
        if let Some(line) = &self.line {
            write!(f, "{line}, ")?;
        }
        write!(f, "at {})", self.at)
    }
}

/// Keeps a run's findings even if it fails. Give a clone of it to
/// [`Options::findings`](crate::Options::findings).
#[derive(Clone, Debug, Default)]
pub struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Findings {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Removes and returns the findings of the runs that have ended.
    pub fn take(&self) -> Vec<Finding> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn add(&self, findings: &[Finding]) {
        self.0.lock().extend_from_slice(findings);
    }
}

/// Ranks in rising order, written as a few ranges.
pub(crate) struct Ranks<'a>(pub &'a [usize]);

impl fmt::Display for Ranks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RANGES: usize = 4;
        f.write_str(if self.0.len() == 1 { "rank " } else { "ranks " })?;
        let mut rest = self.0;
        for index in 0..RANGES {
            let Some(&first) = rest.first() else { break };
            let step = rest.get(1).map_or(1, |second| second - first);
            let length = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
            let (length, last) = match length {
                ..4 if step > 1 => (1, first),
                _ => (length, rest[length - 1]),
            };
            write!(f, "{}{first}", if index == 0 { "" } else { ", " })?;
            match (length, step) {
                (1, _) => {}
                (_, 1) => write!(f, " to {last}")?,
                _ => write!(f, " to {last} in steps of {step}")?,
            }
            rest = &rest[length..];
        }
        if rest.is_empty() { Ok(()) } else { write!(f, " and {} more", rest.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::Ranks;

    #[test]
    fn ranks_read_as_ranges() {
        let text = |ranks: &[usize]| Ranks(ranks).to_string();
        assert_eq!(text(&[7]), "rank 7");
        assert_eq!(text(&[0, 2, 3, 4, 9]), "ranks 0, 2 to 4, 9");
        assert_eq!(text(&[1, 3, 5, 7, 8]), "ranks 1 to 7 in steps of 2, 8");
        assert_eq!(text(&[0, 2, 5, 9, 14, 20]), "ranks 0, 2, 5, 9 and 2 more");
    }
}
