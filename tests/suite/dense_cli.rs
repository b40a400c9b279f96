//! The matrix commands and `midplane net`, with the files that they read and write.

use std::fs;

use midplane::hybrid::Matrix;
use tempfile::TempDir;

use crate::cli::{command, fails, json, printed};

const ARRAY: &str = "%%MatrixMarket matrix array real general\n3 3\n4\n2\n0\n2\n10\n-3\n0\n-3\n5\n";
const SYMMETRIC: &str = "%%MatrixMarket matrix coordinate real symmetric\n% a remark\n3 3 5\n\
                         1 1 4\n2 1 2\n2 2 1.0D1\n3 2 -3\n3 3 5\n";

/// Writes a file, and gives its path.
fn file(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    path.display().to_string()
}

#[test]
fn each_command_gives_its_rate_and_residual_and_the_same_times_without_arithmetic() {
    for name in ["gemm", "gemm --split f=3,nb=10,na=2", "gemm --split auto", "cholesky", "lu", "qr"]
    {
        let [mut real, mut timed] =
            ["--jobs 1", "--timing-only"].map(|it| json(&format!("{name} --n 130 {it}")));
        assert_eq!(
            (&real["format"], &real["machine"]),
            (&1.into(), &"hybrid:cores=6,gpus=2".into())
        );
        assert!(
            real["gflops"].as_f64().unwrap() > 0.0 && real["simulated_us"].as_f64().unwrap() > 0.0
        );
        assert!((1e-6..30.0).contains(&real["residual"].take().as_f64().unwrap()));
        timed["host"] = real["host"].clone();
        assert_eq!(real, timed);
    }
    let host =
        json("cholesky --n 300 --machine hybrid:host --precision f64 --blocks cpu=20,gpu=90");
    assert!(host["real_time"] == true && host["residual"].as_f64().unwrap() < 30.0);
}

#[test]
fn the_text_has_idle_shares_and_a_gantt_chart() {
    let text = printed(&mut command("cholesky --n 24000 --blocks 6 --policy study --timing-only"));
    let lines: Vec<&str> = text.lines().filter(|line| line.starts_with("core 0")).collect();
    let idle: f64 = lines[0].split_whitespace().nth_back(1).unwrap().parse().unwrap();
    let dots = lines[1].matches('.').count() as f64;
    assert!((100.0 * dots / 70.0 - idle).abs() < 8.0, "{text}");
    assert!(text.contains("GFLOPS") && text.contains("p potrf"), "{text}");
}

#[test]
fn factors_are_written_as_files_that_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let (a, out) = (file(&folder, "a.mtx", SYMMETRIC), folder.path().join("out.mtx"));
    let read = |name: &str| Matrix::<f64>::read_market(folder.path().join(name)).unwrap();
    json(&format!("cholesky --input {a} --blocks 2 --output {}", out.display()));
    assert_eq!(read("out.mtx").as_slice(), [2.0, 1.0, 0.0, 0.0, 3.0, -1.0, 0.0, 0.0, 2.0]);
    json(&format!("gemm --input {a} {a} --output {}", out.display()));
    assert_eq!(read("out.mtx").column(0), [20.0, 28.0, -6.0]);

    let b =
        file(&folder, "b.mtx", "%%MatrixMarket matrix array integer general\n2 2\n1\n2\n3\n4\n");
    json(&format!("lu --input {b} --output {}", out.display()));
    assert_eq!(read("out.P.mtx").as_slice(), [0.0, 1.0, 1.0, 0.0]);
    assert_eq!(read("out.L.mtx").as_slice(), [1.0, 0.5, 0.0, 1.0]);
    assert_eq!(read("out.U.mtx").as_slice(), [2.0, 0.0, 4.0, 1.0]);
    json(&format!("qr --input {b} --precision double --output {}", out.display()));
    assert!((read("out.R.mtx")[(0, 0)] * read("out.Q.mtx")[(1, 0)] - 2.0).abs() < 1e-15);
    fails(&format!("cholesky --input {a} --output {a}"), 2, "would replace");
}

