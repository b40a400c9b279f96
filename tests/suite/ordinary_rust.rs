//! What a Rust programmer writes first: errors of their own, ordinary types, edges and owned buffers.

use std::collections::BTreeMap;
use std::num::ParseIntError;

use anyhow::Context;
use midplane::{
    Algorithm, Any, Carrier, Comm, Duration, Error, Failure, Machine, Op, Options, Request, Status,
    wait_all, wait_any,
};
use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};

use crate::support::{everywhere, failure, on_every_network};

fn machine(text: &str) -> Machine {
    text.parse().unwrap()
}

#[test]
fn the_first_error_in_virtual_time_comes_back_whole_with_its_rank() {
    fn solve(world: &Comm) -> anyhow::Result<u32> {
        world.barrier()?;
        world.charge(Duration::from_micros([1, 30, 20, 40][world.rank()]));
        let text = ["7", "one", "two", "three"][world.rank()];
        text.parse().with_context(|| format!("reading {text}"))
    }
    for carrier in [Carrier::Threads, Carrier::Fibers] {
        let options = Options::new().carrier(carrier);
        let failure = machine("bgl:4x1x1").try_run_with(&options, solve).unwrap_err();
        let text = failure.to_string();
        assert!(
            text.starts_with("rank 2 failed at") && text.contains("two: invalid digit"),
            "{text}"
        );
        let Failure::Rank { rank: 2, error, .. } = failure else { panic!("{failure}") };
        assert!(error.is::<ParseIntError>());
    }
    let caller = || anyhow::Ok(machine("bgl:1x1x1").try_run(solve)?.into_results());
    assert_eq!(caller().unwrap(), [7]);
}

#[test]
fn an_error_of_any_type_leaves_a_scope_and_a_deadlock_stays_a_deadlock() {
    #[derive(Debug, PartialEq, thiserror::Error)]
    enum Own {
        #[error("diverged")]
        Diverged(Vec<f64>),
        #[error(transparent)]
        Mpi(#[from] Error),
    }
    let pair = machine("bgl:2x1x1");
    let outcome = pair.try_run(|world| {
        let mut never = [0u8];
        world.try_scope(|scope| {
            scope.irecv(&mut never, Any, 0)?;
            if world.rank() == 1 { Err(Own::Diverged(vec![1e300])) } else { Ok(()) }
        })
    });
    let Err(Failure::Rank { rank: 1, error, .. }) = outcome else { panic!("{outcome:?}") };
    assert_eq!(error, Own::Diverged(vec![1e300]));
    let outcome = pair.try_run(|world| world.recv(&mut [0u8], Any, 0).map_err(Own::from));
    assert!(matches!(outcome, Err(Failure::Run(Error::Deadlock { .. }))), "{outcome:?}");
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Task {
    Stop,
    Solve {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        limit: Option<u64>,
        flags: Vec<bool>,
        weights: BTreeMap<String, (f64, usize)>,
    },
}

/// Rank 3's is too long to be eager.
fn task(rank: usize) -> Task {
    let weights = (0..rank * 40).map(|key| (format!("é{key}"), (0.1 * key as f64, key))).collect();
    let (limit, flags) = ((rank == 2).then_some(u64::MAX), vec![rank == 1; rank]);
    if rank == 0 { Task::Stop } else { Task::Solve { limit, flags, weights } }
}

#[test]
fn whatever_serde_writes_arrives_by_every_call() {
    on_every_network("bgl:2x2x1", |world| {
        let (rank, all) = (world.rank(), [0, 1, 2, 3].map(task));
        let (left, right) = ((rank + 3) % 4, (rank + 1) % 4);
        let (theirs, status): (Task, _) = world.sendrecv_value(&all[rank], right, 4, Any, Any)?;
        assert_eq!((&theirs, status.source(), status.tag()), (&all[left], left, 4));
        world.barrier()?;
        world.send_value("text", right, 0)?;
        world.send_value(&(true, -0.0f64, i128::MIN), right, 0)?;
        assert_eq!(world.recv_value::<String>(left, 0)?.0, "text");
        let ((flag, zero, least), _) = world.recv_value::<(bool, f64, i128)>(left, 0)?;
        assert!(flag && zero.is_sign_negative() && least == i128::MIN);

        assert_eq!(world.bcast_value((rank == 3).then(|| task(3)), 3)?, all[3]);
        assert_eq!(world.gather_value(&all[rank], 1)?, (rank == 1).then(|| all.to_vec()));
        assert_eq!(world.allgather_value(&all[rank])?, all);
        assert_eq!(world.scatter_value(if rank == 2 { &all } else { &[] }, 2)?, all[rank]);
        assert_eq!(world.allreduce_value(rank as f64, Op::Sum)?, 6.0);
        assert_eq!(world.reduce_value(rank, Op::Max, 1)?, (rank == 1).then_some(3));
        Ok(())
    });
}

#[test]
fn what_is_borrowed_or_drained_from_an_iterator_arrives_as_owned() {
    #[derive(Debug, Deserialize)]
    #[serde(transparent)]
    struct Drained(std::cell::RefCell<Vec<Option<u8>>>);

    impl Serialize for Drained {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.take())
        }
    }
    everywhere("bgl:1x1x1", |world| {
        world.send_value(&(&["a", "b"][..], std::borrow::Cow::from("c")), 0, 0)?;
        let ((list, text), _) = world.recv_value::<(Vec<String>, String)>(0, 0)?;
        assert_eq!(list.concat() + &text, "abc");
        world.send_value(&Drained(vec![Some(1), None].into()), 0, 0)?;
        assert_eq!(world.recv_value::<Drained>(0, 0)?.0.0.take(), [Some(1), None]);
        Ok(())
    });
}

