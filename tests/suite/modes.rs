//! Virtual node mode against coprocessor mode.

use midplane::{Algorithm, Collective, Comm, Duration, Machine, Op, Options, Result, Work};

use crate::support::{Dice, everywhere, try_everywhere};

/// The microseconds that a program takes on `bgl:4x1x1` in each mode. Under `XYZT`, ranks `r` and
/// `r + 4` share a node.
fn both(program: impl Fn(&Comm) -> Result<()> + Sync) -> [f64; 2] {
    ["co", "vn"].map(|mode| {
        everywhere(&format!("bgl:4x1x1,mode={mode}"), &program).elapsed().as_micros_f64()
    })
}

#[track_caller]
fn assert_near(measured: f64, expected: f64) {
    assert!((measured / expected - 1.0).abs() < 0.05, "{measured} is not near {expected}");
}

/// 100,000 bytes take this many microseconds on a link.
const TRANSFER: f64 = 1e5 / 155.6;

#[test]
fn two_ranks_have_twice_the_arithmetic_and_the_same_memory() {
    let share = |world: &Comm, work: fn(f64) -> Work| {
        world.charge(work(1e8 / world.size() as f64));
        Ok(())
    };
    let [co, vn] = both(|world| share(world, Work::flops));
    assert_near(co / vn, 2.0);
    let [co, vn] = both(|world| share(world, |bytes| Work::flops(0.0).bytes(bytes)));
    assert_near(co, vn);
    let machine: Machine = "bgl:4x1x1,mode=VN".parse().unwrap();
    assert_eq!((machine.ranks(), machine.rank_memory()), (8, Some(256 << 20)));
    assert_eq!(machine.to_string(), "bgl:4x1x1,mode=vn");
}

#[test]
fn a_long_message_overlaps_computing_only_with_a_coprocessor() {
    // The computation comes whole or in pieces, before the handshake or after it.
    for (pieces, polls) in [(1, 0), (5000, 0), (1, 400)] {
        let [co, vn] = both(|world| {
            let (data, mut buffer) = (vec![0u8; 100_000], vec![0u8; 100_000]);
            world.scope(|scope| {
                match world.rank() {
                    0 => drop(scope.isend(&data, 1, 0)?),
                    1 => drop(scope.irecv(&mut buffer, 0, 0)?),
                    _ => return Ok(()),
                }
                (0..polls).for_each(|_| _ = world.now());
                (0..pieces).for_each(|_| world.compute(Duration::from_millis(1) / pieces, || ()));
                Ok(())
            })
        });
        assert_near(co, 1000.0);
        assert_near(vn, 1000.0 + TRANSFER);
    }
}

#[test]
fn the_ranks_of_a_node_share_its_links_and_reach_each_other_without_them() {
    let [co, vn] = both(|world| match world.rank() % 4 {
        0 => world.send(&vec![0u8; 100_000], world.rank() + 1, 0),
        1 => world.recv_vec::<u8>(world.rank() - 1, 0).map(drop),
        _ => Ok(()),
    });
    assert_near(co, TRANSFER);
    assert_near(vn, 2.0 * TRANSFER);

    let within = everywhere("bgl:1x1x1,mode=vn", |world| {
        let (other, mut theirs) = (1 - world.rank(), vec![9u8; 100_000]);
        world.sendrecv(&vec![world.rank() as u8; 100_000], other, 0, &mut theirs, other, 0)?;
        Ok(theirs == vec![other as u8; 100_000])
    });
    assert_eq!((within.results(), within.counters().get("hops")), (&[true; 2][..], 0));
    assert!(within.elapsed().as_micros_f64() < TRANSFER / 5.0);
}

#[test]
fn a_rank_without_a_coprocessor_pays_for_preparing_its_messages() {
    let [co, vn] = ["co", "vn"].map(|mode| {
        let run = everywhere(&format!("bgl:2x1x1,mode={mode}"), |world| {
            (0..100).try_for_each(|_| match world.rank() {
                0 => world.send(&[0u8], 1, 0),
                1 => world.recv(&mut [0u8], 0, 0).map(drop),
                _ => Ok(()),
            })
        });
        run.times()[0].communicating.as_micros_f64()
    });
    // 420 cycles for each call, and 560 more.
    assert_near(co, 60.0);
    assert_near(vn, 140.0);
}

