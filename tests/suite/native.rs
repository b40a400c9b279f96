//! The feature `native`. Each test has `mpirun` start this very binary again: MPICH's, or the command
//! in `MPIEXEC`, which must go with the `MPICC` of the build.
//!
//! Real ranks spin while they wait, so the runs are short, and go one at a time.

use std::any::type_name_of_val;
use std::fmt::Debug;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use midplane::handler::{Access, Caller, Handler, Interface};
use midplane::{
    Any, Comm, Duration, Error, Lock, Machine, Op, Options, Result, Run, Window, is_native, launch,
};

const RANKS: usize = 4;

/// The tests of other modules whose programs rest on MPI's meaning alone: not on virtual time, on
/// the emulated hardware, or on more than four ranks.
const CONFORMANCE: &[&str] = &[
    "collectives::bad_arguments_are_typed_errors_that_leave_the_ranks_in_step",
    "collectives::built_in_operations_agree_with_serial_code_on_every_integer",
    "collectives::collectives_work_on_scattered_and_shuffled_subsets",
    "collectives::every_algorithm_agrees_with_serial_code",
    "collectives::every_number_of_ranks_keeps_rank_order",
    "collectives::every_rank_gets_the_same_bits_from_a_sum_of_floats",
    "collectives::logical_operations_give_zero_or_one_even_on_a_single_rank",
    "collectives::many_collectives_can_be_outstanding_on_communicators_in_any_order",
    "collectives::software_and_the_tree_treat_nan_and_signed_zero_alike",
    "communicators::a_split_of_a_split_orders_each_colour_by_key_and_then_by_rank",
    "communicators::bad_grids_are_typed_errors",
    "communicators::bad_ranks_and_groups_are_typed_errors",
    "communicators::messages_stay_on_their_own_communicator",
    "neighbours::a_graph_may_have_several_edges_between_two_ranks",
    "neighbours::of_equal_extremes_the_least_location_wins",
    "neighbours::what_is_sent_down_an_axis_arrives_from_above_even_between_two_ranks",
    "point_to_point::a_forgotten_request_is_still_completed_by_its_scope",
    "point_to_point::a_loop_that_reads_the_clock_ends",
    "point_to_point::a_scope_that_fails_lets_go_of_its_buffers",
    "point_to_point::a_transfer_overlaps_computation",
    "point_to_point::bytes_arrive_whole_at_every_length_around_a_packet_and_the_eager_limit",
    "point_to_point::long_queues_match_in_any_order",
    "point_to_point::messages_keep_their_order_although_packets_overtake",
    "point_to_point::polling_sees_a_message_when_a_blocking_call_would",
    "requests::a_datatype_with_gaps_costs_its_copies",
    "requests::a_matched_message_is_hidden_from_later_receives",
    "requests::two_long_buffered_sends_do_not_wait_for_each_other",
    "shared::a_lock_carries_writes_from_one_holder_to_the_next",
    "shared::a_region_behaves_alike_on_every_carrier",
    "shared::bad_regions_and_bad_places_are_refused",
    "windows::an_access_outside_a_window_fails_at_the_caller_and_changes_nothing",
    "windows::atomic_operations_lose_no_update_and_give_each_ticket_once",
    "windows::calls_that_do_not_fit_their_epoch_or_their_type_are_refused",
    "windows::random_puts_and_gets_of_any_size_and_alignment_agree_with_plain_arrays",
    "windows::start_waits_for_post_and_wait_for_complete",
];

