//! `midplane scale`, and `midplane map` on a user's program.

use std::fs;

use serde_json::Value;

use crate::cli::{command, fails, json, printed};
use crate::foreign::{self, Built};

/// What `line` prints with `--json`, where `PROGRAM` stands for the program.
fn json_of(program: &Built, line: &str) -> Value {
    let line =
        line.replacen(' ', " --json ", 1).replace("PROGRAM", &program.path.display().to_string());
    serde_json::from_str(&printed(command(&line).current_dir(&program.folder))).unwrap()
}

#[track_caller]
fn assert_column(study: &Value, key: &str, expected: [f64; 3]) {
    let found: Vec<f64> =
        study["rows"].as_array().unwrap().iter().map(|row| row[key].as_f64().unwrap()).collect();
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 0.01 * b.max(1.0));
    assert!(is_near && found.len() == 3, "{key}: {found:?}");
}

#[test]
fn strong_scaling_follows_amdahl_and_weak_scaling_follows_gustafson() {
    let Some(program) = foreign::build("amdahl.c") else { return };
    let study = |flags: &str| json_of(&program, &format!("scale -n 2..8 --compute free {flags}"));
    let strong = study("PROGRAM 10000 80000");
    assert_column(&strong, "time_us", [50e3, 30e3, 20e3]);
    assert_column(&strong, "speedup", [1.0, 5.0 / 3.0, 2.5]);
    assert_column(&strong, "efficiency", [1.0, 5.0 / 6.0, 0.625]);
    assert_eq!(strong, study("--jobs 3 PROGRAM 10000 80000"));

    let region = study("--region work PROGRAM 10000 80000");
    assert_column(&region, "time_us", [40e3, 20e3, 10e3]);
    assert_column(&region, "efficiency", [1.0; 3]);

    let weak = study("--weak PROGRAM {1000*n} {8000*n}");
    assert_column(&weak, "time_us", [10e3, 12e3, 16e3]);
    assert_column(&weak, "efficiency", [1.0, 10.0 / 12.0, 0.625]);
    assert_column(&weak, "speedup", [1.0, 20.0 / 12.0, 2.5]);

    let path = program.path.display();
    fails(
        &format!("scale -n 2,4 --region solve {path} 1 8 8"),
        2,
        "it has \"swap ends\", \"work\"",
    );
}

#[test]
fn a_region_divides_its_time_into_computing_and_communicating() {
    use midplane::{Duration, Options};
    let micros = Duration::from_micros;
    let machine: midplane::Machine = "bgl:2x1x1".parse().unwrap();
    let run = machine.run_with(&Options::new().time_regions(true), |world| {
        world.charge(micros(500));
        world.region("step", || {
            world.region("step", || world.charge(micros(100 + 200 * world.rank() as u64)));
            world.barrier()
        })
    });
    let [step] = run.as_ref().unwrap().regions() else { panic!("there is one name") };
    assert_eq!(step.computing, micros(200));
    assert!((micros(100)..micros(103)).contains(&step.communicating), "{step:?}");
    assert!((micros(300)..micros(303)).contains(&step.longest), "{step:?}");
}

#[test]
fn each_row_is_what_the_command_gives_alone_and_csv_has_the_same() {
    let line = "scale -n 2,4 --weak stencil --grid {8*x}x{8*y}x{8*z} --steps 2";
    let study: Value =
        serde_json::from_str(&printed(&mut command(&line.replacen(' ', " --json ", 1)))).unwrap();
    let row = &study["rows"][1];
    let alone = json("stencil --grid 16x16x8 --steps 2 --machine bgl:2x2x1");
    assert_eq!([&row["time_us"], &row["digest"]], [&alone["simulated_us"], &alone["digest"]]);
    let [time, computing, rest] =
        ["time_us", "computing_us", "communicating_us"].map(|key| row[key].as_f64().unwrap());
    assert!(computing > 0.0 && rest > 0.0 && (computing + rest - time).abs() < 1e-6, "{row}");

    let csv = printed(&mut command(&line.replacen(' ', " --csv ", 1)));
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(
        lines[0],
        "machine,ranks,time_us,speedup,efficiency,computing_us,communicating_us,digest"
    );
    assert!(lines.len() == 3 && lines[2].starts_with(&format!("bgl:2x2x1,4,{time},")), "{csv}");
}