#[test]
fn hardware_collectives_serve_both_ranks_of_a_node() {
    for (machine, map) in
        [("1x1x1", "XYZT"), ("3x2x1", "XYZT"), ("2x2x2", "TXYZ"), ("3x2x2", "random")]
    {
        let options = Options::new().map(map.parse().unwrap());
        let check = |comm: &Comm| {
            let (rank, size) = (comm.rank(), comm.size());
            for algorithm in [Algorithm::Tree, Algorithm::Multicast] {
                comm.force(Collective::Bcast, Some(algorithm))?;
                for root in [0, size - 1] {
                    let mut data = vec![rank as u32; 500];
                    // Multicast needs a box of nodes.
                    match comm.bcast(&mut data, root) {
                        Err(_) if algorithm == Algorithm::Multicast && (size < 12) => {}
                        other => assert_eq!((other?, data), ((), vec![root as u32; 500])),
                    }
                }
            }
            let (mut sum, mut sums) = ([rank as f64], [rank; 70]);
            comm.allreduce(&mut sum, Op::Sum)?;
            assert_eq!(comm.last_algorithm(), Some(Algorithm::Tree));
            comm.reduce(&mut sums, Op::Sum, size - 1)?;
            let total = size * (size - 1) / 2;
            assert_eq!(
                (sum[0], sums[69]),
                (total as f64, if rank == size - 1 { total } else { rank })
            );
            assert!(comm.any(rank == size - 1)?);
            Ok(())
        };
        try_everywhere(&format!("bgl:{machine},mode=vn"), &options, |world| {
            check(world)?;
            let part = world.split(Some((world.rank() % 3 == 2).into()), 0)?.unwrap();
            if part.size() < 12 { check(&part) } else { Ok(()) }
        })
        .unwrap();
    }
}

#[test]
fn messages_keep_their_order_and_times_repeat_while_ranks_come_and_go() {
    for machine in ["bgl:3x2x1,mode=vn", "bgl:2x1x1,mode=vn,bare"] {
        everywhere(machine, |world| {
            let (rank, size, mut own) = (world.rank(), world.size(), Dice(world.rank() as u64));
            let mut plan = Dice(99);
            for step in 0..30u8 {
                let shift = 1 + plan.below(size - 1);
                let lengths = [0; 3].map(|_| 1 + plan.below(3000));
                let (data, mut buffers) = ([step; 3000], [[0u8; 3000]; 3]);
                world.scope(|scope| {
                    for (buffer, length) in buffers.iter_mut().zip(lengths) {
                        scope.irecv(&mut buffer[..length], (rank + size - shift) % size, 0)?;
                        scope.isend(&data[..length], (rank + shift) % size, 0)?;
                        world.compute(Duration::from_nanos(own.below(20_000) as u64), || ());
                    }
                    Ok(())
                })?;
                assert!(
                    buffers.iter().zip(lengths).all(|(buffer, length)| buffer[length - 1] == step)
                );
            }
            Ok(())
        });
    }
}

#[test]
fn a_reordered_grid_counts_the_cores_as_part_of_an_axis() {
    let options = Options::new().map("random".parse().unwrap());
    let exchange = |rounds: usize| {
        let run = try_everywhere("bgl:3x5x2,mode=vn", &options, |world| {
            let grid = world.cart(&[3, 10, 2], &[true; 3], true)?.unwrap();
            for axis in (0..3).cycle().take(3 * rounds) {
                let (Some(from), Some(to)) = grid.shift(axis, 1)? else { unreachable!() };
                grid.sendrecv(&[0u8], to, 0, &mut [0u8], from, 0)?;
            }
            Ok(())
        });
        run.unwrap().counters().get("hops")
    };
    // Every message takes one hop, but for half of those along y.
    assert_eq!(exchange(1) - exchange(0), 60 + 30 + 60);
}

#[cfg(feature = "cli")]
#[test]
fn the_stencil_gives_one_checksum_in_both_modes_and_must_fit_a_rank_s_memory() {
    use crate::cli::{fails, json};
    let [co, vn] = ["co", "vn"]
        .map(|mode| json(&format!("stencil --grid 24 --machine bgl:2x2x1,mode={mode}")));
    assert_eq!((&co["checksum"], &vn["ranks"]), (&vn["checksum"], &8.into()));
    json("bench pingpong --bytes 600K --iters 1 --machine bgl:2x1x1,node.memory=1M");
    fails(
        "bench pingpong --bytes 600K --machine bgl:2x1x1,node.memory=1M,mode=vn",
        2,
        "raise node.memory",
    );
    fails("stencil --grid 64 --machine bgl:2x1x1,node.memory=1M", 2, "raise node.memory");
}
