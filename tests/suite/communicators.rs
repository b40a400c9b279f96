//! Groups, new communicators and grids.

use midplane::{
    Algorithm, Any, Carrier, Comm, Error, Group, Machine, Op, Options, Result, Run, dims_create,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::with_rhinets;

use crate::support::on_both_carriers as run;

/// [`run`], and on both RHiNETs too, where it must succeed or fail alike.
fn run_on_all<T: Send + PartialEq + std::fmt::Debug>(
    machine: &str,
    program: impl Fn(&Comm) -> Result<T> + Sync,
) -> Result<Run<T>> {
    let [first, others @ ..] = with_rhinets(machine).map(|machine| run(&machine, &program));
    others.iter().for_each(|other| assert_eq!(other.is_ok(), first.is_ok()));
    first
}

fn members(group: &Group) -> Vec<usize> {
    group.members().collect()
}

/// The world ranks of a communicator's members, as they themselves report.
fn roll_call(world: &Comm, comm: &Comm) -> Result<Vec<usize>> {
    let mut all = vec![0; comm.size()];
    comm.allgather(&[world.rank()], &mut all)?;
    assert_eq!(all, members(&comm.group()));
    Ok(all)
}

fn some_ranks() -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence((0..12).collect::<Vec<_>>(), 0..=12).prop_shuffle()
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_split_of_a_split_orders_each_colour_by_key_and_then_by_rank(
        wishes in prop::collection::vec([(prop::option::weighted(0.9, 0..2u32), -2..2i64), (prop::option::weighted(0.9, 0..2u32), -2..2i64)], 1..24),
    ) {
        run_on_all(&format!("bgl:{}x1x1", wishes.len()), |world| {
            let (mut comm, mut expected) = (world.dup()?, (0..world.size()).collect::<Vec<_>>());
            for (level, (colour, key)) in wishes[world.rank()].into_iter().enumerate() {
                let part = comm.split(colour, key)?;
                assert_eq!(part.is_some(), colour.is_some());
                let Some(part) = part else { break };
                expected.retain(|&rank| wishes[rank][level].0 == colour);
                expected.sort_by_key(|&rank| wishes[rank][level].1);
                assert_eq!(roll_call(world, &part)?, expected);
                comm = part;
            }
            Ok(())
        }).unwrap();
    }

    #[test]
    fn groups_behave_as_ordered_sets(a in some_ranks(), b in some_ranks(), start in 0..4usize, step in 1..4usize) {
        run_on_all("bgl:3x2x2", |world| {
            let all = world.group();
            let (first, second) = (all.include(&a)?, all.include(&b)?);
            let only = |these: &[usize], those: &[usize], shared| -> Vec<usize> {
                these.iter().copied().filter(|rank| those.contains(rank) == shared).collect()
            };
            assert_eq!(members(&first.intersection(&second)), only(&a, &b, true));
            assert_eq!(members(&first.difference(&second)), only(&a, &b, false));
            assert_eq!(members(&first.union(&second)), [a.clone(), only(&b, &a, false)].concat());
            assert_eq!(all.exclude(&a)?, all.difference(&first));
            assert!(first.union(&second).is_similar(&second.union(&first)));
            assert_eq!(first.is_similar(&all), a.len() == 12);
            let positions: Vec<_> = a.iter().map(|rank| b.iter().position(|other| other == rank)).collect();
            assert_eq!(first.translate(&(0..a.len()).collect::<Vec<_>>(), &second)?, positions);
            let backwards = world.split(Some(0), -(world.rank() as i64))?.unwrap().group();
            for group in [&all, &first, &backwards] {
                let expected: Vec<_> = group.members().skip(start).step_by(step).collect();
                let spaced = group.range(start..group.size(), step)?;
                assert_eq!(members(&spaced), expected);
                assert_eq!(spaced.rank_of(world.rank()), expected.iter().position(|&rank| rank == world.rank()));
            }
            let created = world.create(&first)?.map(|comm| roll_call(world, &comm)).transpose()?;
            assert_eq!(created.as_ref(), a.contains(&world.rank()).then_some(&a));
            Ok(())
        }).unwrap();
    }
}