#[test]
fn each_algorithm_of_a_benchmark_is_compared_with_its_own_first_row() {
    // `auto` changes its algorithm on the way.
    for flags in ["--algorithm=auto,binomial", "--carrier auto --algorithm all"] {
        let line = format!("scale --json -n 2,64 bench gather --bytes 8 --iters 1 {flags}");
        let study: Value = serde_json::from_str(&printed(&mut command(&line))).unwrap();
        let (firsts, lasts) = study["rows"].as_array().unwrap().split_at(2);
        assert_eq!(lasts.len(), 2, "{line}");
        for (first, last) in firsts.iter().zip(lasts) {
            let [before, after] = [first, last].map(|row| row["time_us"].as_f64().unwrap());
            assert_eq!(first["speedup"], 1.0, "{line}");
            assert!(
                (last["speedup"].as_f64().unwrap() * after / before - 1.0).abs() < 1e-9,
                "{line}"
            );
        }
    }
}

#[test]
fn a_machine_has_one_colour_in_every_plot_of_every_page() {
    let folder = tempfile::tempdir().unwrap();
    let colours = |machines: &str| {
        let line = format!("scale -n 2,4 {machines} --report p.html stencil --grid 8 --steps 1");
        printed(command(&line).current_dir(&folder));
        let page = fs::read_to_string(folder.path().join("p.html")).unwrap();
        let keys = page.match_indices("'></i>rhinet2:{n}");
        keys.map(|(at, _)| page[at - 7..at].to_owned()).collect::<Vec<_>>()
    };
    let first = colours("--machine rhinet2:{n} --machine lumi:{n}");
    assert!(first.len() == 4 && first.iter().all(|colour| *colour == first[0]), "{first:?}");
    assert_eq!(first, colours("--machine bgl:{n}x1x1 --machine lumi:{n} --machine rhinet2:{n}"));
}

#[test]
fn a_run_that_fails_leaves_the_rows_and_the_page_of_those_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let line =
        "scale -n 2,4,8 --csv --report p.html bench barrier --time-limit {1+1e5*(8-n)}ns --iters 1";
    let output = command(line).current_dir(&folder).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 1 + 2);
    assert!(folder.path().join("p.html").exists());
}

#[test]
fn a_study_that_cannot_work_says_why_before_any_run() {
    for (line, words) in [
        ("-n 8 stencil", "several numbers of ranks"),
        ("-n 8..2 stencil", "smaller number first"),
        ("-n 2,1024 ./a", "let the machine follow them"),
        ("-n 2,4 --machine bgl:2x2x1 stencil", "uses them all"),
        ("-n 2,4 stencil --grid {m}", "is no expression"),
        ("-n 2,4 --region a bench barrier", "leave out --region"),
        ("-n 2,4 --report no/p.html stencil", "no/p.html"),
        ("-n 2,4 ./missing", "there is no program"),
    ] {
        fails(&format!("scale {line}"), 2, words);
    }
}

#[test]
fn map_finds_a_better_place_for_the_ranks_of_a_c_program_on_part_of_a_machine() {
    let Some(program) = foreign::build("amdahl.c") else { return };
    let run = |map: &str| format!("run -n 24 --machine bgl:4x4x2 --map {map} PROGRAM 0 0 30000");
    let mapped = json_of(&program, &format!("map --out ring.map {}", run("random")));
    let [first, second] = ["random", "ring.map"].map(|map| json_of(&program, &run(map)));
    assert_eq!(mapped["map"]["before_us"], first["simulated_us"]);
    assert_eq!(mapped["map"]["after_us"], second["simulated_us"]);
    assert_eq!((&mapped["digest"], &mapped["map"]["improved"]), (&second["digest"], &true.into()));
    assert!(mapped["map"]["hops_after"].as_f64().unwrap() < 1.2, "{mapped}");
    let shared =
        json_of(&program, "map run -np 12 -ppn 2 --machine lumi:6 --map random PROGRAM 0 0 30000");
    assert_eq!((&shared["machine"], &shared["ranks"]), (&"lumi:6,ppn=2".into(), &12.into()));
    fails(&format!("map run -n 2 {} 0 0", program.path.display()), 2, "no message");
}
