//! What the entries ask of a rank whose code is in another process.

#![allow(unsafe_code, reason = "the memory that callbacks' arguments point to")]

use std::cell::Cell;
use std::path::PathBuf;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, fs, slice};

use rustc_hash::FxHashMap;

use super::mailbox::{LENT_BYTES, Order};
use super::proxy::{Interruption, Proxy};
use crate::abi::{Argument, Ending, Host, MemoryMap, RankHeap, Type};
use crate::error::Error;
use crate::loader::float::rounds_to_nearest;
use crate::observe::Site;
use crate::sim::remote::{self, SharedBlock};

/// A copy lies as its original does within a line of this size, so that it is aligned alike.
const LINE: usize = 64;

/// The memory in the process that is midplane's.
#[derive(Default)]
pub(super) struct Lendings {
    /// Where the copy of each variable is, by the variable's address.
    shown: FxHashMap<usize, usize>,
    /// Blocks for the arguments of callbacks that are not in use, each with its size.
    spare: Vec<(usize, usize)>,
    /// The length of each shared window's mapping, by its address.
    mapped: FxHashMap<usize, usize>,
    /// The types that [`inspection`](super::inspection) has been told of.
    pub types: Vec<Arc<Type>>,
}

/// Where the process has a copy of what an argument points to.
enum Copy {
    /// At an offset in the slot's room.
    InSlot(usize),
    /// At an address, within a block of that address and size.
    InBlock(usize, (usize, usize)),
}

impl Proxy {
    /// A block that the program does not know of, and that stays out of its counted heap.
    fn allocate_unseen(&self, size: usize) -> usize {
        match self.order(Order::Allocate, &[size, 1, 0, 0]) {
            0 => Interruption::Failed(Error::program(format!(
                "the host has refused it {size} bytes"
            )))
            .unwind(),
            block => block,
        }
    }

    fn room(&self) -> *mut u8 {
        self.mailbox().slot(self.context.get().slot).lent.get().cast()
    }

    /// Copies `bytes` to the process, and gives their address there.
    fn lend(&self, bytes: &[u8]) -> (Copy, usize) {
        let (mailbox, in_line) = (self.mailbox(), bytes.as_ptr().addr() % LINE);
        let offset = self.context.get().lent.next_multiple_of(LINE) + in_line;
        if offset + bytes.len() <= LENT_BYTES {
            self.change_context(|context| context.lent = offset + bytes.len());
            // SAFETY: the range is within the slot's room, and its thread is waiting.
            unsafe { self.room().add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
            let in_mailbox = self.room().addr() - std::ptr::from_ref(mailbox).addr();
            return (Copy::InSlot(offset), mailbox.address.load(SeqCst) + in_mailbox + offset);
        }
        let size = (bytes.len() + 2 * LINE).next_power_of_two();
        let kept = self.lendings.borrow_mut().spare.extract_if(.., |it| it.1 == size).next();
        let block = kept.unwrap_or_else(|| (self.allocate_unseen(size), size));
        let address = block.0.next_multiple_of(LINE) + in_line;
        remote::write(self.space.tag() + address, bytes);
        (Copy::InBlock(address, block), address)
    }

    /// Calls `act` with the address of a copy of `bytes` in the process.
    pub(super) fn with_lent<T>(&self, bytes: &[u8], act: impl FnOnce(usize) -> T) -> T {
        let lent = self.context.get().lent;
        let (copy, address) = self.lend(bytes);
        let result = act(address);
        self.take_back(copy, &mut []);
        self.change_context(|context| context.lent = lent);
        result
    }

    fn take_back(&self, copy: Copy, bytes: &mut [u8]) {
        match copy {
            // SAFETY: `lend` has put as many bytes there.
            Copy::InSlot(offset) => unsafe {
                self.room().add(offset).copy_to(bytes.as_mut_ptr(), bytes.len())
            },
            Copy::InBlock(address, block) => {
                remote::read(self.space.tag() + address, bytes);
                self.lendings.borrow_mut().spare.push(block);
            }
        }
    }
}

impl Host for Proxy {
    fn entering(&self, _: Site) {}

