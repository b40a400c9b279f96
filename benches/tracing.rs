//! What `--trace` and `--report` cost: each workload's host time with them, over that without.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod support;

use std::process::ExitCode;

use support::{Arguments, Result, at_most, median, table};

const USAGE: &str = "\
usage: cargo bench --bench tracing [-- [WORD...] [--runs N]]
  WORD      measure only the rows that hold every word, such as `halo`
  --runs N  take the median of N runs (3)";

const WORKLOADS: [&str; 9] = [
    "pingpong --bytes 8 --iters 200000 --machine bgl:2x2x2 --carrier fibers",
    "pingpong --bytes 8 --iters 30000 --machine bgl:2x2x2 --carrier threads",
    "pingpong --bytes 1M --iters 1000 --machine bgl:2x2x2 --carrier fibers",
    "allreduce --bytes 8 --iters 2000 --carrier fibers",
    "halo --bytes 2K --iters 20 --carrier fibers",
    "bcast --bytes 64K --iters 20 --carrier fibers",
    "alltoall --bytes 256 --iters 1 --carrier fibers",
    "allreduce --bytes 8 --iters 200 --machine rhinet2:64 --carrier fibers",
    "allreduce --bytes 8 --iters 5 --machine bgl:full",
];

fn main() -> ExitCode {
    support::main(USAGE, measure)
}

fn measure(arguments: &Arguments) -> Result<()> {
    println!("{}", support::host());
    let columns = ["`midplane bench`", "off, s", "trace", "its MiB", "target", "report", "its KiB"];
    table("Host time with a trace and with a report, over that with neither", &columns);
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("output");
    let flags = ["trace", "report"].map(|flag| format!("--{flag} {}", file.display()));
    for workload in WORKLOADS.into_iter().filter(|workload| arguments.selects(workload)) {
        let (mut seconds, mut bytes) = ([const { Vec::new() }; 3], [0.0; 2]);
        for _ in 0..arguments.runs {
            let (cost, plain) = support::midplane(&format!("bench {workload}"))?;
            seconds[0].push(cost.seconds);
            for (index, flag) in flags.iter().enumerate() {
                let (cost, run) = support::midplane(&format!("bench {workload} {flag}"))?;
                if run["digest"] != plain["digest"] {
                    return Err(format!("{flag} changes the digest of {workload}").into());
                }
                seconds[1 + index].push(cost.seconds);
                bytes[index] = file.metadata()?.len() as f64;
                std::fs::remove_file(&file)?;
            }
        }
        let [off, trace, report] = seconds.map(median);
        println!(
            "| `{workload}` | {off:.3} | {:.2} | {:.1} | {} | {:.2} | {:.0} |",
            trace / off,
            bytes[0] / f64::from(1 << 20),
            at_most(trace / off, 2.0),
            report / off,
            bytes[1] / 1024.0,
        );
    }
    Ok(())
}
