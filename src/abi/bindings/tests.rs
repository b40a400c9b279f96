//! The generated files against compilers and another implementation's header, and the table
//! against the entries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::table::{self, Body};
use crate::abi;

fn skip(what: &str) {
    assert!(env::var_os("CI").is_none(), "CI must provide {what}");
    eprintln!("skipped: this test needs {what}");
}

fn written() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [super::files(), super::f08_files()].concat() {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// Runs a command line that must succeed, and gives what it printed.
fn shell(folder: &Path, line: &str) -> String {
    let output = Command::new("sh").args(["-c", line]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// MPICH's header for the standard ABI.
fn reference() -> Option<String> {
    let Some(prefix) = env::var_os("MIDPLANE_MPICH5") else {
        skip("MIDPLANE_MPICH5, the folder where MPICH 5 is installed");
        return None;
    };
    Some(fs::read_to_string(PathBuf::from(prefix).join("include/mpi_abi.h")).unwrap())
}

#[test]
fn constants_sizes_and_the_status_are_those_of_the_standard_abi() {
    let Some(reference) = reference() else { return };
    // The names come from the other header, so that one that we lack fails to compile.
    let names =
        reference.lines().filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["#define", name, _, ..] | [name, "=", ..] => Some(name),
                _ => None,
            },
        );
    let internal = ["MPI_ABI_Aint", "MPI_ABI_Count", "MPI_ABI_Offset"];
    let names = names.filter(|name| name.starts_with("MPI_") && !internal.contains(name));
    let mut facts: Vec<String> = names.flat_map(|n| [n.into(), format!("sizeof({n})")]).collect();
    assert!(facts.len() > 700, "only {} facts were found", facts.len());
    for name in ["Aint", "Count", "Offset", "Status", "T_cb_safety", "T_source_order"] {
        facts.extend([format!("sizeof(MPI_{name})"), format!("_Alignof(MPI_{name})")]);
    }
    facts.extend(["SOURCE", "TAG", "ERROR"].map(|at| format!("offsetof(MPI_Status, MPI_{at})")));
    let prints = facts.iter().map(|fact| format!("printf(\"{fact} %ld\\n\", (long)({fact}));\n"));
    let program = format!(
        "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{}}}\n",
        prints.collect::<String>()
    );
    let folder = written();
    fs::write(folder.path().join("facts.c"), program).unwrap();
    fs::write(folder.path().join("mpi.h"), reference).unwrap();
    let [ours, theirs] =
        ["include", "."].map(|at| shell(folder.path(), &format!("gcc -I{at} facts.c && ./a.out")));
    assert_eq!(ours.lines().count(), facts.len());
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
fn every_function_and_callback_of_the_standard_abi_has_its_signature() {
    let Some(reference) = reference() else { return };
    // Naming each proves that we declare it, and C refuses a second declaration that differs.
    let (mut program, mut count) = (String::from("#include <mpi.h>\n"), 0);
    for line in reference.lines().filter(|line| line.contains(");") && !line.contains("MPIX_")) {
        let name = match line.split(")(").next().unwrap().split_once('(').unwrap() {
            (before, name) if before.starts_with("typedef") => name,
            (before, _) => before.rsplit(' ').next().unwrap(),
        };
        program += &format!("__typeof__({name})* probe_{name};\n{line}\n");
        count += 1;
    }
    assert!(count > 1300, "only {count} declarations were found");
    let folder = written();
    fs::write(folder.path().join("again.c"), program).unwrap();
    shell(folder.path(), "gcc -Iinclude -std=gnu11 -Werror -fsyntax-only again.c");
}

#[test]
fn the_headers_and_stubs_compile_without_warnings_in_every_dialect() {
    if Command::new("sh").args(["-c", "g++ -v && gfortran -v"]).output().unwrap().status.code()
        != Some(0)
    {
        return skip("g++ and gfortran");
    }
    let folder = written();
    let check = |line: &str| shell(folder.path(), &format!("{line} -Wall -Werror -fsyntax-only"));
    // As the main file, the header cannot hide its warnings by being a system header.
    shell(folder.path(), "grep -v system_header include/mpi.h > plain.h");
    for dialect in ["c -std=c89", "c -std=c17", "c++ -std=c++98", "c++ -std=c++20"] {
        check(&format!("gcc -x {dialect} -Wextra -pedantic plain.h"));
    }
    check("gcc -Wextra src/stubs.c src/fortran.c src/f08.c");
    check("gfortran src/mpi.f90");
    check("gfortran src/mpi_f08.f90");
    let program = "      program p\n      implicit none\n      include 'mpif.h'\n      end\n";
    fs::write(folder.path().join("p.f"), program).unwrap();
    for form in ["-ffixed-form", "-ffixed-line-length-132", "-ffree-form -std=f2003"] {
        check(&format!("gfortran -Iinclude {form} p.f"));
    }
}

#[test]
fn every_entry_takes_the_parameters_that_its_stubs_pass() {
    let functions = table::functions();
    let own = functions.iter().filter(|function| function.body == Body::Entry);
    let table: BTreeMap<_, _> =
        own.map(|function| (format!("MPI_{}", function.name), function.parameters.len())).collect();
    let wrong: Vec<_> =
        abi::entries().filter(|&(name, arity)| table.get(name) != Some(&arity)).collect();
    let by_hand = [
        ("missing", 1),
        ("MPIX_Array_section", 5),
        ("MPIX_Region_begin", 1),
        ("MPIX_Region_end", 0),
        ("MPIX_Charge_work", 2),
        ("MPIX_Charge_time", 1),
        ("MPIX_Compute_begin", 0),
        ("MPIX_Compute_end", 0),
    ];
    assert_eq!(BTreeSet::from_iter(wrong), by_hand.into(), "all other entries are in the table");
    for function in &functions {
        if let (Body::Alias(_), Some((entry, _))) = (function.body, function.entry()) {
            assert_eq!(table[&format!("MPI_{entry}")], function.parameters.len(), "{entry}");
        }
    }
}

/// The part of the standard that a function belongs to, as far as the page needs to tell.
fn subject(name: &str) -> &'static str {
    const SUBJECTS: [(&str, &str); 3] = [
        ("Processes outside the run", "_spawn _join"),
        ("Files", "File_ datarep"),
        ("Queries about the ABI", "Abi_"),
    ];
    let found = SUBJECTS.iter().find(|(_, marks)| marks.split(' ').any(|mark| name.contains(mark)));
    found.map_or("Others", |(subject, _)| subject)
}

fn coverage() -> String {
    let functions = table::functions();
    let entries: BTreeSet<_> = abi::entries().map(|(name, _)| name).collect();
    let mut missing: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for function in &functions {
        if function.entry().is_some_and(|(e, _)| !entries.contains(&*format!("MPI_{e}"))) {
            missing.entry(subject(function.name)).or_default().insert(function.name);
        }
    }
    let (all, left) = (functions.len(), missing.values().map(BTreeSet::len).sum::<usize>());
    let mut page = format!(
        "# What C and Fortran programs cannot call\n\n\
         `mpi.h` declares {all} functions: those of MPI 5.0, and those that MPI 3.0 removed.\n\
         {} are implemented. The other {left} are below. A program that names one still links, and a\n\
         call to it fails with an error that gives the function's name. A `_c` form, a `PMPI_` name\n\
         and a Fortran name count with their function. The removed C++ classes do not exist.\n\
         The tool interface, `MPI_T`, has no variables and no events.\n\n\
         This page is generated: `MIDPLANE_REWRITE=1 cargo test --lib coverage`.\n\n\
         | subject | left out |\n| --- | --- |\n",
        all - left
    );
    for (subject, names) in missing {
        page += &format!("| {subject} | `MPI_{}` |\n", Vec::from_iter(names).join("`, `MPI_"));
    }
    page
}

#[test]
fn the_coverage_page_lists_exactly_what_is_left_out() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/mpi-coverage.md");
    if env::var_os("MIDPLANE_REWRITE").is_some() {
        fs::write(&path, coverage()).unwrap();
    }
    let page = fs::read_to_string(path).unwrap();
    assert!(page == coverage(), "run `MIDPLANE_REWRITE=1 cargo test --lib coverage`");
}
