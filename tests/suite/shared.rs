//! Shared memory with multiple writers.

use midplane::{Carrier, Comm, Duration, Error, Machine, Options, Result, Run, Shared, Sharing};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{Dice, everywhere, failure};

const MACHINES: [&str; 3] = ["bgl:2x2x1", "rhinet1:4", "rhinet2:4"];
const PAGE: usize = 4096;

fn run<T: Send>(machine: &str, program: impl Fn(&Comm) -> Result<T> + Sync) -> Run<T> {
    let options = Options::new().carrier(Carrier::Fibers);
    machine.parse::<Machine>().unwrap().run_with(&options, program).unwrap()
}

/// In each round the region is cut into random runs, and each gets one writer or none. Every rank
/// draws the same plan, and keeps a plain array of what all have written.
fn scribble(world: &Comm, seed: u64, length: usize, page: usize) -> Result<()> {
    let mut region = Shared::<u8>::with(world, length, Sharing::new().page(page))?;
    let (mut dice, mut model) = (Dice(seed), vec![0u8; length]);
    for round in 0..6 {
        let (longest, idle) = ([1, 3, 40, 3000][dice.below(4)], [1, 100][dice.below(2)]);
        let mut start = 0;
        while start < length {
            let run = start..length.min(start + 1 + dice.below(longest));
            let writer = dice.below(world.size() + idle);
            if writer < world.size() {
                model[run.clone()].iter_mut().for_each(|byte| *byte = dice.below(4) as u8);
            }
            let extra = dice.below(300);
            match extra {
                _ if writer != world.rank() => {}
                0 => region.write(&model[run.clone()], start).and_then(|()| region.release())?,
                1 => region.write(&model[run.clone()], start).and_then(|()| region.acquire())?,
                _ => region.write(&model[run.clone()], start)?,
            }
            start = run.end;
        }
        region.barrier()?;
        // Ranks that skip a look keep old copies for the next round.
        if (round + world.rank()) % 3 != 1 || round == 5 {
            let mut seen = vec![9; length];
            region.read(&mut seen, 0)?;
            assert_eq!(seen, model, "round {round}");
        }
        region.barrier()?;
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn random_disjoint_writes_merge_to_what_one_array_would_hold(
        machine in prop::sample::select(&[
            "bgl:3x2x2", "rhinet2:1", "rhinet1:5", "rhinet2:17,topology=irregular", "rhinet2:9,interface.sdram=1K",
        ][..]),
        seed: u64,
        length in 0..12_000usize,
        page in prop::sample::select(&[64, 192, 4096, 32_768][..]),
    ) {
        run(machine, |world| scribble(world, seed, length, page));
    }
}

#[test]
fn a_region_behaves_alike_on_every_carrier() {
    for machine in MACHINES {
        everywhere(machine, |world| scribble(world, 3, 9000, 1024));
    }
}

#[test]
fn a_full_sdram_loses_nothing_and_costs_time() {
    let [roomy, full] = ["rhinet2:4", "rhinet2:4,interface.sdram=8K"]
        .map(|machine| run(machine, |world| scribble(world, 1, 10 * PAGE, PAGE)));
    assert_eq!(roomy.counters().get("twins_spilled"), 0);
    let spilled = full.counters().get("twins_spilled");
    assert!(0 < spilled && spilled < full.counters().get("pages_compared"));
    assert!(full.elapsed() > roomy.elapsed());
}

#[test]
fn a_lock_carries_writes_from_one_holder_to_the_next() {
    for machine in MACHINES {
        let run = everywhere(machine, |world| {
            let mut counts = Shared::<u64>::new(world, 2)?;
            for turn in 0..20 {
                let index = (turn + world.rank()) % 2;
                counts.lock(index + 6)?;
                let count = counts.get(index)?;
                counts.set(index, count + 1)?;
                counts.unlock(index + 6)?;
            }
            assert!(matches!(counts.unlock(6), Err(Error::Epoch { .. })));
            counts.barrier()?;
            Ok([counts.get(0)?, counts.get(1)?])
        });
        assert_eq!(run.results(), [[40, 40]; 4]);
    }
}

#[test]
fn a_write_is_seen_only_after_a_release_and_an_acquire() {
    let run = everywhere("rhinet2:2", |world| {
        let (mut region, mut seen) = (Shared::<u32>::new(world, 1)?, Vec::new());
        seen.push(region.get(0)?);
        for step in 0..3 {
            match (world.rank(), step) {
                (1, 0) => region.set(0, 5)?,
                (1, 1) => region.release()?,
                (0, 0 | 2) => region.acquire()?,
                _ => {}
            }
            world.barrier()?;
            seen.push(region.get(0)?);
            world.barrier()?;
        }
        // It has synchronised, so this is no race.
        if world.rank() == 0 {
            region.set(0, 6).and_then(|()| region.release())?
        }
        Ok(seen)
    });
    assert_eq!(run.results(), [[0, 0, 0, 5], [0, 5, 5, 5]]);
}

#[test]
fn two_writers_of_one_byte_are_a_race_however_far_apart_in_time() {
    for (machine, delay) in MACHINES.into_iter().zip([0, 5, 0]) {
        let error = failure(machine, |world| {
            let mut region = Shared::<u16>::new(world, 5000)?;
            region.barrier()?;
            world.charge(Duration::from_millis(delay * world.rank() as u64));
            match world.rank() {
                1 => region.write(&[0x0101; 10], 2990)?,
                3 => region.write(&[0x0202; 10], 2999)?,
                _ => region.set(2980 + world.rank(), 7)?,
            }
            region.barrier()
        });
        assert!(
            matches!(error.cause(), Error::Race { ranks: [1, 3], offset: 5998, .. }),
            "{error}"
        );
        assert!(error.to_string().contains("ranks 1 and 3 both wrote to byte 5998"), "{error}");
    }
}

#[test]
fn a_whole_page_can_have_one_writer_at_a_time() {
    let error = failure("rhinet2:2", |world| {
        let mut region = Shared::<u8>::with(world, 2 * PAGE, Sharing::new().whole_pages(true))?;
        for turn in 0..2 {
            region.set((world.rank() + turn) % 2 * PAGE + turn, 1)?;
            region.barrier()?;
        }
        assert_eq!([0, 1, PAGE, PAGE + 1].map(|index| region.get(index)), [const { Ok(1) }; 4]);
        region.set(PAGE + 10 + world.rank(), 1)?;
        region.barrier()
    });
    assert!(
        matches!(error.cause(), Error::Race { offset: PAGE, whole_pages: true, .. }),
        "{error}"
    );
}

#[test]
fn a_change_of_one_per_cent_puts_under_five_per_cent_of_whole_pages_on_the_wire() {
    // All bytes on the wire, headers and barriers too, less those of the first fetches.
    let [diffs, whole] = [false, true].map(|whole_pages| {
        let [once, often] = [1, 5].map(|rounds| {
            let run = run("rhinet2:4", |world| {
                let mut region =
                    Shared::with(world, 256 * PAGE, Sharing::new().whole_pages(whole_pages))?;
                let pages = (0..64).map(|page| (world.rank() + 1) % 4 * 64 + page);
                (1..=rounds).try_for_each(|round: u8| {
                    pages
                        .clone()
                        .try_for_each(|page| region.write(&[round; 41], page * PAGE + page))?;
                    region.barrier()
                })
            });
            run.counters().get("wire_bytes")
        });
        often - once
    });
    println!("{diffs} B with diffs, {whole} B with whole pages");
    assert!(whole > 4 * 256 * PAGE as u64 && diffs * 20 < whole, "{diffs} of {whole}");
}

#[test]
fn bad_regions_and_bad_places_are_refused() {
    everywhere("rhinet2:2", |world| {
        for page in [0, 100, 65_536] {
            let outcome = Shared::<u8>::with(world, 10, Sharing::new().page(page));
            assert!(matches!(outcome, Err(Error::InvalidArgument { .. })));
        }
        assert!(matches!(Shared::<u64>::new(world, usize::MAX), Err(Error::InvalidCount { .. })));
        assert!(matches!(
            Shared::<u8>::new(world, world.rank()),
            Err(Error::CollectiveMismatch(_))
        ));
        let mut region = Shared::<f64>::new(world, 1000)?;
        assert_eq!([region.home(511)?, region.home(512)?], [0, 1]);
        for outcome in [
            region.set(1000, 1.0),
            region.write(&[1.0; 2], 999),
            region.read(&mut [0.0], usize::MAX),
        ] {
            assert!(matches!(outcome, Err(Error::InvalidCount { .. })));
        }
        region.get(999)
    });
}
