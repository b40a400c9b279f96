//! What the matrix commands print.

use std::path::PathBuf;

use midplane::Machine;
use midplane::hybrid::{Blocks, Method, Node, Policy, Report, Usage};
use serde::Serialize;

use crate::cli::{json, output};

const CHART_WIDTH: usize = 70;

pub struct Outcome {
    pub machine: Machine,
    pub node: Node,
    pub method: Method,
    pub sizes: Vec<[usize; 2]>,
    pub precision: &'static str,
    pub blocks: Blocks,
    /// None for a split, which leaves nothing to choose.
    pub policy: Option<Policy>,
    pub report: Report,
    pub gflops: f64,
    pub residual: Option<f64>,
    pub files: Vec<PathBuf>,
    pub host_time: std::time::Duration,
}

/// The keys that the matrix commands add to those of every run.
#[derive(Serialize)]
struct Json<'a> {
    algorithm: String,
    n: usize,
    sizes: &'a [[usize; 2]],
    precision: &'a str,
    blocks: Option<BlocksJson>,
    split: Option<SplitJson>,
    policy: Option<String>,
    gflops: f64,
    residual: Option<f64>,
    processors: Vec<UsageJson>,
    real_time: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum BlocksJson {
    Count(usize),
    Unequal { cpu: usize, gpu: usize, narrow: usize },
}

#[derive(Serialize)]
struct SplitJson {
    f: usize,
    nb: usize,
    na: usize,
}

#[derive(Serialize)]
struct UsageJson {
    name: String,
    tasks: usize,
    busy_us: f64,
    finish_us: f64,
    idle: f64,
    peak_memory: Option<u64>,
}

impl Outcome {
    pub fn json(&self) -> String {
        let (blocks, split) = match self.blocks {
            Blocks::Count(count) => (Some(BlocksJson::Count(count)), None),
            Blocks::Unequal { cpu, gpu, narrow } => {
                (Some(BlocksJson::Unequal { cpu, gpu, narrow }), None)
            }
            Blocks::Split(it) => (None, Some(SplitJson { f: it.f, nb: it.nb, na: it.na })),
            _ => (None, None),
        };
        let processor = |usage: &Usage| UsageJson {
            name: usage.processor.to_string(),
            tasks: usage.tasks,
            busy_us: usage.busy.as_micros_f64(),
            finish_us: usage.finish.as_micros_f64(),
            idle: usage.idle,
            peak_memory: usage.peak_memory,
        };
        json::render(&json::Run {
            machine: self.machine.to_string(),
            ranks: 1,
            compute: self.report.compute().name().into(),
            network: midplane::NetworkMode::default().name().into(),
            own: Json {
                algorithm: self.method.to_string(),
                n: self.sizes[0][1],
                sizes: &self.sizes,
                precision: self.precision,
                blocks,
                split,
                policy: self.policy.map(|policy| policy.to_string()),
                gflops: self.gflops,
                residual: self.residual,
                processors: self.report.usage().iter().map(processor).collect(),
                real_time: self.node.is_real(),
            },
            times: json::Times::default(),
            simulated_us: self.report.elapsed().as_micros_f64(),
            digest: json::hex(self.report.digest()),
            counters: json::totals(self.report.counters()),
            findings: None,
            host: json::Host::new("threads", self.host_time.as_secs_f64()),
        })
    }

    pub fn text(&self) -> String {
        let Self { machine, node, report, .. } = self;
        let total = |name| report.counters().get(name);
        let which = match (node.is_real(), machine.ranks()) {
            (true, _) => format!(", {}", output::count(node.cores() as u64, "pinned thread")),
            (false, 1) => String::new(),
            (false, _) => ", one node of it".into(),
        };
        let sizes: Vec<String> = self.sizes.iter().map(|size| output::extent(size)).collect();
        let cut = match self.blocks {
            Blocks::Split(split) => ("split", split.to_string()),
            Blocks::Unequal { cpu, gpu, narrow } => {
                ("blocks", format!("cpu={cpu},gpu={gpu},narrow={narrow}"))
            }
            Blocks::Count(count) => ("blocks", format!("{count} a side")),
            other => ("blocks", format!("{other:?}")),
        };
        let mut facts = vec![
            ("machine", format!("{machine}{which}")),
            (
                "problem",
                format!("{}, {}, {} precision", self.method, sizes.join(" by "), self.precision),
            ),
            (cut.0, format!("{}, {}", cut.1, output::count(total("tasks"), "task"))),
        ];
        facts.extend(self.policy.map(|policy| ("policy", policy.to_string())));
        let residual = |residual| format!("{residual:.2e}, scaled so that under 30 passes");
        facts.extend([
            (
                if node.is_real() { "real time" } else { "emulated time" },
                report.elapsed().to_string(),
            ),
            ("computation", report.compute().name().into()),
            ("GFLOPS", format!("{:.1}", self.gflops)),
            (
                "residual",
                self.residual.map_or("none, as the arithmetic was skipped".into(), residual),
            ),
        ]);
        if node.gpus() > 0 {
            let [up, down] = ["bytes_up", "bytes_down"].map(|name| mebibytes(total(name)));
            let evictions = output::count(total("evictions"), "eviction");
            facts.push(("transfers", format!("{up} to GPUs, {down} back, {evictions}")));
        }
        facts.extend(self.files.iter().map(|path| ("wrote", path.display().to_string())));
        facts.push(("host time", format!("{:.3} s", self.host_time.as_secs_f64())));

        let mut rows =
            vec![["processor", "tasks", "busy", "finish", "idle", "peak memory"].map(String::from)];
        rows.extend(report.usage().iter().map(|usage| {
            [
                usage.processor.to_string(),
                usage.tasks.to_string(),
                usage.busy.to_string(),
                usage.finish.to_string(),
                format!("{:.1} %", 100.0 * usage.idle),
                usage.peak_memory.map(mebibytes).unwrap_or_default(),
            ]
        }));
        let table = output::table(b"<>>>>>", &rows);
        format!("{}\n{table}\n{}", output::facts(facts), report.gantt_text(CHART_WIDTH))
    }
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