#[test]
fn a_value_that_would_be_misread_is_an_error() {
    type Program = fn(&Comm) -> midplane::Result<()>;
    let cases: [(Program, &str); 10] = [
        (
            |it| it.sendrecv_value::<_, Result<u32, u32>>(&1u32, 0, 0, 0, 0).map(drop),
            "another type",
        ),
        (|it| it.sendrecv_value::<_, u128>(&-1i32, 0, 0, 0, 0).map(drop), "another type"),
        (|it| it.sendrecv_value::<_, Vec<f32>>(&vec![1e300], 0, 0, 0, 0).map(drop), "another type"),
        (|it| it.sendrecv_value::<_, u8>("one", 0, 0, 0, 0).map(drop), "rank 0 is no `u8`"),
        (|it| it.send(&[1u8], 0, 0).and(it.recv_value::<u8>(0, 0).map(drop)), "serde value"),
        (|it| it.send_value(&1, 0, 0).and(it.recv(&mut [0u8], 0, 0).map(drop)), "serde value"),
        (|it| it.send_value(&[(1, Some(None::<u8>))], 0, 0), "would arrive as `None`"),
        (|it| it.recv_value::<u8>(None, 0).map(drop), "receive an `Option`"),
        (|it| it.bcast_value(None::<u8>, 0).map(drop), "root has no value"),
        (|it| it.scatter_value(&[1, 2], 0).map(drop), "2 values for 1 ranks"),
    ];
    for (program, words) in cases {
        let text = failure("bgl:1x1x1", program).to_string();
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn complex_numbers_and_arrays_are_reduced_as_a_serial_loop_does() {
    let number = |rank: usize, at: usize| Complex64::new((rank + at % 3) as f64, 1.0 - rank as f64);
    let triple = |rank: usize, at: usize| [rank as i32, -(at as i32), (rank * at % 7) as i32];
    for (machine, length) in [("bgl:3x2x1", 1), ("bgl:3x2x1", 1001), ("rhinet2:6", 1001)] {
        everywhere(machine, |world| {
            let each =
                |value: &dyn Fn(usize) -> Complex64| (0..length).map(value).collect::<Vec<_>>();
            let mut sums = each(&|at| number(world.rank(), at));
            let mut products = sums.clone();
            world.allreduce(&mut sums, Op::Sum)?;
            world.allreduce(&mut products, Op::Prod)?;
            assert_eq!(sums, each(&|at| (0..6).map(|rank| number(rank, at)).sum()));
            assert_eq!(products, each(&|at| (0..6).map(|rank| number(rank, at)).product()));

            let mine: Vec<_> = (0..6 * length).map(|at| triple(world.rank(), at)).collect();
            let (mut all, mut part) = (mine.clone(), vec![[0; 3]; length]);
            world.allreduce(&mut all, Op::Max)?;
            world.reduce_scatter(&mine, &mut part, Op::Max)?;
            let most = |at, place: usize| (0..6).map(|rank| triple(rank, at)[place]).max().unwrap();
            assert!((0..).zip(&all).all(|(at, it)| *it == [0, 1, 2].map(|place| most(at, place))));
            assert_eq!(part, all[world.rank() * length..][..length]);
            Ok(())
        });
    }
    let refused = failure("bgl:1x1x1", |world| world.allreduce(&mut [Complex32::I], Op::Max));
    assert!(refused.to_string().contains("they have Sum and Prod"), "{refused}");
}

#[test]
fn a_sum_of_complex_numbers_or_arrays_takes_the_tree_and_the_time_of_its_reals() {
    let sum = |reduce: fn(&Comm) -> midplane::Result<()>| {
        let run = everywhere("bgl:8x8x1", |world| reduce(world).map(|()| world.last_algorithm()));
        (run.results()[0], run.elapsed())
    };
    let reals = sum(|world| world.allreduce(&mut [1.0; 12], Op::Sum));
    assert_eq!(reals.0, Some(Algorithm::Tree));
    assert_eq!(sum(|world| world.allreduce(&mut [Complex64::ONE; 6], Op::Sum)), reals);
    assert_eq!(sum(|world| world.allreduce(&mut [[1.0; 3]; 4], Op::Sum)), reals);
}

#[test]
fn what_shift_gives_goes_into_every_kind_of_call() {
    on_every_network("bgl:3x1x1", |world| {
        let line = world.cart(&[3], &[false], false)?.unwrap();
        let ((west, east), mine) = (line.shift(0, 1)?, [line.rank() as i64]);
        let mut got = [[-1]; 5];
        let status = line.sendrecv_to(&mine, east, 0, &mut got[0], west, 0)?;
        assert_eq!((status.count(), status.source() < 3), (west.iter().count(), west.is_some()));
        line.send_to(&mine, east, 1)?;
        line.recv(&mut got[1], west, 1)?;
        line.scope(|scope| {
            scope.irecv(&mut got[2], west, 2)?;
            scope.isend_to(&mine, east, 2).map(drop)
        })?;
        let owned = [line.irecv(vec![-1], west, 3)?, line.isend(mine.to_vec(), east, 3)?];
        got[3][0] = wait_all(owned)?[0].0[0];
        let mut out = line.send_init_to(mine.to_vec(), east, 4)?;
        let mut back = line.recv_init(vec![-1], west, 4)?;
        out.start().and(back.start()).and(out.wait()).and(back.wait())?;
        got[4][0] = back.buffer()[0];
        assert_eq!(got, [[line.rank() as i64 - 1]; 5]);

        assert_eq!(line.sendrecv_value(&line.rank(), east, 5, west, 5).map(|it| it.0), Ok(west));
        line.send_to(&[line.rank()], east, 6)?;
        assert_eq!(line.probe(west, 6)?.bytes() > 0, west.is_some());
        assert_eq!(line.mprobe::<usize>(west, 6)?.recv_vec()?, Vec::from_iter(west));
        assert!(matches!(line.send_to(&mine, None, -1), Err(Error::InvalidTag { .. })));
        assert!(matches!(line.recv(&mut got[0], usize::MAX, 0), Err(Error::InvalidRank { .. })));
        Ok(())
    });
}

#[test]
fn a_destination_is_still_inferred() {
    everywhere("bgl:1x1x1", |world| {
        world.send(&[1u8], 0i64.try_into().unwrap(), 0)?;
        world.sendrecv(&[2u8], 0u32 as _, 1, &mut [0u8], 0, 0).map(drop)
    });
}

#[test]
fn requests_in_a_struct_span_steps_and_give_the_same_buffers_back() {
    struct Pipeline<'a> {
        receive: Request<'a, (Vec<usize>, Status)>,
        send: Request<'a, (Vec<usize>, Status)>,
    }
    for length in [1, 5000] {
        on_every_network("bgl:3x1x1", |world| {
            let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
            let start = |inbox, outbox| {
                let (receive, send) =
                    (world.irecv(inbox, left, 0)?, world.isend(outbox, right, 0)?);
                Ok::<_, Error>(Pipeline { receive, send })
            };
            let (inbox, outbox) = (vec![9; length + 1], vec![world.rank(); length]);
            let addresses = [inbox.as_ptr(), outbox.as_ptr()];
            let mut pipeline = start(inbox, outbox)?;
            for step in 0..3 {
                let ((inbox, status), (mut outbox, _)) =
                    (pipeline.receive.wait()?, pipeline.send.wait()?);
                assert_eq!([inbox.as_ptr(), outbox.as_ptr()], addresses);
                assert_eq!(inbox, [vec![left + step; length], vec![9]].concat());
                assert_eq!(status.count(), length);
                outbox.fill(world.rank() + step + 1);
                pipeline = start(inbox, outbox)?;
            }
            wait_all([pipeline.receive, pipeline.send]).map(drop)
        });
    }
}

#[test]
fn a_face_is_used_while_the_next_still_arrives() {
    everywhere("bgl:3x1x1", |world| {
        if world.rank() > 0 {
            world.charge(Duration::from_micros([0, 900, 0][world.rank()]));
            return world.send(&[world.rank(); 500], 0, 0);
        }
        let mut faces =
            vec![world.irecv(vec![0usize; 500], 1, 0)?, world.irecv(vec![0; 500], 2, 0)?];
        let (position, (face, _)) = wait_any(&mut faces)?;
        assert_eq!((position, face, faces[0].test()?), (1, vec![2; 500], None));
        while faces[0].test()?.is_none() {}
        assert_eq!(wait_any(&mut faces)?.1.0, [1; 500]);
        Ok(())
    });
}

#[test]
fn an_owned_request_can_be_dropped_forgotten_or_cancelled() {
    everywhere("bgl:2x1x1", |world| {
        if world.rank() == 0 {
            drop(world.isend(vec![1u8; 50_000], 1, 0)?);
            std::mem::forget(world.isend(vec![2u8; 50_000], 1, 1)?);
        } else {
            drop(world.irecv(vec![0u8; 50_000], 0, 9)?);
            assert_eq!(world.irecv(vec![0u8], 0, 9)?.cancel()?, None);
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0, [1; 50_000]);
            assert_eq!(world.recv_vec::<u8>(0, 1)?.0, [2; 50_000]);
        }
        world.barrier()
    });
}