/// What a real rank does for a conformance test. It runs the program on real ranks, as many as
/// `machine` has or as there are, where its result must be that of the same rank on the emulator.
/// Then it gives the test the emulated run that it has asked for.
pub fn mirror<T: Send + PartialEq + Debug>(
    machine: &str,
    options: &Options,
    program: &(impl Fn(&Comm) -> Result<T> + Sync),
) -> Result<Run<T>> {
    static LAST: Mutex<(String, usize)> = Mutex::new((String::new(), 0));
    let asked = crate::support::machine(machine)?;
    let (test, ranks) =
        (std::thread::current().name().unwrap().to_owned(), asked.ranks().min(RANKS));
    let this = (test + type_name_of_val(program), ranks);
    // Tests repeat a program on other networks and on larger machines, which are all alike here.
    let is_again = std::mem::replace(&mut *LAST.lock().unwrap(), this.clone()) == this;
    let is_new = !is_again
        || (asked.ranks() <= RANKS
            && !machine.starts_with("rhinet")
            && !machine.starts_with("crossbar"));
    // A program that is meant to fail would end the job.
    let run = asked.run_with(options, program)?;
    if is_new {
        let emulated = format!("bgl:{ranks}x1x1").parse::<Machine>()?.run(program).unwrap();
        let launched = launch(|world| match ranks {
            RANKS => program(world).map(Some),
            _ => world
                .split((world.rank() < ranks).then_some(0), 0)?
                .as_ref()
                .map(program)
                .transpose(),
        })?;
        for (rank, real) in launched.results() {
            assert_eq!(real.as_ref(), emulated.results().get(rank));
        }
        println!("{MIRRORED}");
    }
    Ok(run)
}

const MIRRORED: &str = "[ran on real ranks]";

/// Runs a program under the real MPI. Gives nothing if that is missing.
fn mpirun(ranks: usize, program: impl AsRef<Path>, arguments: &[&str]) -> Option<Output> {
    static CORES: Mutex<()> = Mutex::new(());
    let _turn = CORES.lock().unwrap_or_else(PoisonError::into_inner);
    let launcher = env::var("MPIEXEC").unwrap_or("mpirun.mpich".into());
    let mut words = launcher.split_whitespace();
    let mut command = Command::new(words.next().expect("MPIEXEC names a command"));
    command
        .args(words)
        .env("MPIEXEC_TIMEOUT", "300")
        .env("PROPTEST_CASES", "3")
        .args(["-n", &ranks.to_string()]);
    let output = command.arg(program.as_ref()).args(arguments).output();
    if output.is_err() {
        assert!(env::var_os("CI").is_none(), "{launcher} is missing; install it");
        eprintln!("skipped: {launcher} is missing");
    }
    output.ok()
}

