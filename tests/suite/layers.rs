//! The rules of the architecture, checked on the source text.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `src/`, bottom up. One may use its own row and those before it.
const LAYERS: [&[&str]; 14] = [
    &["sim", "svg"],
    &["observe"],
    &["network"],
    &["node"],
    &["machine"],
    &["protocol"],
    &["mpi"],
    &["hybrid"],
    &["tools"],
    &["runtime"],
    &["abi"],
    &["loader"],
    &["apps"],
    &["cli", "main"],
];

const MACHINES: [&str; 3] = ["bgl", "rhinet", "machine"];

/// The only files that may hold `unsafe`, beside those of `abi/`, which is the C boundary.
const UNSAFE: &[&str] = &[
    "apps/calibrate/host/accesses.rs",
    "apps/calibrate/host/instructions.rs",
    "apps/calibrate/host/libraries.rs",
    "apps/calibrate/host/pages.rs",
    "hybrid/kernels/microkernel.rs",
    "loader/arena.rs",
    "loader/counting/code.rs",
    "loader/counting/meter/library.rs",
    "loader/counting/mod.rs",
    "loader/counting/probe/rehearsal.rs",
    "loader/counting/probe/round.rs",
    "loader/counting/probe/state.rs",
    "loader/counting/rank.rs",
    "loader/counting/recording.rs",
    "loader/counting/threads/mod.rs",
    "loader/counting/threads/openmp.rs",
    "loader/counting/threads/posix.rs",
    "loader/counting/threads/region.rs",
    "loader/counting/thunks.rs",
    "loader/counting/tracer.rs",
    "loader/counting/trap.rs",
    "loader/counting/uncounted.rs",
    "loader/crash.rs",
    "loader/float.rs",
    "loader/glibc.rs",
    "loader/heap/allocator.rs",
    "loader/heap/fold.rs",
    "loader/heap/lock.rs",
    "loader/heap/pages.rs",
    "loader/heap/redirect.rs",
    "loader/heap/region.rs",
    "loader/heap/stand_ins.rs",
    "loader/heap/tests.rs",
    "loader/jump.rs",
    "loader/prices/routine.rs",
    "loader/prices/tests.rs",
    "loader/memory_map/mod.rs",
    "loader/memory_map/stack.rs",
    "loader/process.rs",
    "loader/processes/host.rs",
    "loader/processes/hosted.rs",
    "loader/processes/mailbox.rs",
    "loader/processes/mod.rs",
    "loader/processes/output.rs",
    "loader/processes/procfs.rs",
    "loader/processes/proxy.rs",
    "loader/processes/supervisor.rs",
    "loader/processes/threads.rs",
    "loader/program.rs",
    "loader/services.rs",
    "loader/system.rs",
    "sim/allocator.rs",
    "sim/carrier/fibers.rs",
    "sim/carrier/overflow.rs",
    "sim/carrier/rayon.rs",
    "sim/carrier/stacks.rs",
    "sim/carrier/strands.rs",
    "sim/carrier/thread_locals.rs",
    "sim/cpu_time.rs",
    "sim/memory.rs",
    "sim/remote/block.rs",
    "sim/remote/system.rs",
    "sim/signal.rs",
    "sim/workers/mod.rs",
    "sim/workers/slot.rs",
    "mpi/datatype/memory.rs",
    "mpi/blocking.rs",
    "mpi/buffer.rs",
    "mpi/request.rs",
    "mpi/typed/owned.rs",
    "mpi/typed/scope.rs",
    "mpi/window/create.rs",
    "protocol/loan.rs",
    "protocol/native/counters.rs",
    "protocol/native/collectives.rs",
    "protocol/native/library.rs",
    "protocol/native/communicator.rs",
    "protocol/rma/memory.rs",
];

