//! The cost of a computation.

use super::Process;
use crate::sim::Duration;

/// A computation, described so that the machine can say how long it takes.
///
/// Arithmetic and memory traffic overlap, so the slower of the two counts, each at the node's
/// peak rate. A [`Duration`] converts into work that takes just that long.
///
/// ```
/// use midplane::Work;
///
/// let n = 1000.0;
/// let dot_product = Work::flops(2.0 * n).bytes(16.0 * n);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    flops: f64,
    bytes: f64,
    fixed: Duration,
}

impl Work {
    /// That many floating-point operations.
    pub fn flops(flops: f64) -> Self {
        Self { flops, ..Self::default() }
    }

    /// The same work, reading and writing that many bytes of main memory.
    #[must_use]
    pub fn bytes(self, bytes: f64) -> Self {
        Self { bytes, ..self }
    }

    /// This work, done `count` times over.
    pub(super) fn times(self, count: usize) -> Self {
        let fixed = Duration::from_picos(self.fixed.as_picos().saturating_mul(count as u64));
        Self { flops: self.flops * count as f64, bytes: self.bytes * count as f64, fixed }
    }

    #[inline]
    #[track_caller]
    pub(super) fn time(self, process: &Process) -> Duration {
        let Self { flops, bytes, fixed } = self;
        assert!(flops >= 0.0 && bytes >= 0.0, "work cannot be {flops} flops and {bytes} bytes");
        let memory = process.costs.memory_among(process.ranks_beside);
        fixed + process.costs.flops.time(flops.ceil() as u64).max(memory.time(bytes.ceil() as u64))
    }
}

impl From<Duration> for Work {
    fn from(fixed: Duration) -> Self {
        Self { fixed, ..Self::default() }
    }
}

impl From<std::time::Duration> for Work {
    fn from(duration: std::time::Duration) -> Self {
        Duration::from(duration).into()
    }
}
