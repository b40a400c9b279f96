//! What a checked run knows of the memory of a rank in an image.
//!
//! A heap has a ledger of its blocks, and each [`file`] has the sizes of its static variables. With
//! debug information, it also has [`variables`] and their [`types`]. On the [`stack`], those tell
//! the [`locals`] apart. On the heap, only the caller's [`pointers`] give a type. Where the
//! compiler may have reused a place, the call's [`statement`] decides.

#![allow(unsafe_code, reason = "saying which memory is mapped")]

mod entries;
mod expression;
mod file;
mod locals;
mod pointers;
mod stack;
mod statement;
mod types;
mod variables;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::gimli::{EndianSlice, LittleEndian};
use file::File;
use stack::{Frames, Readable};

use super::heap::Heap;
use super::image::{Image, PAGE};
use super::libraries::is_runtime;
use crate::abi::{Declaration, Lifetime, MemoryMap, Object, ObjectKind};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The files of a program and of its own libraries, which all ranks of a run share.
pub(super) struct Symbols {
    files: Vec<File>,
    image_size: usize,
}

pub(super) struct RankMemory {
    symbols: Arc<Symbols>,
    image: Range<usize>,
    /// The part of its stack that is known to be its own.
    stack: Range<usize>,
    heap: Option<Heap>,
}

impl Symbols {
    /// `paths` are those of the image's files.
    pub(super) fn read(image: &Image, paths: &[PathBuf]) -> Self {
        let own = image.files.iter().zip(paths).filter(|((_, name), _)| !is_runtime(name));
        let files = own.filter_map(|((range, _), path)| File::read(path, range.clone()));
        Self { files: files.collect(), image_size: image.size }
    }

    /// The file at an offset in the image, and the address there.
    fn file_at(&self, offset: usize) -> Option<(&File, usize)> {
        let file = self.files.iter().find(|file| file.range.contains(&offset))?;
        Some((file, offset - file.range.start))
    }
}

impl RankMemory {
    /// # Safety
    /// While the result is in use, the rank's image is at `base`, and `stack` is a part of the
    /// rank's stack. Its program has not started.
    pub(super) unsafe fn new(
        symbols: Arc<Symbols>,
        base: usize,
        stack: Range<usize>,
        heap: Option<Heap>,
    ) -> Self {
        heap.iter().for_each(Heap::keep_ledgers);
        Self { image: base..base + symbols.image_size, symbols, stack, heap }
    }

    fn readable(&self) -> Readable {
        // SAFETY: `new` was promised it.
        unsafe { Readable::new(self.image.clone(), &self.stack) }
    }

    fn static_at(&self, address: usize) -> Option<Object> {
        let (file, at) = self.symbols.file_at(address - self.image.start)?;
        let ((symbol, name), start) = (file.symbol_at(at)?, address - at);
        let variables = file.variables.statics_in(symbol);
        let declarations: Vec<_> = (variables.iter())
            .filter(|it| it.address <= at && it.of.size.is_none_or(|size| at - it.address < size))
            .map(|it| Declaration {
                name: it.name.clone(),
                start: start + it.address,
                of: it.of.clone(),
            })
            .collect();
        let name = if let [only] = variables { &only.name } else { name };
        Some(Object {
            range: start + symbol.start..start + symbol.end,
            kind: ObjectKind::Variable(name.clone()),
            declarations,
            lifetime: Lifetime::Static,
        })
    }

    fn local_at(&self, address: usize) -> Option<Object> {
        let readable = self.readable();
        let mut frames = Frames::new(&self.symbols, &readable);
        if address < frames.stack_pointer()? {
            return frames.reach_the_start().then(|| vacant(address, ObjectKind::VacantStack));
        }
        let frame = frames.find(|frame| address < frame.end)?;
        Some(frame.object_at(address))
    }
}

fn is_unmapped(address: usize) -> bool {
    let page = std::ptr::without_provenance_mut(address / PAGE * PAGE);
    // SAFETY: with this flag the call changes nothing, and only looks for the page's mapping.
    let has_failed = unsafe { libc::msync(page, 1, libc::MS_ASYNC) } != 0;
    has_failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
}

fn vacant(address: usize, kind: ObjectKind) -> Object {
    Object { range: address..address, kind, declarations: Vec::new(), lifetime: Lifetime::Static }
}

impl MemoryMap for RankMemory {
    fn object_at(&self, address: usize) -> Option<Object> {
        if self.image.contains(&address) {
            return self.static_at(address);
        } else if self.stack.contains(&address) {
            return self.local_at(address);
        }
        let Some(heap) = self.heap.as_ref().filter(|heap| heap.addresses().contains(address))
        else {
            return is_unmapped(address).then(|| vacant(address, ObjectKind::Unmapped));
        };
        Some(heap.block_at(address).map_or_else(
            || vacant(address, ObjectKind::VacantHeap),
            |block| Object {
                lifetime: Lifetime::Block { start: block.range.start, number: block.number },
                range: block.range,
                kind: ObjectKind::Block,
                declarations: Vec::new(),
            },
        ))
    }

    fn pointers_to(&self, address: usize) -> Vec<Declaration> {
        let readable = self.readable();
        let load = |at| {
            readable.load(at, 8).or_else(|| {
                let block = self.heap.as_ref()?.block_at(at)?;
                // SAFETY: it is allocated, and the calling function has a pointer to it.
                unsafe { Readable::block(block.range) }.load(at, 8)
            })
        };
        // The first frame is the stub's.
        let caller = Frames::new(&self.symbols, &readable).nth(1);
        caller.and_then(|frame| frame.pointers_to(address, &load)).unwrap_or_default()
    }

    fn has_ended(&self, lifetime: &Lifetime) -> bool {
        let (end, return_address, scope) = match lifetime {
            Lifetime::Static => return false,
            Lifetime::Block { start, number } => {
                let block = self.heap.as_ref().and_then(|heap| heap.block_at(*start));
                return block.is_none_or(|block| block.number != *number);
            }
            Lifetime::Frame { end, return_address, scope } => (*end, *return_address, scope),
        };
        let readable = self.readable();
        let mut frames = Frames::new(&self.symbols, &readable);
        match frames.find(|frame| frame.end >= end) {
            Some(frame) if (frame.end, frame.return_address) == (end, return_address) => scope
                .as_ref()
                .is_some_and(|it| !it.iter().any(|code| code.contains(&frame.instruction))),
            Some(_) => frames.reach_the_start(),
            None => false,
        }
    }
}