#[test]
fn requests_of_every_kind_share_one_wait_any() {
    let run = everywhere("bgl:2x1x1", |world| {
        let (other, mut sum) = (1 - world.rank(), [1]);
        world.scope(|scope| {
            let mut requests = vec![
                scope.isend(b"borrowed", other, 0)?.map(|_| "sent".to_owned()),
                scope.irecv_vec(other, 0)?.map(|(text, _)| String::from_utf8(text).unwrap()),
                scope.iallreduce(&mut sum, Op::Sum)?.map(|_| "summed".to_owned()),
                world.isend(vec![7u16; 4000], other, 1)?.map(|(data, _)| data.len().to_string()),
                world.irecv(vec![0u16; 4000], other, 1)?.map(|(data, _)| data[3999].to_string()),
            ];
            let done = (0..5).map(|_| wait_any(&mut requests).map(|(_, text)| text));
            let mut done = done.collect::<midplane::Result<Vec<_>>>()?;
            done.sort();
            Ok(done)
        })
    });
    assert_eq!(run.results(), [["4000", "7", "borrowed", "sent", "summed"]; 2]);
}

#[test]
fn a_persistent_request_is_tested_until_its_data_is_there() {
    everywhere("bgl:2x1x1", |world| {
        let mut request = match world.rank() {
            0 => world.send_init(vec![0; 3000], 1, 0)?,
            _ => world.recv_init(vec![0; 3000], 0, 0)?,
        };
        assert!(request.test()?.is_some(), "one that is not started is complete");
        for step in 1..4 {
            request.buffer_mut().fill(if world.rank() == 0 { step } else { 0 });
            request.start()?;
            assert_eq!(request.test()?, None);
            let status = loop {
                if let Some(status) = request.test()? {
                    break status;
                }
            };
            assert_eq!(
                (request.buffer(), status.count()),
                (&[step; 3000][..], 3000 * world.rank())
            );
        }
        Ok(())
    });
}

