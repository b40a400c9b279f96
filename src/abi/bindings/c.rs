//! `mpi.h` and the C stubs. Each stub is a `PMPI_` function with a weak `MPI_` alias, so that a
//! profiling layer can replace it. MPI 4.1, section 15.2.

use super::table::{Body, Constant, Function, Parameter, c_type};
use crate::abi::call::LARGE_COUNT;

pub(super) fn header(functions: &[Function], constants: &[Constant]) -> String {
    let mut text = String::new();
    for &Constant { name, kind, value, .. } in constants {
        text += &match kind {
            "int" | "length" if value < 0 => format!("#define MPI_{name} ({value})\n"),
            "int" | "length" => format!("#define MPI_{name} {value}\n"),
            _ => format!("#define MPI_{name} (({}){value})\n", c_type(kind)),
        };
    }
    // Parameters go unnamed, since a program may have macros called `count` or `size`.
    for prefix in ["MPI", "PMPI"] {
        text += "\n";
        for (function, name, large) in functions.iter().flat_map(forms) {
            let list = list(function, |parameter| parameter.declared(large, ""));
            text += &format!("{} {prefix}_{name}({list});\n", result(function));
        }
    }
    include_str!("mpi.h.in").replace("@TABLES@\n", &text)
}

pub(super) fn stubs(functions: &[Function]) -> String {
    let mut text = prelude(functions) + include_str!("local.c");
    for (function, name, large) in functions.iter().flat_map(forms) {
        let result = result(function);
        let head = list(function, |parameter| parameter.declared(large, parameter.name));
        let head = format!("{result} PMPI_{name}({head})");
        if let Some((entry, flags)) = function.entry() {
            let passed = function.parameters.iter().map(|p| match (p.large, p.shape) {
                (Some(_), shape) if !shape.is_empty() => format!(", (void*){}", p.name),
                _ => format!(", {}", p.name),
            });
            let flags = if large { flags | LARGE_COUNT } else { flags };
            let passed = passed.collect::<String>();
            text += &format!("{head} {{ return CALL(MPI_{entry}, {flags}{passed}); }}\n");
        } else if function.body == Body::Cast {
            text += &format!("{head} {{ return ({result})(intptr_t)handle; }}\n");
        }
        text += &format!("WEAK(MPI_{name}, PMPI_{name});\n");
    }
    text
}

/// How each file of stubs begins: with the macros, and the Rust entries' declarations.
pub(super) fn prelude(functions: &[Function]) -> String {
    let mut text = String::from(include_str!("call.h"));
    for function in functions.iter().filter(|function| function.body == Body::Entry) {
        let list = function.parameters.iter().map(|p| match (p.large, p.shape) {
            (None, _) => format!(", {}", p.declared(false, "")),
            (Some(_), "") => ", int64_t".into(),
            (Some(_), _) if p.constant => ", const void*".into(),
            (Some(_), _) => ", void*".into(),
        });
        let (result, name, list) = (result(function), function.name, list.collect::<String>());
        text += &format!("ENTRY {result} midplane_MPI_{name}(struct midplane_call*{list});\n");
    }
    text
}

pub(super) fn result(function: &Function) -> String {
    c_type(function.result.unwrap_or("int"))
}

/// A function's plain and `_c` names, and whether each is the latter.
pub(super) fn forms(function: &Function) -> impl Iterator<Item = (&Function, String, bool)> {
    let large = function.has_large_form().then(|| (function, format!("{}_c", function.name), true));
    [(function, function.name.into(), false)].into_iter().chain(large)
}

fn list(function: &Function, declare: impl Fn(&Parameter) -> String) -> String {
    let mut list: Vec<String> = function.parameters.iter().map(declare).collect();
    list.extend(function.variadic.then(|| "...".into()));
    if list.is_empty() { "void".into() } else { list.join(", ") }
}
