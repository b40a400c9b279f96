//! The `midplane` command as a user meets it: flags, output, exit codes and signals.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// The command with `line` split at spaces, and no machine from the environment.
pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_midplane"));
    command.args(line.split_whitespace()).env_remove("MIDPLANE_MACHINE");
    command
}

/// What a command prints. It must succeed.
pub fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// What `line` prints with `--json`.
pub fn json(line: &str) -> Value {
    serde_json::from_str(&printed(command(line).arg("--json"))).unwrap()
}

/// Checks that `line` exits with `code`, prints no result, and has `words` in its message.
pub fn fails(line: &str, code: i32, words: &str) {
    let output = command(line).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{line}: {message}");
    assert!(message.contains(words), "{line}: {message}");
    assert!(output.stdout.is_empty(), "{line}");
}

#[test]
fn every_run_has_the_fixed_json_keys() {
    for line in ["stencil --grid 8", "bench halo --bytes 8"] {
        let run = json(&format!("{line} --machine bgl:2x2x2 --carrier fibers"));
        assert_eq!(run["format"], 1);
        assert_eq!(run["machine"], "bgl:2x2x2");
        assert_eq!(run["ranks"], 8);
        assert!(run["simulated_us"].as_f64().unwrap() > 0.0);
        assert!(u64::from_str_radix(run["digest"].as_str().unwrap(), 16).is_ok());
        assert!(run["counters"]["packets"].as_u64().unwrap() > 0);
        assert_eq!(run["host"]["carrier"], "fibers");
        assert!(run["host"]["seconds"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn auto_gives_a_benchmark_fibers_and_threads_can_still_be_had() {
    for (flag, carrier) in
        [("", "fibers"), ("--carrier auto", "fibers"), ("--carrier threads", "threads")]
    {
        let run = json(format!("bench barrier --machine bgl:2x2x2 {flag}").trim());
        assert_eq!(run["host"]["carrier"], carrier);
    }
}

#[test]
fn the_machine_comes_from_the_flag_then_the_variable_then_the_default() {
    let machine = |flag: &str, variable: &str| {
        let line = format!("bench barrier --iters 1 --json {flag}");
        let text = printed(command(&line).env("MIDPLANE_MACHINE", variable));
        serde_json::from_str::<Value>(&text).unwrap()["machine"].clone()
    };
    assert_eq!(machine("--machine bgl:3x1x1", "bgl:2x1x1"), "bgl:3x1x1");
    assert_eq!(machine("", "bgl:2x1x1"), "bgl:2x1x1");
    assert_eq!(machine("", ""), "bgl:8x8x8");
}

#[test]
fn bad_arguments_exit_with_2_and_say_what_would_be_right() {
    for (line, words) in [
        ("", "Usage"),
        ("stencil --machine cray", "bgl:XxYxZ"),
        ("stencil --machine missing.toml", "missing.toml"),
        ("stencil --jobs 0", "1 or more"),
        ("stencil --carrier pigeons", "fibers"),
        ("stencil --fault often", "ber="),
        ("stencil --map QRS", "XYZT"),
        ("stencil --time-limit soon", "--time-limit"),
        ("machines bgl:0x1x1", "bgl:0x1x1"),
    ] {
        fails(line, 2, words);
    }
}

#[test]
fn an_error_about_a_file_names_its_path() {
    let inputs = ["weights", "map", "machine", "restart"];
    let outputs = ["animation", "image", "trace", "report", "checkpoint"];
    let stencils = inputs.iter().chain(&outputs).map(|it| format!("stencil --grid 8 --{it} PATH"));
    let others = ["jobs PATH", "run PATH", "run -f PATH true", "map --out PATH stencil"];
    let others = others.into_iter().chain(["calibrate --machine lumi:2 -o x.toml PATH"]);
    for line in stencils.chain(others.map(String::from)) {
        fails(&line.replace("PATH", "no/such"), 2, "no/such");
    }
}

#[test]
fn a_run_that_fails_exits_with_1() {
    fails("bench pingpong --machine bgl:2x1x1 --time-limit 20us --json", 1, "--time-limit");
}

#[test]
fn machines_lists_the_presets_and_shows_each_parameter_with_unit_and_status() {
    let list = json("machines");
    let full = list["machines"].as_array().unwrap().iter().find(|it| it["name"] == "bgl:full");
    assert_eq!(full.unwrap()["ranks"], 65_536);
    let text = printed(&mut command("machines bgl:rack"));
    let hop = text.lines().find(|line| line.starts_with("torus.hop")).unwrap();
    assert_eq!(hop.split_whitespace().collect::<Vec<_>>()[1..4], ["100", "ns", "published"]);
    for parameter in json("machines bgl:rack")["parameters"].as_array().unwrap() {
        assert!(text.contains(parameter["name"].as_str().unwrap()));
        assert_eq!(parameter["status"] == "fitted", parameter["fitted_to"].is_string());
    }
}

#[test]
fn a_printed_machine_file_runs_like_its_text() {
    let (machine, folder) = ("bgl:3x2x1,mesh,torus.hop=250ns", tempfile::tempdir().unwrap());
    let file = folder.path().join("mine.toml");
    std::fs::write(&file, printed(&mut command(&format!("machines {machine} --toml")))).unwrap();
    let line = "bench halo --bytes 1K --json --machine";
    let from_file: Value = serde_json::from_str(&printed(command(line).arg(&file))).unwrap();
    assert_eq!(
        from_file["digest"],
        json(&format!("bench halo --bytes 1K --machine {machine}"))["digest"]
    );
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command("machines bgl:full").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_run_ends_quietly_once_its_output_pipe_has_closed() {
    let Some(endless) = crate::foreign::build("endless.c") else { return };
    let program = format!("run -q -n 2 {}", endless.path.display());
    // Neither would end in time by itself.
    for line in
        [&program, "bench alltoall --machine bgl:2x2x2 --bytes 8,16M --iters 99 --timing-only"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new("timeout");
        command.args(["100", env!("CARGO_BIN_EXE_midplane")]).args(line.split(' '));
        let output = command.stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(0), "{line}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("midplane:"), "{line}");
    }
}

#[cfg(unix)]
#[test]
fn a_long_run_shows_progress_and_ctrl_c_ends_it_with_the_time_reached() {
    let line = "bench pingpong --machine bgl:2x1x1 --bytes 8 --iters 1000000000 --json";
    let mut child = command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    let (mut progress, mut rest) = (String::new(), String::new());
    stderr.read_line(&mut progress).unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    stderr.read_to_string(&mut rest).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(progress.contains("/1000000000 iterations") && progress.contains("s of virtual time"));
    assert!(rest.contains("interrupted at") && !rest.contains("at 0 s"), "{rest}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(130), 0));
}

#[test]
fn the_examples_in_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let manual = include_str!("../../docs/commands.md");
    let lines: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("$ midplane ")).collect();
    assert!(lines.len() >= 6);
    for line in lines {
        let (line, file) = line.split_once(" > ").unwrap_or((line, "printed"));
        let text = printed(command(line).current_dir(&folder));
        assert!(!text.is_empty(), "{line}");
        std::fs::write(folder.path().join(file), text).unwrap();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_limit_on_addresses_a_run_works_or_is_refused() {
    for carrier in ["threads", "fibers"] {
        for (mib, code) in [(150, 2), (600, 0), (1000, 0)] {
            let line = format!("bench barrier --iters 1 --carrier {carrier}");
            let script = format!("ulimit -v {}; exec \"$0\" {line}", mib << 10);
            let mut shell = Command::new("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_midplane")]);
            let output = shell.env_remove("MIDPLANE_MACHINE").output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(code), "{script}: {message}");
            assert_eq!(message.contains("ulimit -v"), code == 2, "{script}: {message}");
        }
    }
}
