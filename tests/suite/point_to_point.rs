//! Sends, receives, probes and requests.

use midplane::{Any, Duration, Error, Options, wait_all, wait_any};

use crate::support::{Dice, everywhere, on_every_network, try_everywhere, with_rhinets};

const MILLISECOND: Duration = Duration::from_millis(1);

fn pattern(seed: usize, length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 7 + index / 251 + seed) as u8).collect()
}

#[test]
fn bytes_arrive_whole_at_every_length_around_a_packet_and_the_eager_limit() {
    let lengths = [0, 1, 223, 224, 225, 240, 241, 999, 1000, 1001, 1984, 1985, 2048, 2049, 100_003];
    on_every_network("bgl:3x2x2", |world| {
        let (rank, size) = (world.rank(), world.size());
        for (shift, length) in lengths.into_iter().enumerate() {
            let (to, from) = ((rank + shift) % size, (rank + size - shift % size) % size);
            let mut buffer = vec![0xee; length + 3];
            let status = world.sendrecv(&pattern(rank, length), to, 5, &mut buffer, from, 5)?;
            assert_eq!((status.source(), status.tag(), status.count()), (from, 5, length));
            assert_eq!(buffer, [pattern(from, length), vec![0xee; 3]].concat());
        }
        Ok(())
    });
}

/// Every rank draws the same list of messages, sends its own, and receives with wildcards.
#[test]
fn messages_keep_their_order_although_packets_overtake() {
    for (seed, machine) in [
        (1, "bgl:4x3x2"),
        (2, "bgl:2x2x1,mesh"),
        (3, "bgl:1x1x1"),
        (4, "bgl:3x3x3,bare"),
        (5, "rhinet1:11"),
        (6, "rhinet2:23,topology=irregular,bare"),
    ] {
        let options = Options::new().fault(format!("ber={}e-5", seed % 2).parse().unwrap());
        try_everywhere(machine, &options, |world| {
            let (mut dice, size) = (Dice(seed), world.size());
            let plan: Vec<(usize, usize, Vec<u8>)> = (0..1500)
                .map(|serial| {
                    let length = [0, 8, 900, 1000, 5000][dice.below(5)];
                    (dice.below(size), dice.below(size.min(3)), pattern(serial, length))
                })
                .collect();
            world.scope(|scope| {
                for (serial, (_, to, data)) in (0..).zip(&plan).filter(|(_, m)| m.0 == world.rank())
                {
                    scope.isend(data, *to, serial)?;
                }
                let mut last = vec![-1; size];
                for _ in plan.iter().filter(|message| message.1 == world.rank()) {
                    let (data, status) = world.recv_vec::<u8>(Any, Any)?;
                    assert!(
                        std::mem::replace(&mut last[status.source()], status.tag()) < status.tag()
                    );
                    assert_eq!(plan[status.tag() as usize], (status.source(), world.rank(), data));
                }
                Ok(last)
            })
        })
        .unwrap();
    }
}

#[test]
fn a_wildcard_takes_the_message_that_comes_first_in_virtual_time() {
    let run = on_every_network("bgl:6x1x1", |world| {
        if world.rank() > 0 {
            world.charge(MILLISECOND * (10 - world.rank() as u64));
            return world.send(&[0u8], 0, 0).map(|()| vec![]);
        }
        (1..6).map(|_| Ok(world.recv(&mut [0u8], Any, 0)?.source())).collect()
    });
    assert_eq!(run.results()[0], [5, 4, 3, 2, 1]);
}

#[test]
fn only_an_eager_send_returns_before_its_receive_is_posted() {
    let run = everywhere("bgl:2x1x1", |world| {
        let mut waited = vec![];
        for (length, synchronous) in [(1000, false), (1001, false), (1, true)] {
            let (data, start) = (vec![0u8; length], world.now());
            match world.rank() {
                0 if synchronous => world.ssend(&data, 1, 0)?,
                0 => world.send(&data, 1, 0)?,
                _ => drop(world.compute(MILLISECOND, || world.recv_vec::<u8>(0, 0))?),
            }
            waited.push(world.now() - start > MILLISECOND / 2);
        }
        Ok(waited)
    });
    assert_eq!(run.results()[0], [false, true, true]);
}

