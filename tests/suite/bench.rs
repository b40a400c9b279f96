//! `midplane bench`, against the sums that plain MPI programs of the same patterns print.

use serde_json::Value;

use crate::cli::{command, fails, json, printed};

const PATTERNS: [&str; 29] = [
    "pingpong",
    "barrier",
    "bcast",
    "reduce",
    "allreduce",
    "allgather",
    "alltoall",
    "halo",
    "gather",
    "scatter",
    "scan",
    "reduce-scatter",
    "allgatherv",
    "alltoallv",
    "bandwidth",
    "iallreduce",
    "gatherv",
    "scatterv",
    "bibandwidth",
    "multi-pingpong",
    "message-rate",
    "neighbour-allgather",
    "neighbour-alltoall",
    "neighbour-allgatherv",
    "neighbour-alltoallv",
    "neighbour-alltoallw",
    "alltoallw",
    "fan-in",
    "fan-out",
];

/// The patterns that have a non-blocking form, with an `i` before their names.
const COLLECTIVES: &str = "barrier bcast reduce allreduce scan reduce-scatter gather gatherv scatter \
    scatterv allgather allgatherv alltoall alltoallv alltoallw neighbour-allgather \
    neighbour-allgatherv neighbour-alltoall neighbour-alltoallv neighbour-alltoallw";

