//! How good the library's choice of algorithm is: its emulated time over that of the best one, for
//! every family of machines, every collective that has a choice, and sizes from short to long.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod support;

use std::process::ExitCode;

use serde_json::Value;
use support::{Arguments, Result, at_least, at_most, table};

const USAGE: &str = "\
usage: cargo bench --bench choice [-- WORD...]
  WORD  measure only the cases that hold every word, such as `lumi gather`";

/// The estimates were made with these in view.
const FITTED: &str = "\
    bgl:2x2x2 bgl:4x4x2 bgl:4x4x4 bgl:4x2x2,mode=vn bgl:4x3x2,mesh bgl:8x4x2 \
    bgl:2x2x2,mode=vn bgl:6x3x2 bgl:5x3x2 bgl:4x2x1,mode=vn bgl:3x3x1,mode=vn bgl:7x2x2 \
    bgl:6x4x2 bgl:5x4x1,mesh bgl:3x2x2,mode=vn bgl:7x3x2 bgl:4x4x3,mesh bgl:4x3x1,mode=vn \
    rhinet1:16 rhinet1:8 rhinet1:20 rhinet1:12 rhinet1:24 rhinet2:16 rhinet2:24 rhinet2:64 \
    rhinet2:32 rhinet2:12 rhinet2:16,topology=torus rhinet2:40 rhinet2:48 \
    rhinet2:20,topology=mesh node:16 node:24 node:12 node:20 fugaku:4x4x2 fugaku:2x2x2,ppn=4 \
    fugaku:4x3x2 fugaku:3x2x2,ppn=2 fugaku:6x3x2 fugaku:4x2x2,ppn=3 fugaku:5x3x2 \
    fugaku:4x3x1,ppn=4 lumi:32 lumi:4,ppn=8 lumi:12,ppn=4 lumi:7 lumi:20 lumi:6,ppn=6 \
    lumi:40 lumi:5,ppn=8 leonardo:24 leonardo:8,ppn=4 leonardo:64 leonardo:3,ppn=12 \
    leonardo:10,ppn=4 leonardo:12,ppn=4 archer2:8 archer2:4,ppn=16 archer2:6,ppn=8 \
    archer2:2,ppn=32 archer2:3,ppn=16 archer2:5,ppn=12 fattree:64 fattree:20 fattree:5,ppn=6 \
    fattree:48 fattree:8,ppn=8 dragonfly:32 dragonfly:16,ppn=2 dragonfly:12,ppn=4 \
    dragonfly:28 torus:4x4x2 torus:8x4 torus:3x3x3 torus:6x6 torus:5x4x2";
/// Move one to the others if a change to the estimates is made for its sake.
const HELD_OUT: &str = "\
    bgl:5x5x2 bgl:6x2x2,mesh bgl:5x2x2,mode=vn rhinet1:14 rhinet2:28 \
    rhinet2:24,topology=torus node:48 fugaku:7x3x2 fugaku:3x3x1,ppn=4 lumi:28 lumi:7,ppn=8 \
    leonardo:14,ppn=4 archer2:3,ppn=20 fattree:6,ppn=4 dragonfly:10,ppn=3 torus:4x4x3";

const VECTORS: &str = "8,64,512,2K,8K,32K,256K";
const BLOCKS: &str = "8,64,256,1K,4K,16K";
const PATTERNS: [(&str, &str); 9] = [
    ("barrier", "0"),
    ("bcast", VECTORS),
    ("reduce", VECTORS),
    ("allreduce", VECTORS),
    ("gather", BLOCKS),
    ("scatter", BLOCKS),
    ("allgather", BLOCKS),
    ("alltoall", BLOCKS),
    ("reduce-scatter", BLOCKS),
];
/// Enough that the first call, which finds the TLBs cold, does not decide.
const ITERATIONS: u32 = 4;

fn main() -> ExitCode {
    support::main(USAGE, measure)
}

fn measure(arguments: &Arguments) -> Result<()> {
    table(
        "Choices that are more than 10 % slower than the best",
        &["case", "bytes", "chosen", "best", "ratio"],
    );
    let mut summary = Vec::new();
    for (name, machines) in [("fitted", FITTED), ("held out", HELD_OUT)] {
        let mut ratios = Vec::new();
        for machine in machines.split(' ') {
            for (pattern, sizes) in PATTERNS {
                let case = format!("{pattern} --machine {machine}");
                if arguments.selects(&format!("{name} {case}")) {
                    ratios.extend(ratios_of(&case, sizes)?);
                }
            }
        }
        summary.extend((!ratios.is_empty()).then_some((name, ratios)));
    }
    table(
        "The choice against the best",
        &["machines", "cases", "within 10 %, %", "target", "worst", "target"],
    );
    for (name, ratios) in summary {
        let near = 100.0 * ratios.iter().filter(|&&ratio| ratio <= 1.1).count() as f64
            / ratios.len() as f64;
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        let targets = [at_least(near, 95.0), at_most(worst, 1.3)];
        println!(
            "| {name} | {} | {near:.1} | {} | {worst:.2} | {} |",
            ratios.len(),
            targets[0],
            targets[1]
        );
    }
    Ok(())
}

/// For each size, the chosen algorithm's time over the best one's. Prints those that are far off.
fn ratios_of(case: &str, sizes: &str) -> Result<Vec<f64>> {
    let rows = |algorithm: &str| -> Result<Vec<Value>> {
        let flags =
            format!("--bytes {sizes} --iters {ITERATIONS} --timing-only --algorithm {algorithm}");
        let (_, run) = support::midplane(&format!("bench {case} {flags}"))?;
        Ok(run["rows"].as_array().ok_or("it has no rows")?.clone())
    };
    let time = |row: &Value| row["latency_us"].as_f64().unwrap_or(f64::NAN);
    let named =
        |row: &Value| format!("{}, {:.1} us", row["algorithm"].as_str().unwrap_or("?"), time(row));
    let (all, mut ratios) = (rows("all")?, Vec::new());
    for chosen in rows("auto")? {
        let rivals = all.iter().filter(|row| row["bytes"] == chosen["bytes"]);
        let best =
            rivals.min_by(|a, b| time(a).total_cmp(&time(b))).ok_or("no algorithm has run")?;
        let ratio = time(&chosen) / time(best);
        if ratio > 1.1 {
            println!(
                "| `{case}` | {} | {} | {} | {ratio:.2} |",
                chosen["bytes"],
                named(&chosen),
                named(best)
            );
        }
        ratios.push(ratio);
    }
    Ok(ratios)
}
