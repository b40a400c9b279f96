//! `midplane bench`, against the sums that plain MPI programs of the same patterns print.

use serde_json::Value;

use crate::cli::{fails, json};

const PATTERNS: [&str; 8] =
    ["pingpong", "barrier", "bcast", "reduce", "allreduce", "allgather", "alltoall", "halo"];

fn rows(line: &str) -> Vec<Value> {
    json(&format!("bench {line}"))["rows"].as_array().unwrap().clone()
}

fn number(row: &Value, key: &str) -> f64 {
    row[key].as_f64().unwrap()
}

/// The `check` of a pattern, worked out without any messages.
fn expected(pattern: &str, ranks: u64, bytes: u64, iters: u64) -> u64 {
    let all = |of: &dyn Fn(u64, u64) -> u64, count: u64| -> u64 {
        (0..ranks).map(|rank| (0..count).map(|other| of(rank, other)).sum::<u64>()).sum()
    };
    match (pattern, bytes) {
        ("barrier", _) | ("pingpong", 0) => iters,
        ("pingpong", _) => 2 * iters % 256,
        (_, 0) => 0,
        ("bcast", _) => all(&|_, step| (step + 1) % 256, iters),
        ("reduce" | "allreduce", _) => {
            all(&|rank, step| (rank + step + step % (bytes / 8)) % 7, iters)
        }
        ("allgather", _) => all(&|_, from| (from + 1) * (3 * from % 251), ranks),
        ("alltoall", _) => all(&|to, from| (from + 1) * ((3 * from + to) % 251), ranks),
        // Each rank is seen once through each face, and the faces weigh 1 to 6.
        _ => all(&|rank, step| 21 * ((rank + step) % 251), iters),
    }
}

#[test]
fn checks_equal_those_of_the_c_programs_under_another_mpi() {
    for (line, check) in [
        ("pingpong --bytes 8 --iters 2000 --machine bgl:2x2x2", 160),
        ("allreduce --bytes 8 --iters 200", 307_194),
        ("halo --bytes 2K --iters 20", 26_413_800),
        ("bcast --bytes 64K --iters 20", 107_520),
        ("alltoall --bytes 256 --iters 2", 8_407_616_807u64),
    ] {
        assert_eq!(rows(&format!("{line} --carrier fibers"))[0]["check"], check, "{line}");
    }
}

#[test]
fn every_algorithm_of_every_pattern_moves_the_right_data_on_odd_machines() {
    for (machine, ranks) in [
        ("bgl:1x1x1", 1),
        ("bgl:2x1x1", 2),
        ("bgl:3x2x1,mesh", 6),
        ("bgl:3x2x3", 18),
        ("rhinet1:3", 3),
        ("rhinet2:11", 11),
    ] {
        for pattern in PATTERNS.into_iter().filter(|&pattern| ranks > 1 || pattern != "pingpong") {
            let (sizes, count) = match pattern {
                "barrier" => ("0", 1),
                "reduce" | "allreduce" => ("0,8,4000", 3),
                _ => ("0,1,13,4001", 4),
            };
            let line =
                format!("{pattern} --machine {machine} --bytes {sizes} --iters 3 --algorithm all");
            let rows = rows(&line);
            assert!(rows.len() >= count, "{line}");
            for row in rows {
                let check = expected(pattern, ranks, row["bytes"].as_u64().unwrap(), 3);
                assert_eq!(row["check"], check, "{line}: {row}");
            }
        }
    }
}

#[test]
fn with_no_algorithm_named_there_is_one_row_a_size() {
    let rows = rows("bcast --machine bgl:2x2x2 --bytes 8,1K,64K");
    assert_eq!(rows.iter().map(|row| &row["bytes"]).collect::<Vec<_>>(), [8, 1024, 65_536]);
    for row in &rows {
        let moved = number(row, "bandwidth_mb_s") * number(row, "latency_us");
        assert!((moved / number(row, "bytes") - 1.0).abs() < 1e-9, "{row}");
    }
}

#[test]
fn named_algorithms_run_side_by_side_in_the_order_given() {
    let line = "bcast --machine bgl:4x4x2 --bytes 4K --algorithm";
    let all = rows(&format!("{line} all"));
    let names = [all.last().unwrap(), &all[0]].map(|row| row["algorithm"].as_str().unwrap());
    let two = rows(&format!("{line} {}", names.join(",")));
    assert_eq!(two.iter().map(|row| &row["algorithm"]).collect::<Vec<_>>(), names);
    assert_ne!(two[0]["latency_us"], two[1]["latency_us"]);
}

#[test]
fn put_is_timed_one_way_and_get_there_and_back() {
    for machine in ["bgl:3x2x1", "rhinet2:6"] {
        let [put, get] = ["put", "get"].map(|pattern| {
            rows(&format!("{pattern} --machine {machine} --bytes 1,8,5001 --peer 4"))
        });
        let ratio = number(&get[1], "latency_us") / number(&put[1], "latency_us");
        assert!((1.5..2.1).contains(&ratio), "{machine}: {ratio}");
    }
    let put = rows("put --machine rhinet2:2 --bytes 8,1M --iters 10");
    assert!((number(&put[0], "latency_us") / 1.74 - 1.0).abs() < 0.05);
    assert!((number(&put[1], "bandwidth_mb_s") / 470.0 - 1.0).abs() < 0.05);
}

#[test]
fn pingpong_reports_half_a_round_trip_and_a_far_peer_takes_longer() {
    let line = "bench pingpong --machine bgl:8x1x1 --bytes 8 --iters 500 --peer";
    let [near, far] = [1, 4].map(|peer| json(&format!("{line} {peer}")));
    let latency = |run: &Value| number(&run["rows"][0], "latency_us");
    assert!((latency(&near) * 1000.0 / number(&near, "simulated_us") - 1.0).abs() < 0.01);
    assert!((latency(&far) - latency(&near) - 0.3).abs() < 0.015);
}

#[test]
fn every_iteration_is_emulated() {
    let packets = |iters: u64| {
        let run = json(&format!("bench pingpong --machine bgl:2x1x1 --bytes 8 --iters {iters}"));
        run["counters"]["packets"].as_u64().unwrap()
    };
    assert_eq!((packets(1), packets(777)), (2, 2 * 777));
}

#[test]
fn requests_that_cannot_be_met_are_refused() {
    for (line, words) in [
        ("pingpong --peer 0", "1 to 511"),
        ("pingpong --peer 512", "1 to 511"),
        ("pingpong --machine bgl:1x1x1", "two ranks"),
        ("pingpong --algorithm tree", "leave --algorithm out"),
        ("pingpong --iters 0", "1 or more"),
        ("pingpong --bytes lots", "--bytes"),
        ("put --bytes 0", "1 or more"),
        ("bcast --peer 3", "only pingpong"),
        ("bcast --algorithm magic", "tree"),
        ("barrier --bytes 8", "no data"),
        ("allreduce --bytes 12", "multiple of 8"),
        ("alltoall --bytes 1M --machine bgl:full", "of memory"),
    ] {
        fails(&format!("bench {line}"), 2, words);
    }
}