/// Sizes that a pattern takes, on both sides of Blue Gene/L's eager limit, and how many they are.
fn sizes(pattern: &str) -> (&'static str, usize) {
    match pattern {
        "barrier" => ("0", 1),
        "reduce" | "allreduce" | "iallreduce" | "scan" | "reduce-scatter" => ("0,8,4000", 3),
        _ => ("0,1,13,4001", 4),
    }
}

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
        ("barrier", _) | ("pingpong" | "multi-pingpong", 0) => iters,
        ("pingpong" | "multi-pingpong", _) => 2 * iters % 256,
        (_, 0) => 0,
        ("bcast", _) => all(&|_, step| (step + 1) % 256, iters),
        ("bandwidth" | "bibandwidth" | "message-rate", _) => {
            (1..=iters).map(|value| 64 * (value % 256)).sum()
        }
        ("fan-in" | "fan-out", _) => (ranks - 1) * expected("bandwidth", ranks, bytes, iters),
        ("gather" | "gatherv", _) => (0..ranks).map(|from| (from + 1) * (3 * from % 251)).sum(),
        ("scatter" | "scatterv", _) => (0..ranks).map(|to| to % 251).sum(),
        ("scan", _) => {
            let term = |rank, step| (rank + step + step % (bytes / 8)) % 7;
            all(&|last, step| (0..=last).map(|rank| term(rank, step)).sum(), iters)
        }
        ("reduce-scatter", _) => {
            let element = |to, step| to * (bytes / 8) + step % (bytes / 8);
            all(
                &|to, step| (0..ranks).map(|rank| (rank + step + element(to, step)) % 7).sum(),
                iters,
            )
        }
        ("reduce" | "allreduce" | "iallreduce", _) => {
            all(&|rank, step| (rank + step + step % (bytes / 8)) % 7, iters)
        }
        ("allgather" | "allgatherv", _) => all(&|_, from| (from + 1) * (3 * from % 251), ranks),
        ("alltoall" | "alltoallv" | "alltoallw", _) => {
            all(&|to, from| (from + 1) * ((3 * from + to) % 251), ranks)
        }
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
        ("bgl:3x1x1,mode=vn", 6),
        ("node:5", 5),
    ] {
        let has_peer = |it: &str| {
            ["pingpong", "bandwidth", "rate", "fan"].iter().any(|part| it.contains(part))
        };
        for pattern in PATTERNS.into_iter().filter(|&pattern| ranks > 1 || !has_peer(pattern)) {
            let (sizes, count) = sizes(pattern);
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
fn timing_only_gives_the_same_times_counters_and_digest_for_every_pattern_and_algorithm() {
    for (machine, flags) in [
        ("bgl:3x2x1", ""),
        ("bgl:3x1x1,mode=vn", "--method osu --check"),
        ("bgl:2x2x1,mode=vn", "--map TXYZ --fault ber=1e-5"),
        ("rhinet2:5", "--fault ber=1e-5"),
        ("node:6", "--method osu"),
        ("fugaku:2x2x1,ppn=3", "--method osu"),
        ("lumi:3,ppn=2", "--map random"),
    ] {
        for pattern in PATTERNS.into_iter().chain(["get", "io"]) {
            let more = if pattern == "barrier" { "" } else { ",9000" };
            let line = format!(
                "bench {pattern} --machine {machine} {flags} --bytes {}{more} --iters 2 \
                 --algorithm all --carrier fibers",
                sizes(pattern).0
            );
            let [mut real, mut dry] = ["", "--timing-only"].map(|it| json(&format!("{line} {it}")));
            for row in real["rows"].as_array_mut().unwrap() {
                assert!(row["check"].take().is_u64(), "{line}");
            }
            (real["host"], dry["host"]) = (Value::Null, Value::Null);
            assert_eq!(real, dry, "{line}");
        }
    }
}

#[test]
fn timing_only_runs_what_no_host_could_hold() {
    // The real buffers would take 16 TiB.
    let line = "alltoall --machine node:64,node.memory=16384G --bytes 2G --iters 1 --algorithm all";
    fails(&format!("bench {line}"), 2, "--timing-only");
    let rows = rows(&format!("{line} --timing-only"));
    assert_eq!(rows.len(), 3);
    // A rank sends at 10 GB/s.
    assert!(rows.iter().all(|row| number(row, "latency_us") > 63.0 * 2.1e5), "{rows:?}");
}

#[test]
fn the_osu_method_times_the_call_alone_on_every_rank() {
    let line = "bcast --machine bgl:8x1x1 --bytes 64 --algorithm binomial";
    let [whole, alone] = ["", "--method osu"].map(|it| rows(&format!("{line} {it}")).remove(0));
    let [min, avg, max] = ["min_us", "avg_us", "max_us"].map(|key| number(&alone, key));
    // The root leaves first, and the last leaf three steps on. The loop also has its barriers.
    assert!(0.0 < min && min < avg && avg < max && max < number(&whole, "latency_us"), "{alone}");
    assert_eq!((avg, &alone["check"]), (number(&alone, "latency_us"), &whole["check"]));
    assert!(whole.get("min_us").is_none());
}

#[test]
fn every_type_is_summed_rightly() {
    for (name, bytes) in [("i32", 404), ("f32", 404), ("f64", 808)] {
        for pattern in ["reduce", "allreduce", "scan", "reduce-scatter"] {
            let flags = "--machine bgl:3x1x1,mode=vn --iters 3 --algorithm all";
            for row in rows(&format!("{pattern} {flags} --type {name} --bytes {bytes}")) {
                assert_eq!(row["check"], expected(pattern, 6, 808, 3), "{pattern} {name}: {row}");
            }
        }
    }
}

#[test]
fn csv_has_the_rows_of_json_and_ranges_of_sizes_double() {
    let line = "bcast --machine bgl:2x2x1 --bytes 0..4,24..100,1K --method osu";
    let (rows, text) = (rows(line), printed(&mut command(&format!("bench {line} --csv"))));
    let sizes: Vec<_> = rows.iter().map(|row| &row["bytes"]).collect();
    assert_eq!(sizes, [0, 1, 2, 4, 24, 48, 96, 1024]);
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(lines.len(), 1 + rows.len());
    for (cells, row) in lines[1..].iter().zip(&rows) {
        assert_eq!([cells.len(), lines[0].len()], [row.as_object().unwrap().len(); 2]);
        for (&key, &cell) in lines[0].iter().zip(cells) {
            match row[key].as_f64() {
                // Reading JSON may change a number's last bit.
                Some(value) => {
                    assert!((cell.parse::<f64>().unwrap() - value).abs() <= value * 1e-15)
                }
                None => assert_eq!(row[key], cell),
            }
        }
    }
}

#[test]
fn the_osu_method_agrees_with_a_c_program_that_times_the_same_call() {
    let Some(program) = crate::foreign::build("osu_method.c") else { return };
    let nonblocking: Vec<_> = COLLECTIVES.split(' ').map(|it| format!("i{it}")).collect();
    let one_sided = "put-latency put-bandwidth put-bibandwidth get get-bandwidth accumulate \
                     get-accumulate fetch-and-op compare-and-swap";
    let plain = PATTERNS.into_iter().filter(|&it| it != "halo" && it != "iallreduce");
    let plain = plain.chain(nonblocking.iter().map(String::as_str)).chain(one_sided.split(' '));
    let persistent =
        ["bandwidth", "bibandwidth", "iallreduce", "ialltoallw", "ineighbour-alltoall"];
    let patterns = (plain.map(|it| (it, "plain")))
        .chain(persistent.map(|it| (it, "persistent")))
        .chain([("reduce-scatter", "counted")]);
    let mut misses = Vec::new();
    for (pattern, form) in patterns {
        for (machine, bytes) in [
            ("bgl:2x2x2", 8),
            ("bgl:2x2x2", 2048),
            ("rhinet2:8", 4096),
            ("lumi:4,ppn=2", 64),
            ("fugaku:2x2x2", 8192),
        ] {
            let bytes = match pattern {
                "barrier" | "ibarrier" => 0,
                "fetch-and-op" | "compare-and-swap" => 8,
                _ => bytes,
            };
            let line =
                format!("{pattern} --machine {machine} --bytes {bytes} --iters 10 --method osu");
            let (row, flags) = (
                rows(&line).remove(0),
                format!("--machine {machine} --compute free --carrier fibers"),
            );
            let times = program.run_with(&flags, &[pattern, &bytes.to_string(), form]).success();
            assert_eq!(times.lines().count(), 1 + usize::from(row.get("overall_us").is_some()));
            for (key, time) in ["latency_us", "overall_us"].into_iter().zip(times.lines()) {
                if (number(&row, key) / time.parse::<f64>().unwrap() - 1.0).abs() > 0.02 {
                    misses.push(format!("{line}: {key} is {}, and {time} in {form} C", row[key]));
                }
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn a_row_is_the_same_whatever_has_run_before_it() {
    for flags in ["alltoall --machine rhinet2:8", "bcast --machine lumi:4,ppn=2 --method osu"] {
        let sweep = json(&format!("bench {flags} --iters 2 --bytes 8K,64,8K,8K"));
        let [long, short] =
            ["8K", "64"].map(|it| json(&format!("bench {flags} --iters 2 --bytes {it}")));
        let alone = [&long, &short, &long, &long];
        assert_eq!(sweep["rows"], Value::from_iter(alone.map(|run| run["rows"][0].clone())));
        let packets = |run: &Value| run["counters"]["packets"].as_u64().unwrap();
        assert_eq!(packets(&sweep), alone.map(packets).iter().sum::<u64>());
    }
}

#[test]
fn the_output_says_which_barriers_a_row_includes() {
    for (line, included) in [
        ("bcast", "each"),
        ("alltoall", "last"),
        ("allreduce", "none"),
        ("bcast --method osu", "none"),
    ] {
        let line = format!("{line} --machine bgl:2x2x1 --bytes 8");
        assert_eq!(rows(&line)[0]["barrier"], included);
        let text = printed(&mut command(&format!("bench {line}")));
        assert_eq!(text.contains("barrier"), included != "none", "{text}");
    }
}

#[test]
fn every_non_blocking_collective_moves_the_right_data_and_reports_its_overlap() {
    for pattern in COLLECTIVES.split(' ') {
        let bytes = if pattern == "barrier" { 0 } else { 1600 };
        let line = format!("i{pattern} --machine bgl:3x2x1 --bytes {bytes} --iters 3");
        let [real, dry] = ["", "--timing-only"].map(|it| rows(&format!("{line} {it}")).remove(0));
        assert_eq!(real["check"], expected(pattern, 6, bytes, 3), "{line}");
        assert!(number(&real, "overall_us") > number(&real, "compute_us"), "{line}: {real}");
        assert_eq!(real["overlap_percent"], dry["overlap_percent"], "{line}");
    }
    // The tree works while the ranks compute. Steps in software wait for their rank.
    let overlap = |algorithm: &str| {
        let line = format!("iallreduce --machine bgl:2x2x2 --bytes 8K --algorithm {algorithm}");
        number(&rows(&line)[0], "overlap_percent")
    };
    assert!(overlap("tree") > 90.0 && overlap("ring") < 20.0);
}

#[test]
fn one_sided_streams_are_faster_than_single_calls_and_atomics_count_every_call() {
    let row =
        |line: &str| rows(&format!("{line} --machine rhinet2:3 --peer 2 --iters 4")).remove(0);
    for single in ["put", "get"] {
        let [one, many] = ["", "-bandwidth"].map(|it| row(&format!("{single}{it} --bytes 512")));
        assert!(number(&many, "bandwidth_mb_s") > 1.2 * number(&one, "bandwidth_mb_s"), "{many}");
    }
    let sized = ["accumulate", "get-accumulate", "put-latency", "put-bibandwidth"];
    let sized = sized.map(|it| format!("{it} --bytes 100"));
    for pattern in sized.iter().map(String::as_str).chain(["fetch-and-op", "compare-and-swap"]) {
        assert_eq!(row(pattern)["check"], 1 + 4, "{pattern}");
    }
}

#[test]
fn pairs_on_links_of_their_own_multiply_the_rate_of_one() {
    let row =
        |pattern: &str| rows(&format!("{pattern} --machine node:9 --bytes 64 --iters 2")).remove(0);
    let [one, many] = ["bandwidth", "message-rate"].map(row);
    let ratio = number(&many, "bandwidth_mb_s") / number(&one, "bandwidth_mb_s");
    assert!((ratio / 4.0 - 1.0).abs() < 0.05, "{ratio}");
    assert!(
        (number(&many, "messages_s") * 64e-6 / number(&many, "bandwidth_mb_s") - 1.0).abs() < 1e-9
    );
}

#[test]
fn all_algorithms_leave_out_a_costly_one_that_has_no_chance_and_say_so() {
    let line = "bench allreduce --bytes 8 --iters 3 --algorithm all";
    let sweep = json(line);
    assert_eq!(sweep["rows"].as_array().unwrap().len(), 4);
    assert_eq!(sweep["skipped"][0]["algorithm"], "ring");
    assert!(printed(&mut command(line)).contains("skipped ring: about"));
    assert!(json(&format!("{line} --machine bgl:4x4x2")).get("skipped").is_none());
}

#[test]
fn the_librarys_choice_is_near_the_best_where_protocols_and_links_decide() {
    for line in [
        "reduce --bytes 2K --machine rhinet2:64",
        "reduce-scatter --bytes 1K --machine bgl:4x2x2",
        "gather --bytes 64 --machine bgl:4x4x4",
        "gather --bytes 1K --machine fugaku:4x4x2",
        "reduce-scatter --bytes 1K --machine archer2:2,ppn=16",
        "alltoall --bytes 64 --machine archer2:6,ppn=8",
        "allreduce --bytes 8 --machine archer2:3,ppn=16",
        "allreduce --bytes 8K --machine rhinet1:20",
        "gather --bytes 4K --machine archer2:5,ppn=12",
        "allreduce --bytes 8K --machine bgl:2x2x2,mode=vn",
    ] {
        let times = |algorithm: &str| {
            let rows = rows(&format!("{line} --iters 2 --timing-only --algorithm {algorithm}"));
            rows.iter().map(|row| number(row, "latency_us")).fold(f64::INFINITY, f64::min)
        };
        assert!(times("auto") <= 1.1 * times("all"), "{line}");
    }
}

#[cfg(unix)]
#[test]
fn rows_print_as_they_finish_and_ctrl_c_keeps_them() {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};
    let line = "bench alltoall --machine bgl:2x2x2 --bytes 8,16M --iters 99 --timing-only";
    for form in ["--csv", "--json"] {
        let mut child = command(&format!("{line} {form}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
        if form == "--csv" {
            (0..2).for_each(|_| _ = stdout.read_line(&mut text).unwrap());
        } else {
            let done = |line: String| line.split('/').next().unwrap().parse::<u64>().unwrap();
            progress.find_map(|line| (done(line.unwrap()) >= 99).then_some(())).unwrap();
        }
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
        stdout.read_to_string(&mut text).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(130));
        match serde_json::from_str::<Value>(&text) {
            Ok(run) => {
                assert!(run["interrupted"] == true && run["rows"].as_array().unwrap().len() == 1)
            }
            Err(_) => assert!(form == "--csv" && text.lines().last().unwrap().starts_with("8,99,")),
        }
    }
}

#[test]
fn bandwidth_approaches_that_of_the_link() {
    let row = rows("bandwidth --machine node:2 --bytes 1M --iters 1 --timing-only").remove(0);
    assert!((number(&row, "bandwidth_mb_s") / 10_000.0 - 1.0).abs() < 0.02, "{row}");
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
        ("fetch-and-op --bytes 16", "one number"),
        ("message-rate --machine bgl:1x1x1", "two ranks"),
        ("bcast --peer 3", "only pingpong"),
        ("bcast --algorithm magic", "tree"),
        ("barrier --bytes 8", "no data"),
        ("allreduce --bytes 12", "multiple of 8"),
        ("allreduce --bytes 6 --type i32", "multiple of 4"),
        ("bcast --type f32", "leave --type out"),
        ("bcast --bytes 1M..8", "smaller size first"),
        ("bcast --csv --json", "--json"),
        ("allreduce --algorithm hierarchical", "several ranks on one"),
        ("alltoall --bytes 1M --machine bgl:full", "of memory"),
    ] {
        fails(&format!("bench {line}"), 2, words);
    }
}