#[test]
fn messages_stay_on_their_own_communicator() {
    run_on_all("bgl:2x1x1", |world| {
        let (twin, other) = (world.dup()?, world.dup()?);
        let comms = [world, &twin, &other, &twin.dup()?, &world.split(Some(0), 0)?.unwrap()];
        if world.rank() == 0 {
            return (0..5).try_for_each(|index| comms[index].send(&[index], 1, 0));
        }
        for index in (0..5).rev() {
            assert_eq!(comms[index].recv_vec::<usize>(Any, Any)?.0, [index]);
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn communicators_that_are_dropped_give_their_hardware_back() {
    run("bgl:4x2x2", |world| {
        for _ in 0..40 {
            let half = world.split(Some(world.rank() as u32 % 2), 0)?.unwrap();
            half.bcast(&mut [0u8], 0)?;
            assert_eq!(half.last_algorithm(), Some(Algorithm::Tree));
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn communicators_beyond_the_classes_of_the_tree_work_in_software() {
    run("bgl:4x2x2", |world| {
        let kept = (0..20).map(|_| Ok(world.split(Some(world.rank() as u32 % 2), 0)?.unwrap()));
        let last = &kept.collect::<Result<Vec<_>>>()?[19];
        let mut count = [1];
        last.allreduce(&mut count, Op::Sum)?;
        assert_eq!((count, last.last_algorithm()), ([8], Some(Algorithm::RecursiveDoubling)));
        let shuffled = last.split(Some(0), last.rank() as i64 * 3 % 8)?.unwrap();
        assert_eq!(roll_call(world, &shuffled)?[1], 6 + world.rank() % 2);
        Ok(())
    })
    .unwrap();
}

#[test]
fn bad_ranks_and_groups_are_typed_errors() {
    run_on_all("bgl:4x1x1", |world| {
        let all = world.group();
        assert!(matches!(all.include(&[4]), Err(Error::InvalidRank { rank: 4, .. })));
        assert!(matches!(all.range(2..9, 3), Err(Error::InvalidRank { rank: 8, .. })));
        assert!(matches!(all.translate(&[7], &all), Err(Error::InvalidRank { .. })));
        for outcome in [all.exclude(&[1, 1]), all.range(0..2, 0), Group::empty().include(&[0])] {
            assert!(matches!(outcome, Err(Error::InvalidArgument { .. })));
        }
        Ok(())
    })
    .unwrap();
    let too_wide = run_on_all("bgl:4x1x1", |world| {
        let half = world.split(Some(world.rank() as u32 / 2), 0)?.unwrap();
        half.create(&world.group()).map(drop)
    });
    assert!(matches!(too_wide.map(drop).unwrap_err().cause(), Error::InvalidArgument { .. }));
}

#[test]
fn a_grid_numbers_its_ranks_with_the_first_axis_fastest() {
    run_on_all("bgl:5x5x1", |world| {
        let Some(grid) = world.cart(&[4, 3, 2], &[true, false, true], false)? else {
            assert_eq!(world.rank(), 24);
            return Ok(());
        };
        let rank = world.rank();
        let [x, y, z] = [rank % 4, rank / 4 % 3, rank / 12];
        assert_eq!((grid.rank(), grid.coords()), (rank, &[x, y, z][..]));
        assert_eq!(grid.coords_of(23)?, [3, 2, 1]);
        assert_eq!(grid.rank_at(&[x as isize - 8, y as isize, z as isize + 2]), Some(rank));
        assert_eq!((grid.rank_at(&[0, 3, 0]), grid.rank_at(&[0, 0])), (None, None));
        assert_eq!(grid.shift(0, 1)?, (Some(rank - x + (x + 3) % 4), Some(rank - x + (x + 1) % 4)));
        assert_eq!(grid.shift(1, -1)?, ((y < 2).then(|| rank + 4), (y > 0).then(|| rank - 4)));
        assert_eq!(grid.shift(2, isize::MIN)?, (Some(rank), Some(rank)));

        let plane = grid.sub(&[true, false, true])?;
        assert_eq!((plane.dims(), plane.coords()), (&[4, 2][..], &[x, z][..]));
        assert_eq!(roll_call(world, &plane)?, [0, 1, 2, 3, 12, 13, 14, 15].map(|r| r + 4 * y));
        assert_eq!(grid.sub(&[false, true, false])?.periodic(), [false]);
        assert_eq!(grid.sub(&[false; 3])?.size(), 1);
        Ok(())
    })
    .unwrap();
}

/// The most hops between neighbours of a periodic grid, where ranks are mapped in ZYX order.
fn widest_step(shape: [usize; 3], dims: &[usize], reorder: bool) -> usize {
    let [x, y, z] = shape;
    let options = Options::new().carrier(Carrier::Fibers).map("ZYX".parse().unwrap());
    let machine: Machine = format!("bgl:{x}x{y}x{z}").parse().unwrap();
    let place = |rank: usize| [rank / (y * z), rank / z % y, rank % z];
    let run = machine.run_with(&options, |world| {
        let grid = world.cart(dims, &vec![true; dims.len()], reorder)?.unwrap();
        (0..dims.len()).try_fold(0, |widest: usize, axis| {
            let (source, target) = grid.shift(axis, 1)?;
            let mut theirs = [0];
            grid.sendrecv(&[world.rank()], target.unwrap(), 0, &mut theirs, source.unwrap(), 0)?;
            let gap = |axis: usize| place(world.rank())[axis].abs_diff(place(theirs[0])[axis]);
            Ok(widest.max((0..3).map(|axis| gap(axis).min(shape[axis] - gap(axis))).sum()))
        })
    });
    run.unwrap().into_results().into_iter().max().unwrap()
}

#[test]
fn a_reordered_grid_sits_on_the_torus() {
    for dims in [&[6, 5, 3][..], &[5, 3, 6], &[15, 6], &[90]] {
        assert_eq!(widest_step([6, 5, 3], dims, true), 1, "{dims:?}");
        assert!(widest_step([6, 5, 3], dims, false) > 1, "{dims:?}");
    }
}

#[test]
fn a_grid_can_be_reordered_on_any_subset() {
    run_on_all("bgl:4x3x3", |world| {
        let part = world.split(Some((world.rank() % 5 % 2) as u32), 0)?.unwrap();
        let grid = part.cart(&[4, 3], &[true, false], true)?;
        let mut seated = [usize::from(grid.is_some())];
        part.allreduce(&mut seated, Op::Sum)?;
        assert_eq!(seated, [12]);
        if let Some(grid) = grid {
            roll_call(world, &grid)?;
            assert!(grid.group().difference(&part.group()).is_empty());
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn bad_grids_are_typed_errors() {
    run_on_all("bgl:2x2x1", |world| {
        let grid = world.cart(&[2, 2], &[true; 2], true)?.unwrap();
        for outcome in [
            world.cart(&[2, 3], &[true; 2], true).map(drop),
            world.cart(&[usize::MAX, 2], &[true; 2], true).map(drop),
            world.cart(&[0, 2], &[true; 2], true).map(drop),
            world.cart(&[2, 2], &[true], true).map(drop),
            grid.shift(2, 1).map(drop),
            grid.sub(&[true]).map(drop),
            dims_create(12, &mut [5, 0]),
            dims_create(12, &mut [2, 3]),
            dims_create(0, &mut [0]),
        ] {
            assert!(matches!(outcome, Err(Error::InvalidArgument { .. })), "{outcome:?}");
        }
        assert!(matches!(grid.coords_of(4), Err(Error::InvalidRank { .. })));
        Ok(())
    })
    .unwrap();
    let outcome =
        run_on_all("bgl:2x2x1", |world| world.cart(&[4], &[world.rank() == 2], false).map(drop));
    assert!(matches!(outcome.map(drop).unwrap_err().cause(), Error::CollectiveMismatch(_)));
}

#[test]
fn chosen_dimensions_are_the_most_even_that_a_search_finds() {
    for ranks in 1..400usize {
        let mut dims = [0; 3];
        dims_create(ranks, &mut dims).unwrap();
        let pairs = (1..=ranks).flat_map(|a| (1..=ranks / a).map(move |b| (a, b)));
        let sums =
            pairs.filter(|(a, b)| ranks % (a * b) == 0).map(|(a, b)| a + b + ranks / (a * b));
        assert_eq!((dims.iter().product(), Some(dims.iter().sum())), (ranks, sums.min()));
        assert!(dims.is_sorted_by(|a, b| a >= b));
    }
}

#[test]
fn thousands_of_ranks_split_and_form_grids() {
    run("bgl:16x16x16", |world| {
        // Multiplying by an odd number shuffles the ranks.
        let shuffled = world.rank() * 1237 % 4096;
        let part = world.split(Some(shuffled as u32 % 4), shuffled as i64)?.unwrap();
        assert_eq!((part.rank(), part.size()), (shuffled / 4, 1024));
        let mut sum = [shuffled];
        part.dup()?.allreduce(&mut sum, Op::Sum)?;
        assert_eq!(sum, [4 * (1023 * 512) + 1024 * (shuffled % 4)]);

        let grid = world.cart(&[256, 16], &[true, true], true)?.unwrap();
        let mut sum = [grid.rank()];
        grid.sub(&[false, true])?.allreduce(&mut sum, Op::Sum)?;
        assert_eq!(sum, [16 * grid.coords()[0] + 256 * 120]);
        Ok(())
    })
    .unwrap();
}
