#![cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code, reason = "using the blocks of a heap")]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::{slice, thread};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::allocator::NotABlock;
use super::capacity::fullest;
use super::region::{NEAR_BYTES, stride_shift};
use super::{Heap, Heaps, replacement};

const MIB: usize = 1 << 20;

fn heap() -> Heap {
    Heaps::new(2, false, None).unwrap().of(1)
}

fn malloc(heap: &Heap, size: usize) -> usize {
    heap.allocator().allocate(size, 16, false).unwrap()
}

fn free(heap: &Heap, block: usize) -> Result<(), NotABlock> {
    // SAFETY: the tests use no block after they have freed it.
    unsafe { heap.allocator().free(block) }
}

fn resize(heap: &Heap, block: usize, size: usize) -> usize {
    // SAFETY: the tests go on with the new address.
    unsafe { heap.allocator().resize(block, size) }.unwrap().unwrap()
}

fn bytes<'a>(block: usize, size: usize) -> &'a mut [u8] {
    // SAFETY: the tests ask only for their own blocks, one at a time.
    unsafe { slice::from_raw_parts_mut(pointer(block), size) }
}

fn is_filled(block: usize, size: usize, byte: u8) -> bool {
    *bytes(block, size) == *vec![byte; size]
}

/// How many pages of a range take memory. Those that are not mapped take none.
fn resident_pages(start: usize, size: usize) -> usize {
    let is_resident = |page: &usize| {
        let mut flags = 0;
        // SAFETY: one page needs one byte of flags.
        unsafe { libc::mincore(pointer(page * 4096), 4096, &raw mut flags) == 0 && flags & 1 == 1 }
    };
    (start / 4096..(start + size) / 4096).filter(is_resident).count()
}

#[derive(Clone, Debug)]
enum Step {
    Allocate { size: usize, alignment: usize, is_zeroed: bool },
    Resize { which: usize, size: usize },
    Free { which: usize },
}

/// Alignments are below 2 to that power.
fn steps(alignments: u32) -> impl Strategy<Value = Vec<Step>> {
    let size = || prop_oneof![6 => 1..300usize, 3 => 1..20_000usize, 1 => 1..3 * MIB];
    let alignment = prop_oneof![4 => Just(4u32), 1 => 0..alignments];
    let step = prop_oneof![
        3 => (size(), alignment, any::<bool>()).prop_map(|(size, shift, is_zeroed)| {
            Step::Allocate { size, alignment: 1 << shift, is_zeroed }
        }),
        2 => (0..1000usize, size()).prop_map(|(which, size)| Step::Resize { which, size }),
        3 => (0..1000usize).prop_map(|which| Step::Free { which }),
    ];
    prop::collection::vec(step, 1..200)
}