/// Runs tests of this binary on real ranks. Gives whether all ended well, and what they printed.
fn on_real_ranks(ranks: usize, tests: &[&str]) -> Option<(bool, String)> {
    let arguments = [&["--test-threads=1", "--nocapture", "--exact"], tests].concat();
    let Output { status, stdout, stderr } = mpirun(ranks, env::current_exe().unwrap(), &arguments)?;
    Some((status.success(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()))
}

/// The calling test, on real ranks.
fn again(ranks: usize) -> Option<(bool, String)> {
    on_real_ranks(ranks, &[std::thread::current().name().unwrap()])
}

/// Runs `program` on real ranks, where it must succeed.
fn really(ranks: usize, program: impl Fn(&Comm) -> Result<()> + Sync) {
    if is_native() {
        launch(program).unwrap();
        println!("{MIRRORED}");
    } else {
        passes_again(ranks);
    }
}

fn passes_again(ranks: usize) {
    let Some((ended_well, text)) = again(ranks) else { return };
    assert!(ended_well && text.matches(MIRRORED).count() == ranks, "{text}");
}

/// Runs `program` on two real ranks, where it must end the job with a message that has `words`.
fn aborts(words: &str, program: impl Fn(&Comm) -> Result<()> + Sync) {
    if is_native() {
        launch(program).unwrap();
    } else if let Some((ended_well, text)) = again(2) {
        assert!(!ended_well && text.contains(words), "{text}");
    }
}

fn assert_says<T: Debug>(outcome: Result<T>, words: &str) {
    let text = outcome.unwrap_err().to_string();
    assert!(text.contains(words), "{text}");
}

#[test]
fn the_conformance_tests_give_the_emulator_s_results_on_real_ranks() {
    let Some((ended_well, text)) = on_real_ranks(RANKS, CONFORMANCE) else { return };
    assert!(ended_well, "{text}");
    assert_eq!(text.matches(&format!("running {} tests", CONFORMANCE.len())).count(), RANKS);
    assert!(text.matches(MIRRORED).count() >= RANKS * CONFORMANCE.len(), "{text}");
}

#[cfg(feature = "cli")]
#[test]
fn the_stencil_gives_the_emulator_s_checksum() {
    let binary = env!("CARGO_BIN_EXE_midplane");
    for (ranks, problem) in [
        (4, "--kind heat3d --grid 40x30x20"),
        (3, "--kind wave3d --grid 24x20x18"),
        (2, "--kind life --grid 90x70 --shared"),
        (1, "--kind heat2d --grid 50x40"),
    ] {
        let line = format!("stencil {problem} --steps 6 --json");
        let arguments: Vec<&str> = line.split(' ').collect();
        let Some(real) = mpirun(ranks, binary, &arguments) else { return };
        assert!(real.status.success(), "{}", String::from_utf8_lossy(&real.stderr));
        let emulated =
            Command::new(binary).args(arguments).args(["--machine", "bgl:2x2x2"]).output();
        let [real, emulated] = [real, emulated.unwrap()]
            .map(|output| serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap());
        assert_eq!((&real["machine"], &real["ranks"]), (&"native".into(), &ranks.into()));
        assert_eq!(emulated["machine"], "bgl:2x2x2");
        assert_eq!(real["checksum"].as_str().unwrap(), emulated["checksum"]);
        assert_eq!(real["max_error"], emulated["max_error"]);
    }
}

#[cfg(feature = "cli")]
#[test]
fn a_variable_keeps_a_program_on_the_emulator_under_mpirun() {
    let stencil = ["stencil", "--grid", "8", "--machine", "bgl:2x1x1"];
    let arguments = [&["MIDPLANE_NATIVE=0", env!("CARGO_BIN_EXE_midplane")][..], &stencil].concat();
    let Some(output) = mpirun(1, "env", &arguments) else { return };
    assert!(String::from_utf8_lossy(&output.stdout).contains("emulated time"));
}

#[test]
fn a_process_gets_its_own_rank_s_result_and_the_real_time() {
    if !is_native() {
        return passes_again(2);
    }
    let launched = launch(|world| {
        assert_says(launch(|_| Ok(())), "one `launch` at a time");
        let start = world.now();
        world.compute(Duration::from_secs(1000), || {
            std::thread::sleep(std::time::Duration::from_millis(20))
        });
        assert!(
            (Duration::from_millis(20)..Duration::from_secs(1000)).contains(&(world.now() - start))
        );
        Ok(world.rank())
    });
    let launched = launched.unwrap();
    let [(rank, &result)] = launched.results().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(
        (rank, launched.result(rank), launched.result(1 - rank)),
        (result, Some(&rank), None)
    );
    assert!(launched.elapsed() >= Duration::from_millis(20));
    println!("{MIRRORED}");
}

/// A real MPI has other code for arrays that fill its vector registers.
#[test]
fn long_arrays_of_every_integer_wrap_and_compare_as_in_serial_code() {
    really(2, |world| {
        let bits = |rank| {
            let mut dice = crate::support::Dice(rank);
            (0..1003).map(move |_| dice.below(usize::MAX))
        };
        macro_rules! check {
            ($($integer:ty)*) => {$({
                let both: [Vec<$integer>; 2] = [0, 1].map(|it| bits(it).map(|it| it as _).collect());
                let serial: [(Op, fn($integer, $integer) -> $integer); _] = [
                    (Op::Sum, <$integer>::wrapping_add),
                    (Op::Prod, <$integer>::wrapping_mul),
                    (Op::Min, Ord::min),
                    (Op::Max, Ord::max),
                    (Op::BitAnd, |a, b| a & b),
                    (Op::BitOr, |a, b| a | b),
                    (Op::BitXor, |a, b| a ^ b),
                ];
                for (op, combine) in serial {
                    let expected: Vec<_> = (0..1003).map(|at| combine(both[0][at], both[1][at])).collect();
                    let mut data = both[world.rank()].clone();
                    world.allreduce(&mut data, op)?;
                    assert!(data == expected, "{op:?} of {}", stringify!($integer));
                    // MPICH would get these right, so the results alone do not show it.
                    if op == Op::Sum {
                        assert_eq!(world.last_algorithm().is_some(), size_of::<$integer>() < 4);
                    }
                }
            })*};
        }
        check!(i8 u8 i16 u16 i32 u32 i64 u64);
        Ok(())
    });
}

#[test]
fn a_rank_that_others_depend_on_does_not_block_in_a_real_collective() {
    really(3, |world| {
        let (rank, twin) = (world.rank(), world.dup()?);
        // Rank 0 comes to the barrier first, and the others need its part in the sum to follow.
        let mut sum = [1];
        twin.scope(|scope| {
            if rank > 0 {
                world.recv(&mut [0u8; 0], 0, 0)?;
            }
            let request = scope.iallreduce(&mut sum, Op::Sum)?;
            match rank {
                0 => (1..3).try_for_each(|to| world.send(&[0u8; 0], to, 0))?,
                _ => drop(request.wait()?),
            }
            world.barrier()
        })?;
        assert_eq!(sum, [3]);
        // The other way round: they are in the barrier before they start theirs.
        twin.scope(|scope| {
            let early = (rank == 0).then(|| scope.ibarrier()).transpose()?;
            world.barrier()?;
            early.map_or_else(|| scope.ibarrier(), Ok).map(drop)
        })?;
        // A long send needs the receive that was posted before the barrier.
        let mut room = vec![0u8; 1 << 20];
        world.scope(|scope| {
            match rank {
                0 => drop(scope.irecv(&mut room, 1, 1)?),
                1 => world.ssend(&vec![7u8; 1 << 20], 0, 1)?,
                _ => {}
            }
            world.barrier()
        })?;
        assert_eq!(room[12345], if rank == 0 { 7 } else { 0 });
        // Rank 2 knows nothing of the window, which rank 0 must serve from inside the barrier.
        let pair = world.split((rank < 2).then_some(0), 0)?;
        let window = pair.as_ref().map(|pair| Window::new(pair, &[0u32])).transpose()?;
        if let Some(window) = window.as_ref().filter(|_| rank == 1) {
            std::thread::sleep(std::time::Duration::from_millis(50));
            window.lock(0, Lock::Exclusive)?;
            window.put(&[5], 0, 0)?;
            window.unlock(0)?;
        }
        world.barrier()?;
        assert_eq!(
            window.map(Window::free).transpose()?,
            [Some(vec![5]), Some(vec![0]), None][rank]
        );
        Ok(())
    });
}

/// Gives each of two callers the other's number.
struct Pairing(Option<(Caller, u32)>);

impl Handler<u32> for Pairing {
    type Request = u32;
    type Reply = u32;

    fn handle(
        &mut self,
        nic: &mut Interface<u32, u32>,
        caller: Caller,
        request: &[u32],
    ) -> Result<()> {
        let &[number] = request else { return Err(Error::program("give one number")) };
        let Some((first, theirs)) = self.0.take() else {
            self.0 = Some((caller, number));
            return Ok(());
        };
        nic.reply(first, &[number]);
        nic.reply(caller, &[theirs]);
        nic.write(&[number + theirs], 0)
    }
}

#[test]
fn a_handler_replies_later_and_a_rank_that_has_returned_still_serves() {
    really(3, |world| {
        let (rank, window) = (world.rank() as u32, Window::new(world, &[0u32])?);
        let pairing = window.install(Pairing(None))?;
        if rank == 0 {
            return window.wait_while(0, 0).map(|sum| assert_eq!(sum, 3));
        }
        assert_says(window.call(&pairing, &[], 0), "give one number");
        for _ in 0..3 {
            assert_eq!(window.call(&pairing, &[rank], 0)?, [3 - rank]);
        }
        Ok(())
    });
}

#[test]
fn two_groups_connect_and_merge() {
    really(3, |world| {
        let (rank, is_alone) = (world.rank(), world.rank() == 2);
        let side = world.split(Some(is_alone.into()), 0)?.unwrap();
        let both = side.connect(0, world, if is_alone { 0 } else { 2 }, 0)?;
        let mut sum = [rank + 1];
        both.allreduce(&mut sum, Op::Sum)?;
        assert_eq!(sum, [3]);
        match is_alone {
            true => (0..2).try_for_each(|to| both.ssend(&[to; 9000], to, 4))?,
            false => assert_eq!(both.recv_vec::<usize>(Any, Any)?.0, [rank; 9000]),
        }
        let mut order = [0; 3];
        both.merge(!is_alone)?.allgather(&[rank], &mut order)?;
        assert_eq!(order, [2, 0, 1]);
        Ok(())
    });
}

#[test]
fn the_ranks_of_one_computer_share_a_node() {
    really(2, |world| world.split_by_node(Some(0)).map(|node| assert_eq!(node.unwrap().size(), 2)));
}

#[test]
fn communicators_beyond_those_that_have_a_real_twin_work_too() {
    really(1, |world| {
        let kept = (0..1100).map(|_| world.dup()).collect::<Result<Vec<_>>>()?;
        for (comm, is_real) in [(&kept[0], true), (&kept[1099], false)] {
            let mut data = [0u32];
            comm.sendrecv(&[9u32], 0, 3, &mut data, Any, Any)?;
            comm.allreduce(&mut data, Op::Sum)?;
            assert_eq!((data, comm.last_algorithm().is_none()), ([9], is_real));
        }
        Ok(())
    });
}

#[test]
fn what_a_real_mpi_refuses_is_an_error_that_leaves_the_rank_usable() {
    really(2, |world| {
        // Open MPI takes every tag.
        if env::var_os("OMPI_COMM_WORLD_RANK").is_none() {
            assert_says(world.send(&[0u8], 0, i32::MAX), "this MPI takes up to");
        }
        if world.rank() == 0 {
            (0..4).try_for_each(|_| world.send(&[1u8; 6], 1, 0))?;
            world.send(&[1u8; 6], 1, 2)?;
            let cancelled = world.scope(|scope| scope.issend(&[1u8], 1, 1)?.cancel());
            assert_says(cancelled, "cannot be cancelled on a real MPI");
            // Nobody receives that one, nor this.
            return world.send(&[1u8; 6], 1, 1);
        }
        assert_says(world.recv(&mut [0u8; 2], 0, 0), "longer than the buffer");
        assert!(matches!(world.recv(&mut [0u32; 2], 0, 0), Err(Error::TypeMismatch { .. })));
        assert_eq!(world.probe(0, Any)?.bytes(), 6);
        assert!(matches!(world.recv(&mut [0u16; 2], 0, 0), Err(Error::Truncated { sent: 3, .. })));
        assert_eq!(world.recv(&mut [0u16; 4], Any, 0)?.count(), 3);
        assert_eq!(world.mprobe::<u16>(0, 2)?.status().count(), 3);
        Ok(())
    });
}

#[test]
fn ranks_share_files_and_print() {
    really(2, |world| {
        let mut id = [std::process::id()];
        world.bcast(&mut id, 0)?;
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("native-{}", id[0]));
        let file = world.open(&path, Access::Append)?;
        (0..500).try_for_each(|_| file.write_at(&[world.rank() as u8; 3], 0))?;
        assert_says(world.open(path.join("below"), Access::Read), "cannot open");
        world.barrier()?;
        let mut bytes = [9; 3001];
        assert_eq!(file.read_at(&mut bytes, 0)?, 3000);
        assert_eq!(bytes.iter().filter(|&&byte| byte == 1).count(), 1500);
        world.barrier()?;
        if world.rank() == 0 {
            fs::remove_file(path)?;
        }
        world.println("done")
    });
}

#[test]
fn a_rank_s_error_ends_the_job_with_its_message() {
    aborts("out of coffee", |world| match world.rank() {
        0 => world.barrier(),
        _ => Err(Error::program("out of coffee")),
    });
}

#[test]
fn a_rank_s_panic_ends_the_job_as_when_it_counts_a_probed_message() {
    aborts("use `bytes`, not `count`", |world| match world.rank() {
        0 => world.ssend(&[1u32], 1, 0),
        _ => world.probe(0, 0).map(|status| assert_eq!(status.count(), 1)),
    });
}
