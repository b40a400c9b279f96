//! Choosing host cores for threads, among those that the process may use.

use std::collections::BTreeMap;

use core_affinity::CoreId;
use parking_lot::Mutex;

/// How many workers, of all the runs in this process, are pinned to each core.
static LOAD: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// One core for each worker, for as long as this lives. Empty where the host cannot pin.
#[derive(Debug)]
pub(crate) struct Cores(Vec<CoreId>);

impl Cores {
    /// Takes the least loaded cores of the caller's CPU set. Among equals it starts from the one
    /// that the kernel chose for the caller, which keeps separate processes apart.
    pub(crate) fn claim(workers: usize) -> Self {
        let mut allowed = core_affinity::get_core_ids().unwrap_or_default();
        let here = current_core();
        let start = allowed.iter().position(|core| Some(core.id) == here).unwrap_or(0);
        allowed.rotate_left(start);
        let mut load = LOAD.lock();
        let claim_one = |_| {
            let core =
                *allowed.iter().min_by_key(|core| load.get(&core.id).copied().unwrap_or(0))?;
            *load.entry(core.id).or_default() += 1;
            Some(core)
        };
        Self((0..workers).filter_map(claim_one).collect())
    }

    /// The cores for ranks' threads. There are none in a program that has rayon: the thread that
    /// first uses its global pool gives the pool its size and its cores, for the rest of the process.
    pub(super) fn claim_for_ranks(workers: usize) -> Self {
        if super::rayon::is_linked() { Self(Vec::new()) } else { Self::claim(workers) }
    }

    /// Pins the calling thread. A refusal only costs speed.
    pub(crate) fn pin(&self, worker: usize) {
        if let Some(&core) = self.0.get(worker) {
            core_affinity::set_for_current(core);
        }
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        let mut load = LOAD.lock();
        for core in &self.0 {
            load.entry(core.id).and_modify(|workers| *workers -= 1);
        }
    }
}

/// Keeps the thread that made it off one core, for as long as it lives.
pub(in crate::sim) struct Avoidance {
    #[cfg(target_os = "linux")]
    allowed: Option<rustix::thread::CpuSet>,
    avoided: Option<usize>,
}

impl Avoidance {
    pub(in crate::sim) fn new() -> Self {
        Self {
            #[cfg(target_os = "linux")]
            allowed: rustix::thread::sched_getaffinity(None).ok(),
            avoided: None,
        }
    }

    /// Avoids that core, and no longer the one before. If it is the only one, nothing changes.
    pub(in crate::sim) fn avoid(&mut self, core: usize) {
        if self.avoided.replace(core) != Some(core) {
            self.allow_all_but(Some(core));
        }
    }

    #[cfg(target_os = "linux")]
    fn allow_all_but(&self, core: Option<usize>) {
        use rustix::thread::{CpuSet, sched_setaffinity};
        if let Some(mut cores) = self.allowed {
            core.filter(|&core| core < CpuSet::MAX_CPU).inspect(|&core| cores.unset(core));
            // A refusal only costs speed.
            let _ = sched_setaffinity(None, &cores);
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn allow_all_but(&self, _: Option<usize>) {}
}

impl Drop for Avoidance {
    fn drop(&mut self) {
        self.allow_all_but(None);
    }
}

#[cfg(target_os = "linux")]
pub(in crate::sim) fn current_core() -> Option<usize> {
    Some(rustix::thread::sched_getcpu())
}

#[cfg(not(target_os = "linux"))]
pub(in crate::sim) fn current_core() -> Option<usize> {
    None
}