#[test]
fn a_probe_describes_a_message_and_leaves_it() {
    on_every_network("bgl:2x1x1", |world| {
        if world.rank() == 0 {
            world.send(&[1u32; 3], 1, 1)?;
            return world.send(&[2.0f64; 700], 1, 2);
        }
        let status = world.probe(Any, 2)?;
        assert_eq!((status.source(), status.count(), status.bytes()), (0, 700, 5600));
        assert_eq!(world.probe(0, Any)?.tag(), 1);
        assert_eq!(world.recv_vec::<f64>(0, 2)?, (vec![2.0; 700], status));
        assert_eq!(world.recv_vec::<u32>(Any, Any)?.0, [1; 3]);
        assert_eq!(world.iprobe(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn polling_sees_a_message_when_a_blocking_call_would() {
    let [probe, iprobe, recv, test] = [0, 1, 2, 3].map(|way| {
        let run = on_every_network("bgl:2x1x1", |world| {
            if world.rank() == 0 {
                world.charge(Duration::from_micros(50));
                return world.send(&[1u8], 1, 0);
            }
            match way {
                0 => drop(world.probe(0, 0)?),
                1 => while world.iprobe(0, 0)?.is_none() {},
                2 => drop(world.recv(&mut [0u8], 0, 0)?),
                _ => world.scope(|scope| {
                    let mut request = scope.irecv_vec::<u8>(0, 0)?;
                    while request.test()?.is_none() {}
                    assert_eq!(request.wait()?.0, [1]);
                    Ok(())
                })?,
            }
            Ok(())
        });
        run.elapsed()
    });
    for (blocking, polling) in [(probe, iprobe), (recv, test)] {
        assert!(blocking <= polling && polling - blocking < Duration::from_nanos(60));
    }
}

#[test]
fn a_loop_that_reads_the_clock_ends() {
    let run = on_every_network("bgl:2x1x1", |world| {
        while world.now().since_start() < MILLISECOND {}
        Ok(())
    });
    assert!(run.elapsed() - MILLISECOND < Duration::from_nanos(60));
}

#[test]
fn wait_any_goes_by_the_time_of_completion() {
    let program = |world: &midplane::Comm| {
        if world.rank() > 0 {
            // The long message is matched first, and is complete last.
            let (delay, length) = [(0, 1 << 20), (2, 8), (1, 8)][world.rank() - 1];
            world.charge(MILLISECOND * delay);
            return world.send(&vec![0u8; length], 0, 0).map(|()| vec![]);
        }
        world.scope(|scope| {
            let mut requests =
                (1..4).map(|from| scope.irecv_vec::<u8>(from, 0)).collect::<Result<_, _>>()?;
            let order = (0..3).map(|_| Ok(wait_any(&mut requests)?.1.1.source())).collect();
            assert!(matches!(wait_any(&mut requests), Err(Error::InvalidCount { .. })));
            order
        })
    };
    // Not on the crossbar, which moves whole messages, so that a short one cannot pass a long one.
    for machine in with_rhinets("bgl:4x1x1") {
        assert_eq!(everywhere::<Vec<usize>>(&machine, program).results()[0], [3, 2, 1]);
    }
}

#[test]
fn a_transfer_overlaps_computation() {
    let run = on_every_network("bgl:2x1x1", |world| {
        let (other, mine, mut theirs) = (1 - world.rank(), vec![1u8; 100_000], vec![0u8; 100_000]);
        world.scope(|scope| {
            let requests = [scope.irecv(&mut theirs, other, 0)?, scope.isend(&mine, other, 0)?];
            world.compute(MILLISECOND, || ());
            Ok(wait_all(requests)?[0].count())
        })
    });
    assert_eq!(run.results(), [100_000; 2]);
    assert_eq!(run.times()[0].computing, MILLISECOND);
    assert!(run.times()[0].communicating < Duration::from_micros(2));
}

#[test]
fn a_forgotten_request_is_still_completed_by_its_scope() {
    on_every_network("bgl:2x1x1", |world| {
        let (other, mine, mut theirs) = (1 - world.rank(), [3u8; 5000], [0u8; 5000]);
        world.scope(|scope| {
            std::mem::forget(scope.irecv(&mut theirs, other, 0)?);
            std::mem::forget(scope.isend(&mine, other, 0)?);
            Ok(())
        })?;
        assert_eq!(theirs, mine);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_lets_go_of_its_buffers() {
    for panics in [false, true] {
        on_every_network("bgl:2x1x1", |world| {
            if world.rank() == 1 {
                world.charge(MILLISECOND);
                assert_eq!(world.recv_vec::<u8>(0, 0)?.0, [1; 5000]);
                return world.send(&[4u8; 5000], 0, 0);
            }
            let (mut out, mut room) = ([1u8; 5000], [0u8; 5000]);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                world.scope(|scope| {
                    scope.isend(&out, 1, 0)?;
                    scope.irecv(&mut room, 1, 0)?;
                    assert!(!panics);
                    Err::<(), _>(Error::program("gave up"))
                })
            }));
            assert!(!matches!(outcome, Ok(Ok(()))));
            out.fill(2);
            assert_eq!(world.recv_vec::<u8>(1, 0)?.0, [4; 5000]);
            assert_eq!(room, [0; 5000]);
            Ok(())
        });
    }
}

#[test]
fn long_queues_match_in_any_order() {
    let count = 30_000;
    on_every_network("bgl:2x1x1", |world| {
        if world.rank() == 0 {
            (0..count).try_for_each(|tag| world.send(&[tag], 1, tag))?;
            world.recv(&mut [0u8; 0], 1, 0)?;
            return (0..count).try_for_each(|tag| world.send(&[tag], 1, tag));
        }
        for tag in (0..count).rev() {
            assert_eq!(world.recv_vec::<i32>(Any, tag)?.0, [tag]);
        }
        world.scope(|scope| {
            let requests: Result<Vec<_>, _> =
                (0..count).rev().map(|tag| scope.irecv_vec::<i32>(0, tag)).collect();
            world.send(&[0u8; 0], 0, 0)?;
            assert!(wait_all(requests?)?.iter().map(|message| message.0[0]).eq((0..count).rev()));
            Ok(())
        })
    });
}

#[test]
fn bad_arguments_are_typed_errors_that_leave_the_rank_usable() {
    on_every_network("bgl:2x1x1", |world| {
        let mut buffer = [0u8];
        assert!(matches!(
            world.send(&buffer, 2, 0),
            Err(Error::InvalidRank { rank: 2, size: 2, .. })
        ));
        assert!(matches!(world.recv(&mut buffer, usize::MAX, 0), Err(Error::InvalidRank { .. })));
        assert!(matches!(world.send(&buffer, 0, -1), Err(Error::InvalidTag { tag: -1, .. })));
        assert!(matches!(world.iprobe(0, i32::MIN), Err(Error::InvalidTag { .. })));
        world.sendrecv(&[9u8], 1 - world.rank(), i32::MAX, &mut buffer, Any, Any)?;
        assert_eq!(buffer, [9]);
        Ok(())
    });
}

#[test]
fn a_message_that_does_not_fit_is_an_error_and_leaves_the_buffer_alone() {
    for (length, late) in [(4, false), (4, true), (4000, false), (4000, true)] {
        on_every_network("bgl:2x1x1", |world| {
            if world.rank() == 0 {
                (0..2).try_for_each(|_| world.send(&vec![1u32; length], 1, 3))?;
                return world.send(&[0u32; 0], 1, 3);
            } else if late {
                world.probe(0, 3)?;
            }
            let (mut short, mut floats) = (vec![0u32; length - 1], vec![0f32; length]);
            let error = world.recv(&mut short, 0, 3).unwrap_err();
            assert!(
                matches!(error, Error::Truncated { from: 0, tag: 3, sent, .. } if sent == length)
            );
            let error = world.recv(&mut floats, 0, 3).unwrap_err();
            assert!(matches!(error, Error::TypeMismatch { sent: "u32", expected: "f32", .. }));
            assert!(short.iter().all(|&x| x == 0) && floats.iter().all(|&x| x == 0.0));
            assert_eq!(
                world.recv(&mut floats, 0, 3)?.count(),
                0,
                "an empty message has every type"
            );
            Ok(())
        });
    }
}

#[test]
fn wait_any_takes_a_message_before_a_collective_that_ended_later() {
    let run = everywhere("bgl:2x1x1", |world| {
        let (other, mut data) = (1 - world.rank(), [0u8]);
        world.send(&[1u8], other, 0)?;
        world.scope(|scope| {
            let receive = scope.irecv(&mut data, other, 0)?;
            world.charge(MILLISECOND);
            let mut requests = vec![scope.ibarrier()?, receive];
            world.charge(MILLISECOND);
            Ok(wait_any(&mut requests)?.0)
        })
    });
    assert_eq!(run.results(), [1, 1]);
}

#[test]
fn how_far_a_rank_runs_ahead_on_the_host_does_not_change_when_collectives_progress() {
    // `compute` lets the exchange catch up, and `charge` does not. Nor does a high limit.
    let outcome = |ahead: bool, limit: usize| {
        let run = try_everywhere("bgl:3x2x1", &Options::new().buffer_limit(limit), |world| {
            let (rank, mut sum, mut data) = (world.rank(), [1.0; 300], [0u8; 900]);
            let work = |time| if ahead { world.charge(time) } else { world.compute(time, || ()) };
            world.scope(|scope| {
                scope.iscan(&mut sum, midplane::Op::Sum)?;
                for step in 0..5 {
                    let send = scope.issend(&[0u8], (rank + 1) % 6, 1)?;
                    (0..8).try_for_each(|_| world.send(&data, (rank + 1) % 6, 0))?;
                    work(Duration::from_micros(40 * ((rank + step) % 4) as u64 + 10));
                    (0..8).try_for_each(|_| world.recv(&mut data, Any, 0).map(drop))?;
                    world.recv(&mut data, Any, 1)?;
                    send.wait()?;
                }
                Ok(())
            })
        });
        run.map(|run| (run.digest(), run.elapsed())).unwrap()
    };
    let plain = outcome(true, 1 << 30);
    assert_eq!([outcome(false, 1 << 30), outcome(true, 120_000)], [plain; 2]);
}

/// The host copies such a message in pieces, which it may deal to several cores.
#[test]
fn a_long_message_of_an_odd_length_arrives_whole_and_fills_no_more_than_that() {
    let sent: Vec<u8> = (0..(5u32 << 18) + 17).map(|at| (at % 251) as u8).collect();
    everywhere("rhinet2:3", |world| {
        if world.rank() == 0 {
            return (1..3).try_for_each(|to| world.send(&sent, to, 0));
        }
        let mut room = vec![255u8; sent.len() + 100];
        world.recv(&mut room, 0, 0)?;
        assert!(room[..sent.len()] == sent && room[sent.len()..] == [255; 100]);
        Ok(())
    });
}
