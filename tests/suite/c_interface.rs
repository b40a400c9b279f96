//! The C interface's messages, datatypes and objects, with a real MPI as the oracle.

use crate::foreign::{self, Built, Ran};

/// What a program of `tests/programs/` prints on MPICH.
fn on_mpich(name: &str, ranks: usize) -> Option<String> {
    if !foreign::has("mpicc.mpich") {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    Ran::of(foreign::command("mpicc.mpich").arg(foreign::source(name)).arg("-o").arg(&program))
        .success();
    Some(
        Ran::of(foreign::command("mpirun.mpich").args(["-n", &ranks.to_string()]).arg(program))
            .success(),
    )
}

#[test]
fn every_kind_of_message_behaves_as_on_a_real_mpi() {
    let Some(program) = foreign::build("messages.c") else { return };
    for machine in ["bgl:2x1x1", "bgl:1x1x1,mode=vn", "rhinet2:2"] {
        assert_eq!(program.run(machine, 2, &[]).success(), "ok\n");
    }
    let Some(real) = on_mpich("messages.c", 2) else { return };
    assert_eq!(real, "ok\n");
}

#[test]
fn requests_go_through_the_states_that_they_do_on_a_real_mpi() {
    let Some(program) = foreign::build("requests.c") else { return };
    assert_eq!(program.run("bgl:2x1x1", 2, &[]).success(), "ok\n");
    let Some(real) = on_mpich("requests.c", 2) else { return };
    assert_eq!(real, "ok\n");
}

#[test]
fn random_datatypes_have_the_bounds_and_bytes_of_a_real_mpi() {
    let Some(program) = foreign::build("random_types.c") else { return };
    let Some(real) = on_mpich("random_types.c", 1) else { return };
    let ours = program.run_with("-n 1", &[]).success();
    assert_eq!(ours.lines().count(), 400);
    ours.lines().zip(real.lines()).for_each(|(ours, real)| assert_eq!(ours, real));
}

#[test]
fn attributes_info_handlers_and_large_counts_work() {
    let Some(program) = foreign::build("objects.c") else { return };
    assert_eq!(program.run("bgl:2x1x1", 2, &[]).success(), "ok\n");
}

/// Asserts that a program prints `ok` on both families of networks, and on MPICH.
fn is_ok_here_and_on_mpich(program: &Built, name: &str, ranks: usize) {
    for machine in ["bgl:2x2x1", "rhinet2:4"] {
        assert_eq!(program.run(machine, ranks, &[]).success(), "ok\n");
    }
    let Some(real) = on_mpich(name, ranks) else { return };
    assert_eq!(real, "ok\n");
}

#[test]
fn sessions_work_without_mpi_init_and_beside_it() {
    let Some(program) = foreign::build("sessions.c") else { return };
    is_ok_here_and_on_mpich(&program, "sessions.c", 4);
    let checked = |word| program.run_with("--check --machine bgl:2x2x1", &[word]);
    assert_eq!([checked("").success(), checked("init").success()], ["ok\n"; 2]);
    for (mistake, words) in [
        ("world", "exist only between MPI_Init and MPI_Finalize"),
        ("late", "called after MPI_Session_finalize"),
        ("open", "ended without MPI_Session_finalize"),
    ] {
        let Ran { status, stderr, .. } = checked(mistake);
        assert!(status != 0 && stderr.contains(words), "{mistake}: {stderr}");
    }
}

#[test]
fn partitions_arrive_however_each_side_divides_its_buffer() {
    let Some(program) = foreign::build("partitioned.c") else { return };
    is_ok_here_and_on_mpich(&program, "partitioned.c", 2);
    assert_eq!(program.run_with("--check --machine bgl:2x1x1", &[]).success(), "ok\n");
}

#[test]
fn partitions_travel_while_the_sender_computes_the_next() {
    let Some(program) = foreign::build("partitioned.c") else { return };
    let printed = program.run("bgl:2x1x1", 2, &["time"]).success();
    let delays: Vec<f64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    let [early, late, plain] = delays[..] else { panic!("{printed}") };
    // After the computation, only the last of eight partitions is left to travel.
    assert!((early / plain - 1.0 / 8.0).abs() < 0.02, "{printed}");
    assert!((late / plain - 1.0).abs() < 0.1, "{printed}");
}

#[test]
fn groups_of_one_run_connect_at_a_published_port() {
    let Some(program) = foreign::build("ports.c") else { return };
    for (machine, ranks) in [("bgl:3x2x1", 6), ("rhinet2:3", 3)] {
        assert_eq!(program.run(machine, ranks, &[]).success(), "ok\n");
    }
}

#[test]
fn external32_narrows_longs_and_wide_characters_or_refuses_them() {
    let Some(program) = foreign::build("external.c") else { return };
    assert_eq!(program.run("bgl:1x1x1", 1, &[]).success(), "ok\n");
}

#[test]
fn what_the_standard_leaves_open_works_as_on_mpich() {
    let Some(program) = foreign::build("leniency.c") else { return };
    is_ok_here_and_on_mpich(&program, "leniency.c", 2);
}

#[test]
fn empty_operations_keep_their_meaning_and_error_codes_are_removed_in_order() {
    let Some(program) = foreign::build("edges.c") else { return };
    assert_eq!(program.run("bgl:2x1x1", 2, &[]).success(), "ok\n");
}

#[test]
fn a_tool_that_asks_for_variables_gets_an_answer_and_goes_on() {
    let Some(program) = foreign::build("tool.c") else { return };
    is_ok_here_and_on_mpich(&program, "tool.c", 1);
}

#[test]
fn truncated_and_cancelled_messages_and_a_grid_of_no_axes_are_as_the_standard_says() {
    let Some(program) = foreign::build("corners.c") else { return };
    is_ok_here_and_on_mpich(&program, "corners.c", 2);
    let limited = program.run_with("--machine bgl:2x1x1 --buffer-limit 64K", &[]);
    assert_eq!(limited.success(), "ok\n");
}