#[test]
fn a_matrix_file_reads_the_same_in_every_layout_and_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| Matrix::<f32>::read_market(file(&folder, "a.mtx", bytes)).unwrap();
    let utf16: Vec<u8> =
        format!("\u{feff}{ARRAY}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let expected = read(&utf16);
    assert_eq!(expected.column(1), [2.0, 10.0, -3.0]);
    for text in [
        SYMMETRIC.to_uppercase().replace(' ', "\t"),
        SYMMETRIC.replace("2 1 2", "1, 2, +2."),
        format!("\u{feff}\n{}", ARRAY.replace('\n', " \r\n\r\n")),
        "%%MatrixMarket matrix array real symmetric\n3 3\n4\n2\n0\n10\n-3\n5".into(),
    ] {
        assert_eq!(read(text.as_bytes()), expected, "{text}");
    }
    let skew = b"%%MatrixMarket matrix coordinate pattern skew-symmetric\n2 2 1\n2 1\n";
    assert_eq!(read(skew).as_slice(), [0.0, 1.0, -1.0, 0.0]);
}

#[test]
fn unsigned_entries_are_read_and_repeated_ones_add_up_as_in_scipy() {
    let folder = tempfile::tempdir().unwrap();
    for text in [
        "array unsigned-integer general\n2 2\n4\n1\n1\n3",
        "coordinate real general\n2 2 5\n1 1 3.0\n1 1 1.0\n2 1 1.0\n1 2 1.0\n2 2 3.0",
        "coordinate real symmetric\n2 2 5\n2 1 -1\n1 1 4\n2 1 2\n2 2 1\n2 2 2",
    ] {
        let path = file(&folder, "a.mtx", format!("%%MatrixMarket matrix {text}"));
        assert_eq!(Matrix::<f32>::read_market(path).unwrap().as_slice(), [4.0, 1.0, 1.0, 3.0]);
    }
}

#[test]
fn a_net_that_would_be_far_too_large_is_refused_without_being_played() {
    for net in ["gemm", "cholesky", "lu", "qr"] {
        fails(&format!("net {net} --blocks 1000"), 2, "would make about");
    }
}