struct Source {
    /// The path below `src/`.
    path: String,
    /// Words and single marks, without the line comments.
    tokens: Vec<String>,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        let mut tokens = Vec::new();
        for line in text.lines() {
            let mut rest = line.split("//").next().unwrap().trim();
            while let Some(first) = rest.chars().next() {
                let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
                let (token, after) =
                    rest.split_at(word.unwrap_or(rest.len()).max(first.len_utf8()));
                tokens.push(token.into());
                rest = after.trim_start();
            }
        }
        Self { path: path.into(), tokens }
    }

    fn layer(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    fn has(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token == word)
    }

    /// The names of the crate's root that the file reaches, through `crate::` or enough `super::`.
    fn roots(&self) -> BTreeSet<&str> {
        let tokens: Vec<&str> = self.tokens.iter().map(String::as_str).collect();
        let depth = self.path.trim_end_matches("/mod.rs").split('/').count();
        let climb = ["super", ":", ":"].repeat(depth);
        // `super` in a file's own inline tests is one step short of where it seems to lead.
        let inline = tokens.windows(3).position(|t| t == ["mod", "tests", "{"]);
        let mut roots = BTreeSet::new();
        for at in 0..tokens.len() {
            let climbed =
                tokens[at..].strip_prefix(&climb[..]).filter(|_| inline.is_none_or(|i| at < i));
            let Some(rest) = tokens[at..].strip_prefix(&["crate", ":", ":"]).or(climbed) else {
                continue;
            };
            let mut nesting = 0;
            for pair in rest.windows(2) {
                nesting += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
                match nesting {
                    0 => break,
                    1 if matches!(pair[0], "{" | ",") && pair[1] != "}" => roots.insert(pair[1]),
                    _ => continue,
                };
            }
            roots.extend(rest.first().filter(|&&name| name != "{"));
        }
        roots
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut sources): (Vec<PathBuf>, _) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension() == Some("rs".as_ref()) {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            sources.push(Source::new(name, &fs::read_to_string(&path).unwrap()));
        }
    }
    sources
}

fn row(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&layer))
}

#[test]
fn the_scanner_sees_every_way_to_reach_another_layer() {
    let text = "use crate::{bgl::{A, B}, machine::C,\n}; // crate::cli
                use super::super::runtime::D; use super::comm; fn f() { crate::apps::g() }";
    let source = Source::new("mpi/op.rs", text);
    assert_eq!(source.roots(), ["apps", "bgl", "machine", "runtime"].into());
}

#[test]
fn a_layer_uses_only_those_below_it() {
    // The root and `error` belong to no layer, and every layer may use `error`.
    for source in sources().iter().filter(|source| !matches!(source.layer(), "lib" | "error")) {
        let path = &source.path;
        let own = row(source.layer()).unwrap_or_else(|| panic!("{path} is in no row of LAYERS"));
        for name in source.roots() {
            match row(name) {
                Some(used) => assert!(used <= own, "{path} uses {name}, which is above it"),
                // The root's re-exports would hide which layer a name comes from.
                None => assert!(
                    matches!(name, "error" | "bytemuck" | "__plain") || Some(own) > row("runtime"),
                    "{path} uses crate::{name}; name the layer that it comes from"
                ),
            }
        }
    }
}

#[test]
fn mpi_and_protocol_never_name_a_machine() {
    for source in sources().iter().filter(|source| matches!(source.layer(), "mpi" | "protocol")) {
        let is_in_a_path = |name: &str| source.tokens.windows(3).any(|t| t == [":", ":", name]);
        let named =
            MACHINES.into_iter().find(|name| is_in_a_path(name) || source.roots().contains(name));
        assert_eq!(named, None, "in {}", source.path);
    }
}

#[test]
fn the_programs_and_the_command_line_use_only_the_public_api() {
    for source in sources().iter().filter(|source| matches!(source.layer(), "apps" | "cli")) {
        let private =
            |name: &&str| *name == "error" || row(name).is_some_and(|r| Some(r) < row("apps"));
        assert_eq!(source.roots().into_iter().find(private), None, "in {}", source.path);
    }
}

#[test]
fn unsafe_code_stays_in_the_named_modules() {
    let sources = sources();
    let inner = sources.iter().filter(|source| source.layer() != "abi");
    let found = inner.filter(|source| source.has("unsafe") || source.has("unsafe_code"));
    assert_eq!(
        found.map(|source| source.path.as_str()).collect::<BTreeSet<_>>(),
        UNSAFE.iter().copied().collect()
    );
}
