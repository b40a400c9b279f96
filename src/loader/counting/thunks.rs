//! The code that a counted program calls in place of each library function. It notes which function
//! that is, takes its price from the thread's count, and jumps to it.

#![allow(unsafe_code, reason = "generating code")]

use std::io;
use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::code::{Address, Code, LEA, LOAD, Mapping, R11, RSP, STORE, field};
use super::threads::{self, OpenMp};
use super::trap::{ARGUMENTS, Reason};
use crate::loader::heap;
use crate::loader::image::Image;
use crate::loader::jump::LONGJMP_NAMES;
use crate::loader::prices::{Price, Unit, price};
use crate::node::Core;

/// Thunks count in so many parts of a cycle.
pub(super) const PARTS: f64 = 16.0;
/// A longer copy is priced by where its data is. A shorter one goes at the speed of L2.
const SHORT_COPY: i32 = 2048;
/// The instructions of a copy of a few bytes. Assumed.
pub(super) const COPY_INSTRUCTIONS: f64 = 12.0;

/// The MPI calls that give the same answer and change nothing else, until something arrives.
const POLLS: &str = "Test Testall Testany Testsome Iprobe Improbe Parrived Request_get_status \
                     Request_get_status_all Request_get_status_any Request_get_status_some \
                     Win_test Win_sync Comm_rank Comm_size";

/// A library function that the program calls.
pub(super) struct Callee {
    pub name: &'static str,
    pub price: Option<Price>,
    /// Whether its time is known: it has a price, or it waits for the program's other threads.
    pub is_charged: bool,
    /// The address of its thunk.
    pub thunk: usize,
}

pub(super) struct Thunks {
    /// `Local::import` is an index into these, plus 1.
    pub callees: Vec<Callee>,
    /// The thunks of the functions that have a price and never call the program.
    pub leaves: Range<usize>,
    pub openmp: Option<OpenMp>,
    /// The addresses of the entries in [`POLLS`], and of `MPI_Wtime`.
    pub polls: Vec<usize>,
    pub wall_clock: Option<usize>,
}

/// The cycles of an instruction that no burst has timed: half of the core's issue slots are used.
pub(super) fn plain_cycles(core: &Core) -> f64 {
    2.0 / core.pipeline.issue
}

impl Thunks {
    pub(super) fn new(image: &Image, core: &Core) -> io::Result<Self> {
        let openmp = OpenMp::of(image);
        let (mut functions, mut polls, mut wall_clock) = (FxHashMap::default(), Vec::new(), None);
        for import in &image.imports {
            let name = import.name.as_str();
            if name.starts_with("midplane_") && !name.starts_with("midplane_real_") {
                let call = name.trim_start_matches("midplane_MPI_");
                polls.extend(POLLS.split(' ').any(|it| it == call).then_some(import.address));
                wall_clock =
                    wall_clock.or((name == "midplane_MPI_Wtime").then_some(import.address));
            } else if import.is_call && !LONGJMP_NAMES.contains(&name) {
                let instead = heap::replacement(name).or_else(|| openmp.as_ref()?.instead_of(name));
                functions.entry(name).or_insert(instead.unwrap_or(import.address));
            }
        }
        polls.sort_unstable();
        let is_leaf = |price: Option<Price>| {
            price.is_some_and(|it| !matches!(it, Price::Routine { calls_back: true, .. }))
        };
        let mut functions: Vec<_> =
            functions.into_iter().map(|it| (it.0, price(it.0), it.1)).collect();
        functions.sort_unstable_by_key(|&(name, price, _)| (!is_leaf(price), name));

        let (mut code, mut callees, mut leaves) = (Code::new(0), Vec::new(), 0);
        for (name, price, address) in functions {
            let (thunk, wrapper) = (code.here(), threads::wrapper(name));
            if matches!(price, Some(Price::Routine { .. })) {
                code.local(LOAD, R11, field!(import));
            }
            // mov qword fs:[import], its number
            code.local(0xc7, 0, field!(import)).put32(callees.len() as i32 + 1);
            if threads::shares_work(name) {
                code.local(0xc7, 0, field!(shares_work)).put32(1);
            }
            match wrapper {
                Some(wrapper) => wrap(&mut code, address, wrapper),
                None => charge(&mut code, price, address, core),
            }
            leaves = if is_leaf(price) { code.here() } else { leaves };
            let is_charged = price.is_some() || wrapper.is_some() || threads::only_waits(name);
            callees.push(Callee { name: interned(name), price, is_charged, thunk });
        }
        let start = place(code.bytes)?;
        callees.iter_mut().for_each(|callee| callee.thunk += start);
        Ok(Self { callees, leaves: start..start + leaves, openmp, polls, wall_clock })
    }

    /// Every word that holds a function's address gets the same thunk, so that pointers stay equal.
    pub(super) fn patches(&self, image: &Image) -> Vec<(usize, Vec<u8>)> {
        let thunks: FxHashMap<_, _> = self.callees.iter().map(|it| (it.name, it.thunk)).collect();
        let patch = |at, name: &str| Some((at, thunks.get(name)?.to_le_bytes().to_vec()));
        image.imports.iter().filter_map(|import| patch(import.at, &import.name)).collect()
    }