/// Takes the steps beside a model, which is each block's size and the byte that fills it. Gives all
/// that a meter could see.
fn follow(heap: &Heap, steps: &[Step]) -> Vec<[usize; 4]> {
    let mut model = BTreeMap::<usize, (usize, u8)>::new();
    let (mut seen, mut peak) = (Vec::new(), 0);
    for (step, byte) in steps.iter().zip(1u8..=255) {
        let mut take = |which: usize| {
            let block = *model.keys().nth(which.checked_rem(model.len())?)?;
            let (size, byte) = model.remove(&block)?;
            assert!(is_filled(block, size, byte));
            Some((block, size, byte))
        };
        let (block, size) = match *step {
            Step::Allocate { size, alignment, is_zeroed } => {
                let block = heap.allocator().allocate(size, alignment, is_zeroed).unwrap();
                assert!(block.is_multiple_of(alignment.max(16)));
                assert!(!is_zeroed || is_filled(block, size, 0));
                (block, size)
            }
            Step::Resize { which, size } => {
                let Some((old, old_size, byte)) = take(which) else { continue };
                let block = resize(heap, old, size);
                assert!(is_filled(block, size.min(old_size), byte));
                (block, size)
            }
            Step::Free { which } => {
                let Some((block, ..)) = take(which) else { continue };
                assert_eq!((free(heap, block), free(heap, block)), (Ok(()), Err(NotABlock)));
                continue;
            }
        };
        let usable = heap.allocator().usable_size(block).unwrap();
        assert!((size..size + 64).contains(&usable));
        bytes(block, usable).fill(byte);
        assert_eq!(model.insert(block, (usable, byte)), None);
        let (mut end, mut reach, addresses) = (0, 0, heap.addresses());
        for (&block, &(size, _)) in &model {
            assert!(block >= end, "two blocks overlap");
            assert!(addresses.offset(block + size - 1) - addresses.offset(block) == size - 1);
            (end, reach) = (block + size, reach.max(addresses.offset(block) + size));
        }
        let live = model.values().map(|(size, _)| size + 8).sum::<usize>();
        peak = live.max(peak);
        assert_eq!((heap.live(), heap.peak()), (live, peak));
        assert!(reach <= heap.extent());
        seen.push([addresses.offset(block), heap.extent(), heap.take_fresh(), heap.take_zeroed()]);
    }
    assert!(model.iter().all(|(&block, &(size, byte))| is_filled(block, size, byte)));
    seen
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

    /// The second heap is in a region that is mapped all at once.
    #[test]
    fn blocks_keep_their_contents_and_lie_at_the_same_offsets_in_any_heap(steps in steps(18)) {
        let (one, other) = (heap(), Heaps::new(300, true, None).unwrap().of(299));
        prop_assert_eq!(follow(&one, &steps), follow(&other, &steps));
    }

    #[test]
    fn so_do_those_in_near_bytes_until_the_heap_outgrows_them(steps in steps(13)) {
        let (one, other) = (heap(), Heaps::new(5000, false, None).unwrap().of(4999));
        let (plain, near) = (follow(&one, &steps), follow(&other, &steps));
        let fit = plain.iter().take_while(|[_, extent, ..]| *extent < NEAR_BYTES - 4 * MIB).count();
        prop_assert_eq!(&plain[..fit], &near[..fit]);
    }

    #[test]
    fn a_heap_goes_on_beyond_its_near_bytes(spare in 0..2 * MIB, steps in steps(18)) {
        let heap = Heaps::new(300, false, None).unwrap().of(299);
        let fill = Step::Allocate { size: NEAR_BYTES - MIB - spare / 2, alignment: 16, is_zeroed: false };
        let beyond = Step::Allocate { size: 2 * MIB, alignment: 16, is_zeroed: true };
        let (first, rest) = steps.split_at(steps.len().min(spare % 8));
        let seen = follow(&heap, &[&[fill], first, &[beyond], &rest[..rest.len().min(20)]].concat());
        prop_assert!(seen.iter().any(|[offset, ..]| *offset < NEAR_BYTES));
    }
}

#[test]
fn runs_at_the_same_time_differ_only_in_the_high_bits_of_their_addresses() {
    let runs = [(); 3].map(|()| Heaps::new(12, false, None).unwrap());
    let bases = runs.each_ref().map(|run| run.of(11).base());
    assert!(bases[0] != bases[1] && bases[1] != bases[2] && bases[0] != bases[2]);
    assert!(bases.iter().all(|base| base % (1 << 40) == 11 << stride_shift(12)));
    for ranks in [1, 2, 3, 4096, 65_536, 131_072, 1 << 20] {
        assert!(ranks << stride_shift(ranks) <= 32 << 40);
    }
}

#[test]
fn a_rank_that_allocates_little_takes_one_page_and_65536_ranks_can() {
    let heaps = Heaps::new(65_536, false, None).unwrap();
    let heap = heaps.of(65_535);
    assert_eq!(resident_pages(heap.base(), MIB), 0);
    assert_eq!(malloc(&heap, 100), heap.base() + 16);
    assert_eq!(resident_pages(heap.base(), MIB), 1);
    let holds = |line: &str| {
        let ends = line.split(['-', ' ']).take(2).map(|it| usize::from_str_radix(it, 16).unwrap());
        let ends: Vec<_> = ends.collect();
        ends[0] <= heaps.of(0).base() && heap.base() < ends[1]
    };
    assert!(std::fs::read_to_string("/proc/self/maps").unwrap().lines().any(holds));
}

#[test]
fn large_blocks_take_memory_only_while_they_are_in_use() {
    let heap = heap();
    let zeros = heap.allocator().allocate(40 * MIB, 16, true).unwrap();
    let (last, size) = (malloc(&heap, 40 * MIB), 40 * MIB);
    // A host that always uses huge pages gives one for each header.
    let few = 3 * 512;
    assert!(resident_pages(zeros, size) < few);
    for block in [zeros, last] {
        bytes(block, size).fill(1);
        assert!(resident_pages(block, size) >= size / 4096);
        free(&heap, block).unwrap();
        assert!(resident_pages(block, size) < few);
    }
    assert!(heap.extent() <= 4096);
}

