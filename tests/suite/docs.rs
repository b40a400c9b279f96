//! The README and `docs/` stay true.
//!
//! Their `rust` blocks run as doctests. In their `sh` and `console` blocks, each command that
//! starts with `midplane` runs here, in one empty folder for each page. A command that is too slow
//! for that goes in a `text` block.

use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each page's path from the root, with its text.
fn pages() -> Vec<(String, String)> {
    let folder = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
    let names = folder.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]);
    names.map(|name| (name.clone(), read(&name))).collect()
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// The fenced blocks of one language.
fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(move |(label, _)| label.trim().split(',').next() == Some(language)).map(|b| b.1)
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let root = read("src/lib.rs");
    for (name, text) in pages() {
        assert!(
            blocks(&text, "rust").next().is_none() || root.contains(&format!("\"../{name}\"")),
            "add {name} to the doctests at the end of src/lib.rs"
        );
    }
}

/// The text outside fenced blocks.
fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

/// The names by which links reach a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        Some(kept.collect::<String>().replace(' ', "-"))
    };
    prose(text).lines().filter_map(anchor).collect()
}

#[test]
fn links_between_pages_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for (name, text) in pages() {
        let prose = prose(&text);
        let links = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let page = Path::new(ROOT).join(&name);
            let path = if file.is_empty() { page } else { page.with_file_name(file) };
            let has_anchor =
                || anchors(&fs::read_to_string(&path).unwrap()).contains(&anchor.into());
            if !(path.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{name} links to {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = read("README.md");
    for (name, _) in pages().iter().filter(|(name, _)| name != "README.md") {
        assert!(readme.contains(&format!("]({name})")), "add {name} to the README's index");
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_in_the_docs_succeed() {
    let mut ran = 0;
    for (name, text) in pages() {
        if !cfg!(feature = "hybrid") && matches!(&*name, "docs/hybrid.md" | "docs/nets.md") {
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        let [plain, prompted] = ["sh", "console"]
            .map(|language| blocks(&text, language).collect::<String>().replace("\\\n", ""));
        // The README's session has a test of its own.
        let prompted = prompted.lines().filter(|_| name != "README.md");
        let lines = plain.lines().chain(prompted.filter_map(|line| line.strip_prefix("$ ")));
        for line in lines.map(str::trim).filter(|line| line.starts_with("midplane ")) {
            assert_cmd::Command::new("bash")
                .args(["-o", "pipefail", "-c", &format!("midplane() {{ \"$0\" \"$@\"; }}; {line}")])
                .arg(env!("CARGO_BIN_EXE_midplane"))
                .current_dir(&folder)
                .timeout(std::time::Duration::from_secs(120))
                .assert()
                .append_context("shown in", format!("{name}: {line}"))
                .success();
            ran += 1;
        }
    }
    assert!(ran > 0, "the docs show no command");
}

/// Counted times depend on the compiler, so a figure need only be near the one that is shown.
#[cfg(feature = "cli")]
#[test]
fn the_readmes_session_prints_what_it_shows() {
    use crate::foreign::{Ran, has, midplane};
    let is_like = |shown: &str, line: &str| {
        let [shown, line] = [shown, line].map(|it| it.split_whitespace().collect::<Vec<_>>());
        let is_near =
            |(shown, word): (&&str, &&str)| match [shown, word].map(|it| it.parse::<f64>()) {
                [Ok(shown), Ok(number)] => (number / shown - 1.0).abs() < 0.25,
                _ => shown == word,
            };
        shown.len() == line.len() && shown.iter().zip(&line).all(is_near)
    };
    if !has("cc") {
        return;
    }
    let (readme, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    let mut printed = String::new();
    for shown in blocks(&readme, "console").flat_map(str::lines) {
        if let Some(command) = shown.strip_prefix("$ midplane ") {
            let words = command.split('#').next().unwrap().split_whitespace();
            let words = words.map(|it| it.replace("mpi-examples", &format!("{ROOT}/mpi-examples")));
            let ran = Ran::of(midplane().current_dir(&folder).args(words));
            printed = ran.stderr.clone() + &ran.success();
        } else if shown != "..." {
            assert!(printed.lines().any(|line| is_like(shown, line)), "{shown}, in:\n{printed}");
        }
    }
    assert!(folder.path().join("heat.html").exists());
}

#[test]
fn the_program_that_fixes_the_interface_runs_as_it_stands() {
    mod program {
        include!("../fixtures/interface.rs");

        pub fn run() -> midplane::Result<()> {
            main()
        }
    }
    program::run().unwrap();
}
