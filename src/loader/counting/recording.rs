//! Collects what traced code has run.

#![allow(unsafe_code, reason = "traced code writes to the buffer")]

use std::ops::Range;
use std::ptr::with_exposed_provenance as pointer;

use super::tracer::{MOST_ACCESSES, Tracer, Translated};
use super::trap::Local;
use crate::loader::heap::Addresses;
use crate::node::timing::{NOWHERE, Trace, Use};

/// The blocks that have run, and the addresses of their accesses.
#[derive(Default)]
pub(super) struct Recording<'a> {
    pub blocks: Vec<&'a Translated>,
    pub addresses: Vec<u64>,
    pub instructions: usize,
    /// How many blocks, addresses and instructions came before the last block that has a site.
    last_site: (usize, usize, usize),
    /// Traced code writes to its spare capacity.
    buffer: Vec<u64>,
}

impl<'a> Recording<'a> {
    /// With room for about so many instructions.
    pub(super) fn with_capacity(instructions: usize) -> Self {
        let blocks = Vec::with_capacity(instructions / 4);
        Self { blocks, addresses: Vec::with_capacity(instructions * 2 / 3), ..Self::default() }
    }

    /// Lets traced code run so many more blocks from `address`, and gives that code.
    pub(super) fn go_on(
        &mut self,
        tracer: &'a Tracer<'_>,
        local: &mut Local,
        (address, blocks): (usize, usize),
    ) -> Option<usize> {
        self.buffer.reserve(blocks * (1 + MOST_ACCESSES));
        local.cursor = self.buffer.as_mut_ptr().expose_provenance();
        (local.blocks_left, local.directory) = (blocks as u64, tracer.directory());
        // SAFETY: a meter's words hold the address of its rank's image.
        unsafe { tracer.code_for(local.base, address) }
    }

    /// Takes what traced code has written since [`Self::go_on`].
    pub(super) fn collect(&mut self, local: &mut Local) {
        let start = self.buffer.as_mut_ptr().expose_provenance();
        let length = (std::mem::replace(&mut local.cursor, start) - start) / 8;
        // SAFETY: each block that has run has written its own address, which is valid while the
        // tracer lives, and then one word for each access.
        unsafe {
            let mut words = std::slice::from_raw_parts(pointer::<u64>(start), length);
            while let [identity, rest @ ..] = words {
                let translated = &*pointer::<Translated>(*identity as usize);
                if translated.weight > 0 {
                    self.last_site = (self.blocks.len(), self.addresses.len(), self.instructions);
                }
                let addresses;
                (addresses, words) = rest.split_at(translated.block.accesses.len());
                self.blocks.push(translated);
                self.addresses.extend(addresses.iter().copied());
                self.instructions += translated.block.operations.len();
            }
        }
    }

    /// The instructions since the last site.
    pub(super) fn uncounted_tail(&self) -> usize {
        self.instructions - self.last_site.2
    }

    pub(super) fn drop_tail(&mut self) {
        self.blocks.truncate(self.last_site.0);
        self.addresses.truncate(self.last_site.1);
        self.instructions = self.last_site.2;
    }

    /// The trace for the model. It takes the addresses.
    pub(super) fn trace(&mut self, places: &Places) -> Trace<'a> {
        let mut addresses = std::mem::take(&mut self.addresses);
        let mut rest = addresses.iter_mut();
        for translated in &self.blocks {
            for (access, address) in translated.block.accesses.iter().zip(&mut rest) {
                if access.usage != Use::Count {
                    *address = places.of(*address as usize);
                }
            }
        }
        Trace { blocks: self.blocks.iter().map(|it| &it.block).collect(), addresses }
    }
}

/// Turns the host's addresses into ones that are the same in every run.
#[derive(Clone, Default)]
pub(super) struct Places {
    pub heap: Addresses,
    /// Folded blocks count as lying where they would without folding.
    pub fold: Range<usize>,
    pub image: Range<usize>,
    /// That of the rank's own thread, and that of this one.
    pub stacks: [Range<usize>; 2],
}

impl Places {
    /// The distance between the parts.
    const PART: u64 = 1 << 46;
    /// No address that has a place is lower.
    pub(super) const FIRST: u64 = Self::PART;
    /// Where memory of unknown place is taken to start, if it cannot be left out.
    pub(super) const ELSEWHERE: u64 = 6 * Self::PART;

    #[inline]
    pub(super) fn of(&self, address: usize) -> u64 {
        let Self { heap, fold, image, stacks: [first, own] } = self;
        let (part, origin) = match address {
            _ if heap.contains(address) => return Self::PART + heap.offset(address) as u64,
            _ if own.contains(&address) => (3, own.end),
            _ if image.contains(&address) => (4, image.start),
            _ if first.contains(&address) => (5, first.end),
            _ if fold.contains(&address) => (1, fold.start),
            _ => return NOWHERE,
        };
        (part * Self::PART).wrapping_add(address.wrapping_sub(origin) as u64)
    }
}
