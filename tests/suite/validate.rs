//! `midplane validate`. `.ci/run` runs all its rows; these tests take a few quick ones.

use serde_json::Value;

use crate::cli::{command, fails, json, printed};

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

#[test]
fn a_changed_part_misses_its_rows_and_the_exit_code_is_1() {
    let output = command("validate bgl.latency bgl.bandwidth --set torus.link=350MB/s --json")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&found["passed"], &found["rows"][1]["passed"]), (&false.into(), &false.into()));
    assert!(String::from_utf8_lossy(&output.stderr).contains("bgl.bandwidth"));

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