/// The oracle is mallopt(3), on `M_MMAP_THRESHOLD`.
#[test]
fn memory_is_fresh_when_glibc_would_get_it_from_the_kernel() {
    let heap = heap();
    let cycle = |size: usize| {
        let block = heap.allocator().allocate(size, 16, true).unwrap();
        free(&heap, block).unwrap();
        [heap.take_fresh(), heap.take_zeroed()].map(|bytes| (bytes + size / 2) / size)
    };
    let (fresh, cleared) = ([1, 0], [0, 1]);
    assert_eq!([1000; 3].map(cycle), [fresh, cleared, cleared]);
    // The first is a mapping and raises the threshold, and the second makes the heap grow.
    assert_eq!([4 * MIB; 4].map(cycle), [fresh, fresh, cleared, cleared]);
    assert_eq!([33 * MIB; 3].map(cycle), [fresh; 3]);
}

#[test]
fn an_array_that_grows_in_small_steps_is_seldom_moved() {
    let heap = heap();
    let (mut block, mut moves) = (malloc(&heap, 16), 0);
    malloc(&heap, 16);
    for size in (1..=4096).map(|pages| pages * 4096) {
        let old = block;
        block = resize(&heap, old, size);
        moves += usize::from(old != block);
    }
    assert_eq!((moves, heap.take_zeroed(), heap.take_fresh() / MIB), (1, 24, 16));
}

#[test]
fn an_address_that_is_no_block_is_refused() {
    let heap = heap();
    let block = heap.allocator().allocate(1000, 16, true).unwrap();
    for wild in [heap.base(), block + 1, block + 64, block + 100 * MIB] {
        assert_eq!(free(&heap, wild), Err(NotABlock));
    }
    assert_eq!(free(&heap, block), Ok(()));
}

#[test]
fn threads_share_a_heap() {
    let heap = heap();
    thread::scope(|scope| {
        for byte in 1..=4u8 {
            let heap = &heap;
            scope.spawn(move || {
                for size in (1..20_000).map(|turn| turn % 500) {
                    let block = malloc(heap, size);
                    bytes(block, size).fill(byte);
                    assert!(is_filled(block, size, byte));
                    free(heap, block).unwrap();
                }
            });
        }
    });
    assert_eq!(heap.live(), 0);
}

#[test]
fn the_c_library_serves_a_thread_without_a_heap_and_a_heap_that_is_full() {
    let function = |name| pointer::<c_void>(replacement(name).unwrap());
    // SAFETY: these are the stand-ins' types.
    let (malloc, free) = unsafe {
        (
            std::mem::transmute::<*mut c_void, extern "C" fn(usize) -> usize>(function("malloc")),
            std::mem::transmute::<*mut c_void, extern "C" fn(usize)>(function("free")),
        )
    };
    let heap = Heaps::new(65_536, false, None).unwrap().of(0);
    let is_own = |block: usize| heap.addresses().contains(block);
    let before = malloc(10);
    heap.make_current();
    let blocks = [before, malloc(300 * MIB), malloc(300 * MIB)];
    assert_eq!((blocks.map(is_own), blocks.contains(&0)), ([false, true, false], false));
    assert_eq!((malloc(usize::MAX / 2), heap.peak() / MIB), (0, 600));
    Heap::clear_current();
    blocks.into_iter().for_each(|block| free(block));
    assert_eq!(heap.live(), 0);
}

#[test]
fn the_warning_names_the_largest_rank_of_the_fullest_node() {
    let peaks = [300, 10, 200, 250].map(|mib| mib << 20);
    assert_eq!(fullest(&peaks, &[0, 0, 1, 1], 450 << 20), None);
    let (rank, text) = fullest(&peaks, &[0, 0, 1, 1], 400 << 20).unwrap();
    assert_eq!(rank, 3);
    assert!(
        ["250 MiB at", "2 ranks add up to 450 MiB", "has 400 MiB"]
            .iter()
            .all(|it| text.contains(it))
    );
    assert_eq!(fullest(&peaks, &[0, 1, 2, 3], 256 << 20).unwrap().0, 0);
}
