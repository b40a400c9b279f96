//! Intercommunicators, graphs, neighbourhood collectives, and communicators that few ranks make.

use midplane::{Any, Comm, Error, Intercomm, MaxLoc, MinLoc, Op, Result, Root, UserOp};

use crate::support::on_both_carriers as run;

/// Ranks 0 to 2 of the world, backwards, face ranks 3 to 6. Each side is led by its rank 1.
fn two_sides(world: &Comm) -> Result<Intercomm> {
    let is_low = world.rank() < 3;
    let key = if is_low { -(world.rank() as i64) } else { 0 };
    let side = world.split(Some(is_low.into()), key)?.unwrap();
    side.connect(1, world, if is_low { 4 } else { 1 }, 9)
}

fn others(world: &Comm) -> Vec<usize> {
    if world.rank() < 3 { vec![3, 4, 5, 6] } else { vec![2, 1, 0] }
}

#[test]
fn messages_on_an_intercommunicator_name_the_other_group() {
    run("bgl:7x1x1", |world| {
        let both = two_sides(world)?;
        assert!(both.is_inter() && both.peers().members().eq(others(world)));
        (0..both.peers().size()).try_for_each(|to| both.send(&[world.rank()], to, 0))?;
        for _ in others(world) {
            let (data, status) = both.recv_vec::<usize>(Any, 0)?;
            assert_eq!(data, [others(world)[status.source()]]);
        }
        let beyond = both.send(&[0], both.peers().size(), 0);
        assert!(matches!(beyond, Err(Error::InvalidRank { .. })));
        Ok(())
    })
    .unwrap();
}

