//! `midplane validate`. One ignored test, which `.ci/run` calls, runs all its rows. The others take
//! a few quick ones.

use serde_json::Value;

use crate::cli::{command, fails, json, printed};
use crate::foreign;

#[test]
fn each_row_shows_both_values_the_error_the_source_and_what_was_fitted() {
    let found = json("validate bgl.latency bgl.bandwidth");
    let [latency, bandwidth] = &found["rows"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        (&latency["fitted"], &bandwidth["fitted"]),
        (&"software.finish".into(), &Value::Null)
    );
    assert_eq!(
        (&bandwidth["status"], &bandwidth["source"]),
        (&"unconfirmed".into(), &"commonly quoted".into())
    );
    let [published, ours, error] =
        ["published", "emulated", "error_percent"].map(|key| bandwidth[key].as_f64().unwrap());
    assert!((published * (1.0 + error / 100.0) - ours).abs() < 1e-9);
    // A fitted row is no evidence.
    assert_eq!(found["median_error_percent"], error.abs());
    assert!(printed(&mut command("validate bgl.latency")).contains("Fitted: software.finish."));
}

/// The exit code of `validate ARGUMENTS --json`, and what it prints.
fn validate(arguments: &str) -> (i32, Value) {
    let output = command(&format!("validate {arguments} --json")).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

/// The whole table has the rows of the feature `hybrid`.
#[cfg(feature = "hybrid")]
#[test]
#[ignore = "it runs every row, which is slow"]
fn every_row_has_its_pinned_value_and_listing() {
    use std::{env, fs};

    const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/validate.txt");
    const HEAD: &str = "\
# Each row of `midplane validate`: its emulated value, and whether it is listed as a known miss.
# A stand-in's value depends on the C compiler's version, and is not pinned.
#
# A line changes only in a commit that says which model changed, and why.
# `MIDPLANE_REPIN=1 cargo test --test suite validate:: -- --ignored` rewrites them all.
";
    let output = command("validate --json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut table = format!("{HEAD}\n");
    for row in found["rows"].as_array().unwrap() {
        let [name, unit] = ["name", "unit"].map(|key| row[key].as_str().unwrap());
        let [is_listed, is_met] = ["listed", "passed"].map(|key| row[key].as_bool().unwrap());
        let listing = if is_listed { ", known miss" } else { "" };
        if row["stand_in"].is_string() {
            table += &format!("{name}: a stand-in{listing}\n");
            continue;
        }
        assert!(!(is_listed && is_met), "{name} is met now; take it off the list of known misses");
        // Single precision leaves out the last digits, which a host's maths library may change.
        let value = row["emulated"].as_f64().unwrap() as f32;
        table += &format!("{name}: {value} {unit}{listing}\n");
    }
    if env::var_os("MIDPLANE_REPIN").is_some_and(|value| value == "1") {
        return fs::write(TABLE, table).unwrap();
    }
    let pinned = fs::read_to_string(TABLE).unwrap();
    let only = |label: &str, these: &str, those: &str| -> String {
        let lines = these.lines().filter(|line| !those.lines().any(|other| other == *line));
        lines.map(|line| format!("  {label} {line}\n")).collect()
    };
    assert!(
        table == pinned,
        "the rows differ from tests/fixtures/validate.txt:\n{}{}If a model has changed on purpose, \
         run again with MIDPLANE_REPIN=1, and say in the commit which model and why.",
        only("old", &pinned, &table),
        only("new", &table, &pinned)
    );
}

#[test]
fn a_changed_part_misses_its_rows_and_the_exit_code_is_1() {
    let line = "bgl.bandwidth fft.raw.yz.16x16x16.paired --set torus.link=350MB/s";
    let (code, found) = validate(line);
    assert_eq!((code, &found["passed"]), (1, &false.into()));
    let bandwidth = &found["rows"][0];
    assert_eq!((&bandwidth["passed"], &bandwidth["known_miss"]), (&false.into(), &false.into()));

    let output = command(&format!("validate {line}")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 known, 1 not listed"));
    assert!(String::from_utf8_lossy(&output.stderr).ends_with("as known: bgl.bandwidth\n"));
}

#[test]
fn the_threshold_is_ten_per_cent_either_way() {
    for (hop, code) in [(89, 1), (91, 0), (109, 0), (111, 1)] {
        assert_eq!(validate(&format!("bgl.hop --set torus.hop={hop}ns")).0, code, "{hop} ns");
    }
}

#[test]
fn a_known_miss_is_shown_with_its_cause_and_counts_in_the_median_but_does_not_fail() {
    let (code, found) = validate("fft.raw.yz.16x16x16.paired");
    let row = &found["rows"][0];
    assert_eq!((code, &found["passed"]), (0, &true.into()));
    assert_eq!((&row["passed"], &row["known_miss"]), (&false.into(), &true.into()));
    assert_eq!(row["tolerance_percent"], 10.0);
    assert_eq!(found["overall_median_error_percent"], -row["error_percent"].as_f64().unwrap());
    let text = printed(&mut command("validate fft.raw.yz.16x16x16.paired"));
    assert!(text.contains("known miss") && text.contains(row["cause"].as_str().unwrap()), "{text}");
}

#[test]
fn a_known_miss_that_is_met_says_so() {
    let line = "validate fft.raw.yz.16x16x16.paired --set torus.injection=6.5us";
    let text = printed(&mut command(line));
    assert!(text.contains("Listed as a known miss, but met"), "{text}");
    let row = &json(line)["rows"][0];
    assert_eq!((&row["listed"], &row["known_miss"]), (&true.into(), &false.into()));
}

#[test]
fn a_bound_allows_nothing_on_its_wrong_side_and_anything_on_the_other() {
    for (line, code, errors) in [
        ("bgl.io --set io.link=122MB/s", 1, -10.0..0.0),
        ("bgl.io --set io.link=160MB/s", 0, 10.0..100.0),
        ("bgl.tree.bcast --set tree.hop=145ns", 1, 0.0..10.0),
        ("bgl.tree.bcast --set tree.hop=50ns", 0, -100.0..-10.0),
    ] {
        let (exit, found) = validate(line);
        let error = found["rows"][0]["error_percent"].as_f64().unwrap();
        assert!(exit == code && errors.contains(&error), "{line}: exit code {exit}, {error} %");
    }
}

#[test]
fn neither_a_bound_that_is_kept_nor_a_row_that_chose_the_arbitration_is_in_the_median() {
    let found = json("validate bgl.hot-spot bgl.bcast.line");
    assert!(found["rows"][0]["fitted"].as_str().unwrap().contains("arbitration"));
    assert!(found["overall_median_error_percent"].is_null());
}

#[test]
fn a_gain_that_does_not_appear_is_a_miss_by_all_of_it() {
    let row = &json("validate rhinet.routing.barrier")["rows"][0];
    assert_eq!((&row["passed"], &row["known_miss"]), (&false.into(), &true.into()));
    assert!(row["error_percent"].as_f64().unwrap() < -90.0, "{row}");
}

#[test]
fn the_stand_in_for_fftw_is_built_checked_and_counted_on_the_node() {
    if !foreign::has("cc") {
        return;
    }
    let (code, found) = validate("fftw.32 fftw.64 --jobs 2");
    let rows = found["rows"].as_array().unwrap();
    assert_eq!((code, rows.len()), (0, 2), "{found}");
    for (row, n) in rows.iter().zip([32_f64, 64.0]) {
        assert_eq!((&row["not_run"], &row["tolerance_percent"]), (&Value::Null, &25.0.into()));
        assert!(row["stand_in"].as_str().unwrap().contains("FFTW's place"), "{row}");
        // No FFT has fewer than about 3 N log2 N operations, and the core's peak is 2.8 GFLOPS.
        let least_millis = 3.0 * n.powi(3) * n.powi(3).log2() / 2.8e6;
        assert!(row["emulated"].as_f64().unwrap() > least_millis, "{row}");
    }
    let millis = |line| validate(line).1["rows"][0]["emulated"].as_f64().unwrap();
    assert_eq!(rows[0]["emulated"], millis("fftw.32"));
    assert!(millis("fftw.32 --set core.add_latency=50cycles") > 1.5 * millis("fftw.32"));
}

#[test]
fn the_stand_in_for_hpl_stays_under_the_rate_of_blas_that_it_restates() {
    if !foreign::has("cc") {
        return;
    }
    let (code, found) = validate("bgl.hpl --set library.blas=0.3");
    let row = &found["rows"][0];
    assert_eq!((code, &row["restates"]), (1, &"library.blas".into()), "{found}");
    assert!(row["stand_in"].as_str().unwrap().contains("timing only"), "{row}");
    assert!((22.5..30.0).contains(&row["emulated"].as_f64().unwrap()), "{row}");
}

#[test]
fn without_a_compiler_the_stand_ins_are_not_run_and_do_not_pass() {
    let without = |line: &str| command(line).env("MIDPLANE_CC", "no-such-cc").output().unwrap();
    let output = without("validate fftw.32 bgl.bandwidth --json");
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [bandwidth, fft] = &found["rows"].as_array().unwrap()[..] else { panic!("{found}") };
    assert!(output.status.success() && fft["not_run"].as_str().unwrap().contains("no-such-cc"));
    assert_eq!((&fft["passed"], &fft["emulated"]), (&false.into(), &Value::Null));
    let error = bandwidth["error_percent"].as_f64().unwrap();
    assert_eq!(found["overall_median_error_percent"], error.abs());

    let output = without("validate fftw hpl");
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(text.contains("Not run: there is no compiler") && text.contains("0 of 4"), "{text}");
    assert!(output.status.code() == Some(1) && errors.contains("no row was run"), "{errors}");
}

#[test]
fn an_unknown_row_or_parameter_is_refused() {
    fails("validate cray", 2, "no row's name holds");
    fails("validate bgl.hop --set torus.hip=1ns", 2, "has a parameter");
    fails("validate bgl.hop --set torus.hop=fast", 2, "torus.hop cannot be");
}

#[test]
fn every_parameter_names_its_source() {
    for machine in ["bgl:rack", "rhinet2:4", "hybrid:cores=6,gpus=2"] {
        for parameter in json(&format!("machines {machine}"))["parameters"].as_array().unwrap() {
            let source = parameter["source"].as_str().unwrap();
            assert_eq!(source == "assumed", parameter["status"] == "assumed", "{parameter}");
            assert!(parameter["status"] != "published" || source.len() > 20, "{parameter}");
        }
    }
}

#[test]
fn a_table_s_rows_are_those_of_bench_and_are_summed_up_by_system_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let [table, plot] =
        ["rows.csv", "errors.svg"].map(|name| folder.path().join(name).display().to_string());
    let bench =
        "bench allreduce --machine lumi:12,ppn=2,groups=3 --bytes 4K --algorithm ring --type i32";
    let time = json(&format!("{bench} --method osu --iters 1 --network flow"))["rows"][0]["max_us"]
        .as_f64()
        .unwrap();
    let text = format!(
        "\u{feff}Machine;Operation;Algorithm;Nodes;ranks_per_node;groups;bytes;us;over_ranks\r\n\
         lumi;allreduce;ring;12;2;3;4096;{};max\r\n\
         lumi;allreduce;default;4;1;1;8;1;max\r\n\
         lumi;alltoall;pairwise;2000;1;;8;1;max\r\n",
        time / 2.0
    );
    std::fs::write(&table, text).unwrap();
    let (code, found) = validate(&format!("--measurements {table} --plot {plot}"));
    assert_eq!((code, &found["rows"][0]["passed"]), (0, &false.into()), "{found}");
    let system = &found["systems"][0];
    assert!(
        (system["named"]["median_error_percent"].as_f64().unwrap() - 100.0).abs() < 1e-6,
        "{system}"
    );
    let counts = [
        &system["named"]["rows"],
        &system["default"]["rows"],
        &system["fitted"]["rows"],
        &system["not_run"],
    ];
    assert_eq!(counts, [1, 0, 1, 1]);
    let picture = std::fs::read_to_string(&plot).unwrap();
    assert!(picture.contains("lumi.allreduce.ring.12x2.4096: +100 %"), "{picture}");

    let own = folder.path().join("own.toml").display().to_string();
    std::fs::write(&own, "format = 1\nmachine = \"fattree:2,ppn=4\"\n").unwrap();
    std::fs::write(&table, format!("machine,operation,nodes,bytes,us\n{own},bcast,4,8,1\n"))
        .unwrap();
    assert_eq!(validate(&format!("--measurements {table}")).1["rows"][0]["machine"], "fattree:4");

    std::fs::write(&table, "machine,operation,nodes,bytes,us\n\nlumi,bcast,9999,8,1\n").unwrap();
    fails(&format!("validate --measurements {table}"), 2, "rows.csv, line 3: bad machine");
    fails(&format!("validate bgl.hop --plot {plot}"), 2, "draws the clusters' rows");
}
