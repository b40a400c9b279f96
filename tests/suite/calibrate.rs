//! `midplane calibrate`. No test here depends on how fast the host is.

use midplane::{Machine, Provenance};

use crate::cli::{command, fails, json, printed};

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[test]
fn the_host_becomes_a_machine_file_that_runs_and_says_what_was_measured() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("host.toml").display().to_string();
    let printed = json(&format!("calibrate --host --seconds 0 -o {path}"));
    let machine: Machine = path.parse().unwrap();
    assert_eq!((&printed["format"], &printed["file"]), (&1.into(), &path.as_str().into()));
    assert_eq!(printed["machine"], machine.to_string());
    assert!(machine.to_string().starts_with("node:"));
    assert!(machine.ranks() <= std::thread::available_parallelism().unwrap().get());
    assert_eq!(printed["parameters"], json(&format!("machines {path}"))["parameters"]);

    let parameters = machine.parameters();
    let status = |name| parameters.iter().find(|it| it.name == name).unwrap().status;
    // The range of each of these takes whatever a busy host may give.
    for name in ["node.clock", "node.memory", "memory.core_bandwidth", "library.exp"] {
        assert!(matches!(status(name), Provenance::Fitted(_)), "{name}");
    }
    assert_eq!(status("io.link"), Provenance::Assumed);
    assert_eq!(json(&format!("stencil --grid 8 --machine {path}"))["ranks"], machine.ranks());
}

#[test]
fn bad_arguments_are_refused_before_anything_is_measured() {
    fails("calibrate -o host.toml", 2, "--host");
    fails("calibrate --host", 2, "--output");
    fails("calibrate --host -o host.toml --seconds 9999", 2, "3600");
    fails("calibrate --host -o no/such/folder/host.toml", 2, "its folder does not exist");
}

#[test]
fn a_heading_counts_the_changed_parameters_where_they_are_too_many_to_show() {
    let parameters = "node:2".parse::<Machine>().unwrap().parameters();
    let cycles = parameters.iter().filter(|it| it.unit == "cycles").take(13);
    let changes: String = cycles.map(|it| format!(",{}=777", it.name)).collect();
    let text = printed(&mut command(&format!("machines node:2{changes}")));
    assert!(text.contains("node:2 with 13 parameters changed, 2 ranks"), "{text}");
}

/// The system that the benchmarks below are taken to have run on.
const REAL: &str =
    "nic.latency=700ns,nic.bandwidth=12GB/s,software.operand=3,software.eager_limit=4K";

/// The sizes and the mean times of `bench ARGUMENTS --method osu`.
fn times(arguments: &str) -> Vec<(u64, f64)> {
    let found =
        json(&format!("bench {arguments} --method osu --timing-only --iters 1 --network flow"));
    let row =
        |row: &serde_json::Value| (row["bytes"].as_u64().unwrap(), row["avg_us"].as_f64().unwrap());
    found["rows"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_fit_to_osu_and_imb_output_finds_the_system_and_predicts_a_job_that_it_has_not_seen() {
    let folder = tempfile::tempdir().unwrap();
    let [osu, imb, start, fitted] = ["osu.txt", "imb.txt", "start.toml", "fitted.toml"]
        .map(|name| folder.path().join(name).display().to_string());
    let mut text = "\u{feff}# OSU MPI Latency Test v7.4\r\n# Size Avg Latency(us)\r\n".to_owned();
    for (bytes, time) in times(&format!("pingpong --bytes 64..1M --machine fattree:2,{REAL}")) {
        text += &format!("{bytes:<10}{time:>18.2}\r\n");
    }
    std::fs::write(&osu, text).unwrap();
    let mut text = "# Benchmarking Exchange\n# Benchmarking Allreduce\n# #processes = 4\n\
                    #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n"
        .to_owned();
    for (bytes, time) in
        times(&format!("allreduce --type f32 --bytes 8,2K,64K,1M --machine fattree:4,{REAL}"))
    {
        text += &format!("{bytes} 1000 0.01 9999.99 {time:.2}\n");
    }
    std::fs::write(&imb, text).unwrap();
    let own = "format = 1\nmachine = \"fattree:2\"\n[node]\nclock = \"2500 MHz published\"\n";
    std::fs::write(&start, own).unwrap();

    let found = json(&format!("calibrate --machine {start} -o {fitted} {osu} {imb}@8"));
    let percent = |key: &str| found[key].as_f64().unwrap();
    assert!(
        percent("median_error_before_percent") > 25.0 && percent("median_error_percent") < 2.0,
        "{found}"
    );
    assert_eq!(
        (&found["series"][1]["job"], &found["series"][1]["ranks"]),
        (&"fattree:8".into(), &4.into())
    );
    let parameters = fitted.parse::<Machine>().unwrap().parameters();
    let find = |name| parameters.iter().find(|it| it.name == name).unwrap();
    assert_eq!(find("software.eager_limit").value, 4096.0);
    assert_eq!(
        find("nic.bandwidth").status,
        Provenance::Fitted("measured times of pingpong and allreduce")
    );
    assert_eq!(
        (find("node.clock").status, find("io.link").status),
        (Provenance::Published, Provenance::Assumed)
    );

    let sweep = "reduce --type f32 --bytes 8,16K,4M --machine";
    let real = times(&format!("{sweep} fattree:32,{REAL}"));
    for ((bytes, ours), (_, real)) in times(&format!("{sweep} {fitted}:32")).into_iter().zip(real) {
        assert!((ours / real - 1.0).abs() < 0.1, "{bytes} B: {ours} us against {real}");
    }
}

#[test]
fn a_fit_that_cannot_be_made_says_why_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] =
        ["in.txt", "out.toml"].map(|name| folder.path().join(name).display().to_string());
    let imb =
        "# Benchmarking Bcast\n# #processes = 8\n#bytes #repetitions t_avg[usec]\n8 1000 2.5\n";
    let two = "machine,operation,nodes,bytes,us\nlumi,bcast,2,8,1\narcher2,bcast,2,8,1\n";
    for (content, arguments, words) in [
        ("hello\n", "", "has no measurements"),
        ("# OSU MPI-CUDA Latency Test v7.4\n", "", "only osu mpi-cuda latency"),
        (imb, "", "in.txt:1: 8 ranks do not fit"),
        (imb, "@8,pnp=2", "pnp"),
        (imb, "@8 --fit packet.payload", "no time and no rate"),
        (imb, "@8 --fit nic.latncy", "no such parameter"),
        (two, "", "in.txt:3: this row is of \"archer2\""),
    ] {
        std::fs::write(&input, content).unwrap();
        fails(&format!("calibrate --machine fattree:4 -o {output} {input}{arguments}"), 2, words);
        assert!(!std::path::Path::new(&output).exists());
    }
    fails(&format!("calibrate --machine fattree:4 -o {input} {input}"), 2, "another name");
    fails(&format!("calibrate --machine fattree:4 -o {output} {input}.none"), 2, "in.txt.none");
    fails(&format!("calibrate --machine fattree:4 -o {output}"), 2, "OUTPUT");
}

#[test]
fn a_fit_to_a_stream_that_is_faster_than_the_links_is_doubted() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] =
        ["bw.txt", "out.toml"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&input, "# OSU MPI Bandwidth Test\n# Size Bandwidth (MB/s)\n1048576 90000\n")
        .unwrap();
    let line = format!("calibrate --machine fattree:2 --fit nic.bandwidth -o {output} {input}");
    let errors = String::from_utf8(command(&line).output().unwrap().stderr).unwrap();
    assert!(errors.contains("do not trust this fit") && errors.contains("bw.txt:1"), "{errors}");
}