#[test]
fn collectives_on_an_intercommunicator_carry_each_groups_data_to_the_other() {
    let join = UserOp::new(|a: [usize; 2], b: [usize; 2]| [a[0] * b[1] + b[0], a[1] * b[1]]);
    run("bgl:7x1x1", |world| {
        let (both, me, others) = (two_sides(world)?.dup()?, world.rank(), others(world));
        both.barrier()?;
        let mut all = vec![0; others.len()];
        both.allgather(&[me], &mut all)?;
        assert_eq!(all, others);
        both.alltoall(&others.iter().map(|to| 10 * me + to).collect::<Vec<_>>(), &mut all)?;
        assert!(all.into_iter().eq(others.iter().map(|from| 10 * from + me)));
        let mut digits = [[me, 10]];
        both.allreduce(&mut digits, &join)?;
        assert_eq!(digits[0][0], if me < 3 { 3456 } else { 210 });
        let root = match me {
            5 => Root::Here,
            3.. => Root::Beside,
            _ => Root::Across(2),
        };
        let mut data = [me];
        both.bcast(&mut data, root)?;
        assert_eq!(data, [if me < 3 { 5 } else { me }]);
        both.reduce(&mut data, Op::Sum, root)?;
        assert_eq!(data[0] == 15, me == 5);
        let refused = both.scan(&mut data, Op::Sum).unwrap_err().to_string();
        assert!(refused.contains("takes no intercommunicator"), "{refused}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn an_intercommunicator_splits_and_merges() {
    let outcome = run("bgl:7x1x1", |world| {
        let (both, me) = (two_sides(world)?, world.rank());
        let merged = both.merge(me < 3)?;
        let mut order = [0; 7];
        merged.allgather(&[me], &mut order)?;
        assert_eq!(order, [3, 4, 5, 6, 2, 1, 0]);
        let part = both.split(Some(if me == 6 { 2 } else { me as u32 % 2 }), me as i64)?;
        part.map(|part| {
            let mut theirs = vec![0; part.peers().size()];
            part.allgather(&[me], &mut theirs).map(|()| theirs)
        })
        .transpose()
    });
    let expected: [&[usize]; 6] = [&[4], &[3, 5], &[4], &[1], &[0, 2], &[1]];
    let expected: Vec<_> = expected.iter().map(|it| Some(it.to_vec())).chain([None]).collect();
    assert_eq!(outcome.unwrap().results(), expected);
}

#[test]
fn groups_that_overlap_cannot_be_connected() {
    let error = run("bgl:2x1x1", |world| world.connect(0, world, 1, 0).map(drop)).unwrap_err();
    assert!(error.to_string().contains("must not overlap"), "{error}");
}

#[test]
fn only_its_members_make_a_communicator_of_a_group_and_each_is_new() {
    let outcome = run("bgl:6x1x1", |world| {
        let group = world.group().include(&[4, 1, 3])?;
        if group.rank_of(world.rank()).is_none() {
            return Ok(None);
        }
        let first = world.create_group(&group, 5)?.unwrap();
        let second = world.create_group(&group, 5)?.unwrap();
        let (next, before) = ((first.rank() + 1) % 3, (first.rank() + 2) % 3);
        first.send(&[100], next, 0)?;
        second.send(&[world.rank()], next, 0)?;
        let heard = second.recv_vec::<usize>(before, 0)?.0[0];
        assert_eq!(first.recv_vec::<i32>(before, 0)?.0, [100]);
        Ok(Some(heard))
    });
    assert_eq!(outcome.unwrap().results(), [None, Some(4), None, Some(1), Some(3), None]);
}

#[test]
fn what_is_sent_down_an_axis_arrives_from_above_even_between_two_ranks() {
    let outcome = run("bgl:4x1x1", |world| {
        let grid = world.cart(&[2, 2, 1], &[true, false, true], false)?.unwrap();
        let mut heard = [99; 6];
        grid.neighbour_alltoall(&[0, 1, 2, 3, 4, 5].map(|to| 10 * grid.rank() + to), &mut heard)?;
        Ok(heard)
    });
    let results = outcome.unwrap().results().to_vec();
    assert_eq!([results[0], results[3]], [[11, 10, 99, 22, 5, 4], [21, 20, 13, 99, 35, 34]]);
}

#[test]
fn neighbours_swap_blocks_of_different_lengths_while_another_call_is_under_way() {
    // Rank r has r + 1 elements for each neighbour on a line, and the blocks beyond its ends stay.
    let outcome = run("bgl:3x1x1", |world| {
        let (line, rank) = (world.cart(&[3], &[false], false)?.unwrap(), world.rank());
        let (counts, own) = ([rank, rank + 2], vec![rank; rank + 1]);
        let both = [vec![10 * rank; rank + 1], vec![10 * rank + 1; rank + 1]].concat();
        let [mut gathered, mut swapped] = [(); 2].map(|()| vec![99; 2 * rank + 2]);
        world.scope(|scope| {
            line.ineighbour_alltoallv(scope, &both, &[rank + 1; 2], &mut swapped, &counts)?;
            line.neighbour_allgatherv(&own, &mut gathered, &counts)
        })?;
        let refused = line.neighbour_allgatherv(&own, &mut gathered, &[1; 3]).unwrap_err();
        assert!(refused.to_string().contains("one for each of 2 ranks"), "{refused}");
        Ok([gathered, swapped])
    });
    let results = outcome.unwrap().results().to_vec();
    assert_eq!(results[1], [[0, 2, 2, 2], [1, 20, 20, 20]]);
    assert_eq!(results[2], [[1, 1, 99, 99, 99, 99], [11, 11, 99, 99, 99, 99]]);
}

#[test]
fn a_graph_may_have_several_edges_between_two_ranks() {
    let outcome = run("bgl:3x1x1", |world| {
        let (sources, destinations): (&[usize], &[usize]) =
            [(&[][..], &[2, 1, 2][..]), (&[0], &[2]), (&[0, 1, 0], &[])][world.rank()];
        let graph = world.graph(sources, destinations)?;
        assert!(graph.sources().eq(sources.iter().copied()));
        let send: Vec<usize> = (0..destinations.len()).map(|to| 10 * world.rank() + to).collect();
        let mut heard = vec![0; sources.len()];
        graph.neighbour_alltoall(&send, &mut heard).map(|()| heard)
    });
    assert_eq!(outcome.unwrap().results(), [vec![], vec![1], vec![0, 10, 2]]);
}

#[test]
fn of_equal_extremes_the_least_location_wins() {
    let outcome = run("bgl:5x1x1", |world| {
        let pair = [[3, -1, 7, -1, 7][world.rank()], 10 - world.rank() as i32];
        let (mut least, mut greatest) = ([pair], [pair]);
        world.allreduce(&mut least, MinLoc)?;
        world.allreduce(&mut greatest, MaxLoc)?;
        Ok([least[0], greatest[0]])
    });
    assert_eq!(outcome.unwrap().results(), [[[-1, 7], [7, 6]]; 5]);
}