#[test]
fn a_bad_matrix_file_is_refused_with_its_line_and_leaves_no_output() {
    let folder = tempfile::tempdir().unwrap();
    for (text, words) in [
        (ARRAY.replace("10", "nan"), "line 7: `nan`, in row 2, column 2, is a NaN"),
        (ARRAY.replace("10", "1e99"), "too large for single precision"),
        (ARRAY.replace("10", "1,5"), "not a number"),
        (ARRAY.replace("10\n", ""), "line 2: the file ends after 8 of the 9"),
        (ARRAY.replace("4\n2\n0", "4 2 0"), "one entry a line"),
        (format!("{ARRAY}1\n"), "line 12: this is one entry more"),
        (ARRAY.replace("3 3", "99999999999 99999999999"), "from 1 to"),
        (ARRAY.replace("real", "complex"), "complex"),
        (
            ARRAY.replace("10", "1"),
            "a.mtx: the matrix is not positive definite: the pivot in row 2",
        ),
        (SYMMETRIC.replace("3 2 -3", "4 2 -3"), "line 7: `4 2 -3` must be a row from 1 to 3"),
        (SYMMETRIC.replace("3 2 -3", "1 2 2"), "mirror image"),
        (SYMMETRIC.replace("1 1 4", "2 2 3e38").replace("1.0D1", "3e38"), "add up to too much"),
        (SYMMETRIC.replace("symmetric", "general"), "not symmetric"),
        (String::new(), "%%MatrixMarket"),
    ] {
        let a = file(&folder, "a.mtx", text);
        fails(&format!("cholesky --input {a} --output {a}.out"), 2, words);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn bad_arguments_name_their_fix() {
    fails("lu --n 5 --blocks 6", 2, "1 to 5 blocks");
    fails("lu --n 0", 2, "1 or more");
    fails("lu --n 9999999999999 --timing-only", 2, "from 1 to 1000000");
    fails("lu --n 900000", 2, "--timing-only");
    fails("qr --n 24000 --blocks 5000 --timing-only", 2, "use fewer");
    fails("lu --n 100 --split auto", 2, "only gemm");
    fails("gemm --n 100 --split f=1", 2, "f=25,nb=30,na=4");
    fails("gemm --n 100 --policy best", 2, "earliest-finish");
    fails("gemm --n 100 --machine bgl:2x2x2", 2, "cores=6,gpus=2");
    fails("gemm --n 100 --machine hybrid:host --timing-only", 2, "real time");
    fails("gemm --n 100 --fault ber=1e-6", 2, "no network");
    fails("gemm --n 100 --time-limit 1us", 1, "--time-limit");
    fails("gemm --n 100 --gantt chart.png", 2, "chart.svg");
}

#[test]
fn an_edited_net_is_checked_drawn_and_really_run() {
    let folder = tempfile::tempdir().unwrap();
    let xml = printed(&mut command("net cholesky --xml"));
    let net = file(&folder, "mine.xml", xml.replace("cpu gpu", "cpu"));
    assert_eq!(json(&format!("net {net} --blocks 6 --draw {net}.svg"))["firings"]["gemm"], 20);
    assert!(
        fs::read_to_string(format!("{net}.svg")).unwrap().contains("guard i &gt; j and j &gt; k")
    );
    let uploads = |net: &str| {
        json(&format!("cholesky --n 9000 --blocks 6 --timing-only {net}"))["counters"]["uploads"]
            .clone()
    };
    assert!(uploads("") != 0 && uploads(&format!("--net {net}")) == 0);

    let net = file(&folder, "mine.xml", xml.replace("gemm_sub_nt", "gemm_add"));
    fails(&format!("cholesky --n 60 --blocks 3 --net {net}"), 1, "residual");
    let net = file(&folder, "mine.xml", xml.replace("i > j and", "i > j + 1 and"));
    fails(&format!("net {net}"), 2, "dead end");
    fails(&format!("lu --n 60 --net {net}"), 2, "declares 1 matrices");
}

#[test]
fn validate_has_the_studys_rows_within_ten_per_cent() {
    let report = json("validate hybrid");
    let rows = report["rows"].as_array().unwrap();
    let close = |row: &&serde_json::Value| row["error_percent"].as_f64().unwrap().abs() <= 10.0;
    let times = rows.iter().filter(|row| row["unit"] == "s");
    assert_eq!((times.clone().count(), times.filter(close).count()), (12, 11));
}

#[test]
fn a_split_for_one_gpu_gets_a_node_with_one_unless_a_machine_is_named() {
    let gemm = "gemm --n 16800 --split f=25,nb=30,na=4 --timing-only";
    assert_eq!(json(gemm)["machine"], "hybrid:cores=6,gpus=1");
    fails(&format!("{gemm} --machine hybrid"), 2, "nb must be 54");
}

#[test]
fn the_page_and_the_trace_name_the_mode_of_computation() {
    let folder = tempfile::tempdir().unwrap();
    for (machine, mode) in [("hybrid:cores=2,gpus=1", "declared"), ("hybrid:host", "measured")] {
        let line = format!("lu --n 60 --machine {machine} --report r.html --trace t.pftrace");
        printed(command(&line).current_dir(&folder));
        let [page, trace] = ["r.html", "t.pftrace"].map(|name| {
            String::from_utf8_lossy(&fs::read(folder.path().join(name)).unwrap()).into_owned()
        });
        assert!(page.contains(&format!("<dt>computation</dt><dd>{mode}</dd>")), "{machine}");
        assert!(trace.contains(&format!("(computation: {mode})")), "{machine}");
    }
}
