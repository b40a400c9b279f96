//! Generates the reference in `docs/commands.md` from the definitions that `--help` shows.
//!
//! The page is written by hand, but for what lies between a line `<!-- generated: WHAT -->` and
//! the next `<!-- end -->`. WHAT is `index`, `run options`, or commands that share their flags,
//! with commas between. Their section has the heading of the first.

use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

use crate::cli::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const BEGIN: &str = "<!-- generated: ";
const END: &str = "<!-- end -->";
/// The heading in `--help` of the flags that every run has.
const SHARED: Option<&str> = Some("Run options");

/// Each command with its path, such as `bench traffic`.
fn commands<'a>(parent: &'a Command, path: &str) -> Vec<(String, &'a Command)> {
    let shown = parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let with_inner = |command: &'a Command| {
        let path = format!("{path}{}", command.get_name());
        let inner = commands(command, &format!("{path} "));
        [(path, command)].into_iter().chain(inner)
    };
    shown.flat_map(with_inner).collect()
}

/// A flag's spelling, and its item in a list.
fn item(flag: &Arg) -> (String, String) {
    let value = flag.get_value_names().filter(|_| flag.get_action().takes_values());
    let short = flag.get_short().map(|short| format!("-{short}"));
    let names: Vec<_> =
        short.into_iter().chain(flag.get_long().map(|it| format!("--{it}"))).collect();
    let (names, value_name) = (names.join(", "), value.map_or("", |names| &names[0]));
    let spelling = match flag.is_require_equals_set() {
        true => format!("{names}[={value_name}]"),
        false => format!("{names} {value_name}"),
    };

    let mut help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let mut note = |label: &str, items: Vec<String>| {
        if !items.is_empty() {
            help += &format!(" [{label}{}]", items.join(", "));
        }
    };
    if value.is_some() {
        note("", flag.get_possible_values().iter().map(|it| it.get_name().into()).collect());
        let defaults = flag.get_default_values().iter();
        note("default: ", defaults.map(|it| it.display().to_string()).collect());
    }
    note("env: ", flag.get_env().iter().map(|it| it.display().to_string()).collect());
    let spelling = format!("`{}`", spelling.trim());
    let item = format!("- {spelling}: {help}\n");
    (spelling, item)
}

/// The items of the flags that a command shares with every run, or of its others.
fn items(command: &Command, shared: bool) -> Vec<(String, String)> {
    let shown = command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help");
    shown.filter(|flag| (flag.get_help_heading() == SHARED) == shared).map(item).collect()
}

/// A list of the `items`. Those that the page has `above` are only named, and then `more`.
fn list(items: Vec<(String, String)>, above: &str, more: Option<&str>) -> String {
    let (old, new): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|(_, item)| above.contains(item));
    let mut text: String = new.into_iter().map(|(_, item)| item).collect();
    if !text.is_empty() {
        text += "\n";
    }
    let mut also: Vec<String> = old.into_iter().map(|(spelling, _)| spelling).collect();
    also.extend(more.map(String::from));
    if also.is_empty() { text } else { format!("{text}As above: {}.\n\n", also.join(", ")) }
}

/// The section of commands that have the same arguments.
fn section(group: &[&(String, &Command)], above: &str) -> String {
    let (path, first) = group[0];
    assert!(group.iter().all(|(_, it)| items(it, false) == items(first, false)), "unlike {path}");
    let usage = Command::clone(first).render_usage().to_string();
    let paths: Vec<&str> = group.iter().map(|(path, _)| &**path).collect();
    let usage = usage.lines().next().unwrap().replace("Usage: ", "").replace(" [OPTIONS]", "");
    let shared = !items(first, true).is_empty();
    let more = shared.then_some("the [flags of every run](#flags-of-every-run)");
    let notes = first.get_after_help().map(ToString::to_string).unwrap_or_default();
    let notes = notes.split("\n\n").filter(|it| !it.is_empty() && !it.starts_with("Examples:"));
    format!(
        "`{}`\n\n{}{}",
        usage.replacen(&format!(" {path}"), &format!(" {}", paths.join("|")), 1),
        list(items(first, false), above, more),
        notes.map(|note| format!("{note}\n\n")).collect::<String>()
    )
}

/// `old`, with each generated part made again.
fn regenerate(old: &str) -> String {
    let mut cli = Cli::command();
    cli.build();
    let all = commands(&cli, "");
    let find = |name: &str| {
        all.iter().find(|(path, _)| path == name).unwrap_or_else(|| panic!("no command {name}"))
    };
    let mut parts = old.split(BEGIN);
    let mut page = parts.next().unwrap().to_owned();
    let parts: Vec<(&str, &str)> = parts.map(|part| part.split_once(" -->").unwrap()).collect();
    let index = |(path, command): &(String, &Command)| {
        let mut groups = parts.iter().map(|(what, _)| what.split(", ").collect::<Vec<_>>());
        let group = groups.find(|group| group.contains(&&**path));
        let group =
            group.unwrap_or_else(|| panic!("add `{BEGIN}{path} -->` and `{END}` to {PAGE}"));
        let about = command.get_about().unwrap();
        format!("- [`{path}`](#{}): {about}\n", group[0].replace(' ', "-"))
    };
    for &(what, rest) in &parts {
        let generated = match what {
            "index" => all.iter().map(index).collect::<String>() + "\n",
            "run options" => list(items(find("stencil").1, true), "", None),
            _ => section(&what.split(", ").map(find).collect::<Vec<_>>(), &page),
        };
        let by_hand = &rest[rest.find(END).unwrap_or_else(|| panic!("{what} has no {END}"))..];
        page += &format!("{BEGIN}{what} -->\n{generated}{by_hand}");
    }
    page
}

#[test]
fn the_manual_has_every_command_and_flag_as_the_help_gives_it() {
    let old = fs::read_to_string(PAGE).unwrap();
    let new = regenerate(&old);
    if env::var_os("MIDPLANE_REWRITE").is_some() {
        return fs::write(PAGE, new).unwrap();
    }
    assert!(
        new == old,
        "docs/commands.md is stale; run `MIDPLANE_REWRITE=1 cargo test --bin midplane manual`. \
         The first line to change becomes:\n{}",
        new.lines().zip(old.lines()).find(|(new, old)| new != old).map_or("", |(new, _)| new)
    );
}