    fn returning(&self) {}

    fn set_charging(&self, is_on: bool) {
        self.world().set_charging(is_on);
        self.mailbox().is_charging.store(is_on.into(), SeqCst);
    }

    unsafe fn leave(&self, ending: Ending) -> ! {
        // SAFETY: the caller has promised it.
        unsafe { self.leave_entry(ending) }
    }

    unsafe fn call_back(&self, function: usize, arguments: &[Argument; 8]) -> i32 {
        // SAFETY: the caller vouches for what the arguments point to.
        let bytes =
            |it: &Argument| unsafe { slice::from_raw_parts_mut(pointer(it.lent.0), it.lent.1) };
        let (mut words, mut copies, lent) = (vec![function], Vec::new(), self.context.get().lent);
        for argument in arguments {
            let mut value = argument.value;
            if argument.lent.1 > 0 {
                let (copy, address) = self.lend(bytes(argument));
                value = value.wrapping_sub(argument.lent.0).wrapping_add(address);
                copies.push((copy, argument));
            }
            words.push(value);
        }
        let result = self.order(Order::CallBack, &words);
        copies.into_iter().for_each(|(copy, argument)| self.take_back(copy, bytes(argument)));
        self.change_context(|context| context.lent = lent);
        result as i32
    }

    fn rounds_to_nearest(&self) -> bool {
        rounds_to_nearest(self.context.get().mxcsr as u32)
    }

    fn offset(&self, address: usize) -> Option<u64> {
        let [start, end] = self.mailbox().program.each_ref().map(|it| it.load(SeqCst));
        let is_known = self.run().roles[self.rank].has_lines && (start..end).contains(&address);
        is_known.then(|| (address - start) as u64)
    }

    fn heap(&self) -> Option<&dyn RankHeap> {
        Some(self)
    }

    fn memory_map(&self) -> Option<&dyn MemoryMap> {
        self.run().hosts_images.then_some(self)
    }

    fn show(&self, variable: &Cell<isize>) -> usize {
        let known = self.lendings.borrow().shown.get(&variable.as_ptr().addr()).copied();
        let copy = known.unwrap_or_else(|| self.allocate_unseen(size_of::<isize>()));
        self.lendings.borrow_mut().shown.insert(variable.as_ptr().addr(), copy);
        remote::write(self.space.tag() + copy, &variable.get().to_ne_bytes());
        copy
    }

    fn map_shared(&self, block: usize) -> Option<usize> {
        let (range, file) = SharedBlock::at(block)?;
        let address =
            Some(self.order(Order::Map, &[file as usize, range.len()])).filter(|&it| it != 0)?;
        self.lendings.borrow_mut().mapped.insert(address, range.len());
        Some(address)
    }

    fn unmap_shared(&self, address: usize) {
        let length = self.lendings.borrow_mut().mapped.remove(&address);
        length.map(|length| self.order(Order::Unmap, &[address, length]));
    }

    fn resolve(&self, name: PathBuf) -> PathBuf {
        // The length of a name takes time, so it stays as it is unless the rank has moved.
        match fs::read_link(format!("/proc/{}/cwd", self.context.get().thread)) {
            Ok(folder) if env::current_dir().is_ok_and(|own| own != folder) => folder.join(name),
            _ => name,
        }
    }

    fn thread(&self) -> Option<u64> {
        Some(self.context.get().thread)
    }

    fn allow_threads(&self) {
        self.mailbox().is_threaded.store(1, SeqCst);
    }

    fn part(&self) -> usize {
        self.run().roles[self.rank].part
    }
}

impl RankHeap for Proxy {
    fn allocate(&self, size: usize, alignment: usize, is_zeroed: bool) -> Option<usize> {
        Some(self.order(Order::Allocate, &[size, alignment, is_zeroed.into(), 1]))
            .filter(|&it| it != 0)
    }

    unsafe fn release(&self, block: usize) {
        self.order(Order::Release, &[block]);
    }
}