    /// The function of that number in `Local::import`.
    pub(super) fn callee(&self, import: u64) -> Option<&Callee> {
        self.callees.get((import as usize).checked_sub(1)?)
    }
}

fn wrap(code: &mut Code, address: usize, wrapper: usize) {
    // mov r11, address
    code.put(&[0x49, 0xbb]).put(&address.to_le_bytes()).local(STORE, R11, field!(wrapped));
    code.memory(LEA, R11, Address::at(RSP, 8)).local(STORE, R11, field!(wrapped) + 8);
    code.jump_far(wrapper);
}

fn charge(code: &mut Code, price: Option<Price>, address: usize, core: &Core) {
    let parts = |cycles: f64| (cycles * PARTS).round().min(1e9) as i32;
    // Each thunk that counts ends with this: js to a trap; the jump; that trap.
    let finish = |code: &mut Code| {
        let jump = code.put(&[0x78, 14]).here();
        code.jump_far(address).trap(Reason::Library, jump);
        jump
    };
    match price {
        None => _ = code.jump_far(address),
        Some(Price::Fixed { unit, sixteenths }) => {
            let cycles = cycles_of(unit, core) * f64::from(sixteenths) / 16.0;
            // sub fs:[library], the price
            code.narrow_local(0x81, 5, field!(library)).put32(parts(cycles));
            finish(code);
        }
        Some(Price::Bytes { length, reads, writes }) => {
            let (register, passes) =
                (ARGUMENTS[length], reads.iter().chain(&writes).count() as f64);
            // cmp length, SHORT_COPY; jae over the short way, which is written below
            code.put(&[0x48 | register >> 3, 0x81, 0xf8 | register & 7]).put32(SHORT_COPY);
            let over = code.put(&[0x73, 0]).bytes.len();
            // imul r11d, length, the price of 256 bytes; shr r11d, 8; add r11d, the price of none
            code.put(&[0x44 | register >> 3, 0x69, 0xd8 | register & 7]);
            code.put32(parts(256.0 * passes / core.bandwidth(1)).min(i32::MAX / SHORT_COPY));
            code.put(&[0x41, 0xc1, 0xeb, 8, 0x41, 0x81, 0xc3]);
            code.put32(parts(COPY_INSTRUCTIONS * plain_cycles(core)));
            // sub fs:[library], r11d
            code.narrow_local(0x29, R11, field!(library));
            let jump = finish(code);
            code.bytes[over - 1] = (code.bytes.len() - over) as u8;
            code.trap(Reason::Routine, jump);
        }
        Some(Price::Length) => {
            // push rax; mov r11, address; call r11; pop r11
            code.put(&[0x50, 0x49, 0xbb]).put(&address.to_le_bytes());
            code.put(&[0x41, 0xff, 0xd3, 0x41, 0x5b]);
            // imul r11, rax, the price of 256 bytes; shr r11, 8; add r11d, the price of none
            code.put(&[0x4c, 0x69, 0xd8]).put32(parts(256.0 / core.bandwidth(1)));
            code.put(&[0x49, 0xc1, 0xeb, 8, 0x41, 0x81, 0xc3]);
            code.put32(parts(COPY_INSTRUCTIONS * plain_cycles(core)));
            // sub fs:[library], r11d; js over the return; ret
            let back = code.narrow_local(0x29, R11, field!(library)).put(&[0x78, 1]).here();
            code.put(&[0xc3]).trap(Reason::Library, back);
        }
        Some(Price::Routine { .. }) => {
            let jump = code.here() + 32;
            code.trap(Reason::Routine, jump).jump_far(address);
        }
    }
}

fn cycles_of(unit: Unit, core: &Core) -> f64 {
    match unit {
        Unit::Instruction => plain_cycles(core),
        Unit::Exp => core.library.exp,
        Unit::Log => core.library.log,
        Unit::Pow => core.library.pow,
        Unit::Sin => core.library.sin,
        Unit::Atan => core.library.atan,
        Unit::Malloc => core.library.malloc,
    }
}

/// Maps code for good, and gives its address. The C library may keep the address of a thunk, as
/// that of a thread's destructor, after the run. Runs with the same thunks share them.
fn place(code: Vec<u8>) -> io::Result<usize> {
    static PLACED: Mutex<Vec<(Vec<u8>, Mapping)>> = Mutex::new(Vec::new());
    let mut placed = PLACED.lock();
    if let Some((_, mapping)) = placed.iter().find(|known| known.0 == code) {
        return Ok(mapping.start);
    }
    let mapping = Mapping::new(code.len() + 1)?;
    let start = mapping.start;
    // SAFETY: the mapping is new.
    unsafe { mapping.write(start, &code) };
    placed.push((code, mapping));
    Ok(start)
}

/// The one copy of a name that lasts as long as the process, and so outlives every profile.
pub(in crate::loader) fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock();
    let at = names.binary_search(&name).unwrap_or_else(|at| {
        names.insert(at, String::from(name).leak());
        at
    });
    names[at]
}
