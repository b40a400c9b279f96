//! `midplane compare` and `midplane completions`.

use std::fs;

use assert_cmd::Command;
use serde_json::Value;

fn midplane(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_midplane"));
    command.args(line.split(' ')).env_remove("MIDPLANE_MACHINE");
    command.timeout(std::time::Duration::from_secs(120));
    command
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

fn json(line: &str) -> Value {
    serde_json::from_str(&printed(&mut midplane(line))).unwrap()
}

#[test]
fn each_row_is_what_the_command_gives_alone() {
    let stencil = "stencil --grid 16x16x16 --steps 2";
    let flags =
        "--machine bgl:2x2x2,torus.hop=80ns --map XYZT --map random --vary torus.hop=5x,50ns";
    let table = json(&format!("compare {flags} --json {stencil}"));
    let rows = table["rows"].as_array().unwrap();
    let cases = [("XYZT", 400), ("XYZT", 50), ("random", 400), ("random", 50)];
    assert_eq!(rows.len(), cases.len());
    let time = |row: &Value| row["time_us"].as_f64().unwrap();
    for (row, (map, hop)) in rows.iter().zip(cases) {
        let flags = format!("--machine bgl:2x2x2,torus.hop={hop}ns --map {map} --json");
        let alone = json(&format!("{stencil} {flags}"));
        assert_eq!((&row["time_us"], &row["digest"]), (&alone["simulated_us"], &alone["digest"]));
        assert!((row["speedup"].as_f64().unwrap() - time(&rows[0]) / time(row)).abs() < 1e-12);
    }
}

#[test]
fn links_twice_as_fast_halve_a_long_message_and_hardly_change_a_short_one() {
    let flags = "--machine bgl:4x1x1,mesh --vary torus.link=0.5x,1x --csv";
    let csv =
        printed(&mut midplane(&format!("compare {flags} bench pingpong --bytes 8,1M --iters 1")));
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines[0], "machine,ranks,torus.link,bytes,algorithm,latency_us,speedup");
    assert!(lines[4].starts_with("\"bgl:4x1x1,mesh\",4,1x,1048576,"), "{csv}");
    let speedup = |line: &str| line.rsplit(',').next().unwrap().parse::<f64>().unwrap();
    assert!(speedup(lines[2]) < 1.3 && (speedup(lines[4]) - 2.0).abs() < 0.05, "{csv}");
}

#[test]
fn the_plot_has_a_curve_for_each_family_or_else_bars_and_keeps_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let plot = |flags: &str| {
        let line = format!("compare {flags} --plot p.svg bench barrier");
        midplane(&line).current_dir(&folder).assert().success();
        fs::read_to_string(folder.path().join("p.svg")).unwrap()
    };
    let svg =
        plot("--machine bgl:2x1x1 --machine bgl:4x2x1 --machine rhinet2:2 --machine rhinet2:8");
    assert_eq!(svg.matches("<circle").count(), 4);
    assert!(["bgl", "rhinet2", "ranks"].iter().all(|it| svg.contains(&format!(">{it}</text>"))));

    fs::write(folder.path().join("<b>&.map"), "1 0 0 0\n0 0 0 0\n").unwrap();
    let svg = plot("--machine bgl:2x1x1 --map XYZT --map <b>&.map");
    assert!(svg.contains("map &lt;b&gt;&amp;.map") && !svg.contains("<b>"), "{svg}");
    assert_eq!(svg.matches("<rect").count(), 1 + 2);
}

#[test]
fn the_mode_of_computation_goes_to_every_run_and_every_form_names_it() {
    let Some(program) = crate::foreign::build("regions.c") else { return };
    for mode in ["measured", "free"] {
        let compare = |form: &str| {
            let line = format!("compare --machine bgl:2x2x1 -n 3,4 --compute {mode} {form}");
            printed(midplane(&line).arg(&program.path).current_dir(&program.folder))
        };
        let table: Value = serde_json::from_str(&compare("--json")).unwrap();
        assert_eq!([&table["compute"], &table["rows"][1]["compute"]], [mode; 2]);
        assert!(compare("--csv").lines().skip(1).all(|line| line.ends_with(&format!(",{mode}"))));
        assert!(compare("--plot p.svg").ends_with(&format!("computation    {mode}\n")));
        let plot = fs::read_to_string(program.folder.path().join("p.svg")).unwrap();
        assert!(plot.contains(&format!(">computation: {mode}<")));
    }
}

#[test]
fn a_comparison_that_cannot_work_says_why() {
    for (line, code, reason) in [
        ("stencil", 2, "nothing to compare"),
        ("--vary torus.hopp=1x,2x stencil", 2, "no parameter torus.hopp"),
        ("--vary torus.hop=1,2 stencil", 2, "torus.hop cannot be"),
        ("--vary torus.hop stencil", 2, "write a name and its values"),
        ("-n 2,4 stencil", 2, "uses the whole machine"),
        ("-n 2,4 validate", 2, "does not time one run"),
        ("-n 2,4 --seed 1 ./a", 2, "no flag --seed"),
        ("-n 2,4 ./missing", 2, "there is no program"),
        ("-n 2,4 --plot no/p.svg ./a", 2, "folder does not exist"),
        ("-n 2,4 --plot p.png ./a", 2, "--plot writes SVG only; name the file p.svg"),
        ("--map XYZT --map ZYXT --compute free stencil", 2, "leave out --compute"),
        ("--map XYZT --map ZYXT bench barrier --time-limit 1ns", 1, "passed the limit"),
    ] {
        let refused = midplane(&format!("compare {line}")).assert().code(code).stdout("");
        let said = String::from_utf8_lossy(&refused.get_output().stderr);
        assert!(said.contains(reason), "{line}: {said}");
    }
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = printed(&mut midplane("completions bash"));
    for (typed, word) in [("expl", "explore"), ("compare --va", "--vary")] {
        let ask = format!(
            "COMP_WORDS=(midplane {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _midplane midplane ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo $COMPREPLY"
        );
        let answer = printed(Command::new("bash").write_stdin(format!("{script}\n{ask}\n")));
        assert_eq!(answer.trim(), word);
    }
}

#[test]
fn a_name_that_a_spreadsheet_would_run_stays_text_in_csv() {
    let folder = tempfile::tempdir().unwrap();
    let mut compare = midplane("compare --csv --machine bgl:2x1x1");
    let names = ["=1.map", "+1.map", "-1.map", "@1,2.map"];
    for name in names {
        fs::write(folder.path().join(name), "1 0 0 0\n0 0 0 0\n").unwrap();
        compare.arg(format!("--map={name}"));
    }
    let csv = printed(compare.args(["bench", "barrier"]).current_dir(&folder));
    let mut rows = csv::Reader::from_reader(csv.as_bytes());
    let maps: Vec<String> = rows.records().map(|row| row.unwrap()[2].to_owned()).collect();
    assert_eq!(maps, names.map(|name| format!("'{name}")));
}
