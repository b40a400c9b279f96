//! Counted computation: what turns the instructions that a rank runs into virtual time.
//!
//! [`sites`] makes counters of the places that the wrappers have left in the program, and
//! [`thunks`] puts a price before each library function. When a count runs out, the code leaves by a
//! [`trap`] to its thread's [`meter`]. Now and then that has the [`tracer`] make a [`recording`] of
//! what runs next, which the node's timing model turns into the [`rates`] of the sites in it. The
//! [`bill`] is charged at the rank's next MPI call, or when its turn ends.
//!
//! [`polling`] skips loops that only wait, [`threads`] puts a rank's threads on the node's cores,
//! and [`uncounted`] samples the host for code that none of this sees.

#![allow(unsafe_code, reason = "the handler of traps")]

mod bill;
mod code;
mod decode;
mod faults;
mod meter;
mod polling;
mod probe;
mod rank;
mod rates;
mod recording;
mod sites;
mod threads;
mod thunks;
mod tracer;
mod trap;
mod uncounted;

use std::cell::RefCell;
use std::io;
use std::ptr::with_exposed_provenance as pointer;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use rank::RankMeter;
pub(super) use sites::Sites;
pub(super) use thunks::interned;
pub(super) use uncounted::shares;

use super::heap;
use super::image::Image;
use super::process::RankProcess;
use crate::error::{Error, Result};
use crate::node::Core;
use meter::Meter;
use thunks::Thunks;
use tracer::Tracer;
use trap::{Frame, Local};
use uncounted::Samples;

/// What the ranks of one counted run share.
pub(super) struct Counting<'a> {
    image: &'a Image,
    sites: &'a Sites,
    core: Core,
    thunks: Thunks,
    tracer: Tracer<'a>,
    samples: Samples,
    /// Whether a thread has run across an MPI call, or been charged anywhere other than at its join.
    has_loose_threads: AtomicBool,
}

impl<'a> Counting<'a> {
    pub(super) fn new(image: &'a Image, sites: &'a Sites, core: Core) -> Result<Self> {
        let refuse = |why: &str| Error::Config(format!("{why}, or use --compute free"));
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("xsave") {
            return Err(refuse("counting needs the instruction `xsave`; choose a newer processor"));
        }
        let unmapped = |error: io::Error| {
            refuse(&format!("cannot map memory for counting ({error}); raise `ulimit -v`"))
        };
        let thunks = Thunks::new(image, &core).map_err(unmapped)?;
        let tracer = Tracer::new(sites, image.size, thunks.leaves.clone()).map_err(unmapped)?;
        let samples = Samples::start(image, &thunks);
        Ok(Self {
            image,
            sites,
            core,
            thunks,
            tracer,
            samples,
            has_loose_threads: AtomicBool::new(false),
        })
    }

    /// What makes an image count.
    pub(super) fn patches(&self) -> Vec<(usize, Vec<u8>)> {
        let (sites, thunks) = (self.sites.patches(self.image), self.thunks.patches(self.image));
        sites.into_iter().chain(heap::patches(self.image)).chain(thunks).collect()
    }

    /// Whether the program uses an OpenMP runtime, which keeps its state with the host's threads.
    pub(super) fn has_openmp(&self) -> bool {
        self.thunks.openmp.is_some()
    }

    /// The offset in the image of the instruction that runs at an address in traced code.
    pub(super) fn traced_offset(&self, address: usize) -> Option<usize> {
        self.tracer.origin(address).map(|offset| offset as usize)
    }

    /// The ways in which the program's threads depend on the host's timing.
    pub(super) fn unmodelled(&self) -> Vec<&'static str> {
        let openmp = self.thunks.openmp.iter().flat_map(|it| it.unmodelled.iter().copied());
        openmp
            .chain(
                self.has_loose_threads
                    .load(Relaxed)
                    .then_some("threads that run across MPI calls or are not joined"),
            )
            .collect()
    }

    /// How often the host was sampled, and how often it was in each part of the program that was not
    /// charged for. [`shares`] takes these.
    pub(super) fn samples(&self) -> (u64, Vec<(String, u64)>) {
        self.samples.counts(self.image, &self.thunks)
    }

    /// Samples a forked process, which has not inherited the timer.
    pub(super) fn resume_sampling(&self) {
        self.samples.resume(self.image);
    }
}

/// Handles a trap, and says where the program goes on.
///
/// # Safety
/// The caller is [`trap::entry`].
unsafe extern "C" fn on_trap(frame: &mut Frame) -> usize {
    let local = Local::OFF.install();
    // SAFETY: a meter takes its address out of the thread's words before it moves or ends.
    let Some(meter) = (unsafe { pointer::<RefCell<Meter<'_>>>(local.meter).as_ref() }) else {
        // A callback of MPI's, or a thread that no rank has started.
        Local { wrapped: local.wrapped, ..Local::OFF }.install();
        return frame.resume();
    };
    let mut meter = meter.borrow_mut();
    let (local, resume) = meter.trap(local, frame);
    let has_run_long = meter.has_run_long();
    drop(meter);
    local.install();
    if has_run_long {
        RankProcess::with_current(|process| {
            if let Some(process) = process {
                // SAFETY: the program's code has trapped, and no frame here holds anything with a
                // destructor.
                unsafe { process.offer_turn() };
            }
        });
    }
    resume
}