#[test]
fn plain_takes_attributes_tuples_and_fields_that_are_compiled_out() {
    midplane::plain! {
        /// A comment.
        #[derive(Debug, PartialEq)]
        struct Named {
            /// Another.
            #[cfg(test)]
            pub(crate) kept: [u32; 2],
            #[cfg(not(test))]
            gone: u8,
            last: f64,
        }
        #[cfg(not(test))]
        struct Gone { flag: u8, value: f64 }
        struct Empty {}
    }
    midplane::plain! { struct Pair(u16, u16); }
    let sent = Named { kept: [1, 2], last: 0.5 };
    everywhere("bgl:1x1x1", |world| {
        world.send(&[sent], 0, 0)?;
        assert_eq!(world.recv_vec::<Named>(0, 0)?.0, [sent]);
        world.send(&[Empty {}], 0, 0).and(world.send(&[Pair(1, 2)], 0, 0))
    });
}

/// It compiles the macro's own source, with a stand-in for the derives that needs no other crate.
#[test]
fn the_error_on_padding_names_the_field() {
    let source = include_str!("../../src/mpi/element.rs");
    let (start, end) =
        (source.find("macro_rules! plain").unwrap(), source.find("/// The bytes").unwrap());
    let macros = source[start..end].lines().filter(|line| !line.contains("bytemuck"));
    let program = macros.collect::<Vec<_>>().join("\n")
        + "plain! { struct Gappy { flag: u8, value: f64 } struct Short { value: f64, id: u32 } }";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gaps.rs"), program).unwrap();
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    let flags = ["--edition=2024", "--crate-type=lib", "--emit=metadata", "gaps.rs"];
    let output = std::process::Command::new(rustc).args(flags).current_dir(&folder).output();
    let errors = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(errors.contains("`Gappy` has padding before its field `value`"), "{errors}");
    assert!(errors.contains("`Short` has padding after its field `id`"), "{errors}");
}
