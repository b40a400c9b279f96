//! The module `mpi_f08` (MPI 4.1, section 19.1.2). It has only interfaces to stubs in C, and the
//! few procedures that Fortran can write for itself.

use super::module::{scalar, size_of_any};
use super::table::{self, Body, Constant, Function, HANDLES, Parameter, is_handle};

/// One form of a function. Profiling layers replace it by the name that MPI 4.1, section 19.1.5,
/// gives it.
pub(super) struct Specific<'a> {
    pub function: &'a Function,
    /// The name that programs call, without `MPI_`.
    generic: String,
    pub name: String,
    pub is_large: bool,
}

/// The forms that a function has in the module.
pub(super) fn specifics(function: &Function) -> Vec<Specific<'_>> {
    let (name, parameters) = (function.name, &function.parameters);
    // Of the aliases, only those for large counts are not from MPI-1.
    let is_old = matches!(function.body, Body::Alias(_)) && !name.ends_with("_x");
    if is_old || function.takes("Aint1") || function.c_only && !name.ends_with("_c") {
        return Vec::new();
    }
    let ending = if parameters.iter().any(Parameter::is_buffer) { "_f08ts" } else { "_f08" };
    let form = |generic: &str, mark: &str, is_large| {
        let name = format!("{name}{mark}{ending}");
        Specific { function, generic: generic.into(), name, is_large }
    };
    // A generic name tells its forms apart by the kinds of integers, but not by their callbacks.
    // Addresses and counts are of one kind, so a form that differs only in those is not needed.
    let large = match parameters.iter().find(|it| it.large.is_some() && it.kind != "Aint") {
        Some(Parameter { kind: "int", .. }) => Some(form(name, "_c", true)),
        Some(_) => Some(form(&format!("{name}_c"), "_c", true)),
        None => None,
    };
    [form(name.strip_suffix("_c").unwrap_or(name), "", false)].into_iter().chain(large).collect()
}

pub(super) fn module(functions: &[Function], constants: &[Constant]) -> String {
    let (mut callbacks, (mut interfaces, mut procedures)) =
        (String::new(), size_of_any(", optional"));
    let (own, extras): (Vec<_>, _) =
        table::f08_extras().into_iter().partition(|it| it.body == Body::Local);
    for function in &own {
        let name = format!("MPIX_{}", function.name);
        interfaces += &format!("interface\n{}end interface\n", procedure(function, &name, false));
    }
    for function in functions.iter().chain(&extras) {
        if function.name.ends_with("_function") {
            callbacks += &callback(function, "", false);
            callbacks.extend(function.has_large_form().then(|| callback(function, "_c", true)));
        } else {
            for Specific { generic, name, is_large, .. } in specifics(function) {
                for prefix in ["MPI", "PMPI"] {
                    let body = procedure(function, &format!("{prefix}_{name}"), is_large);
                    interfaces += &format!("interface {prefix}_{generic}\n{body}end interface\n");
                }
            }
        }
    }
    let mut types = String::new();
    for handle in HANDLES {
        types += &format!("type, bind(C) :: MPI_{handle}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, word) in [("==", "equal"), ("/=", "unequal")] {
            let name = format!("mpi_{word}_{handle}");
            interfaces += &format!(
                "private :: {name}\n\
                 interface operator({operator})\n  module procedure {name}\nend interface\n"
            );
            procedures += &format!(
                "elemental logical function {name}(a, b)\n  type(MPI_{handle}), intent(in) :: a, b\n  \
                 {name} = a%MPI_VAL {operator} b%MPI_VAL\nend function\n"
            );
        }
    }
    for &Constant { name, kind, value, .. } in constants.iter().filter(|it| !it.c_only) {
        let value = match is_handle(kind) {
            true => format!("MPI_{kind}({value})"),
            false => (value - i32::from(kind == "length")).to_string(),
        };
        types += &format!("{}, parameter :: MPI_{name} = {value}\n", type_of(kind));
    }
    include_str!("mpi_f08.f90.in")
        .replace("@ADDRESS_KIND@", &size_of::<usize>().to_string())
        .replace("@TYPES@\n", &types)
        .replace("@CALLBACKS@\n", &callbacks)
        .replace("@PROCEDURES@\n", &procedures)
        .replace("@INTERFACES@\n", &interfaces)
}

fn type_of(kind: &str) -> String {
    match kind {
        "double" => "double precision".into(),
        "pointer" => "type(c_ptr), value".into(),
        _ if kind == "Status" || is_handle(kind) => format!("type(MPI_{kind})"),
        _ if kind.contains("_function") => format!("procedure(MPI_{kind})"),
        _ => scalar(kind).into(),
    }
}

/// The interface of a callback. The standard gives their arguments no intent, and a program's own
/// procedure must agree in that.
fn callback(function: &Function, mark: &str, is_large: bool) -> String {
    let parameters = || function.parameters.iter().map(|it| it.in_form(is_large));
    let names = Vec::from_iter(parameters().map(|it| it.name)).join(", &\n      ");
    let declarations: String =
        parameters().map(|it| format!("    {} :: {}\n", type_of(it.kind), it.name)).collect();
    let name = function.name;
    format!("  subroutine MPI_{name}{mark}({names})\n    import\n{declarations}  end subroutine\n")
}

/// The interface of one form of a function.
fn procedure(function: &Function, name: &str, is_large: bool) -> String {
    let parameters = || function.parameters.iter().filter(|it| !it.c_only);
    let mut names = Vec::from_iter(parameters().map(|it| it.name));
    let mut declarations: String =
        parameters().map(|it| declaration(function, it.in_form(is_large))).collect();
    let mut what = "subroutine";
    match function.result {
        Some("none") => {}
        Some(kind) => {
            (what, declarations) =
                ("function", declarations + &format!("    {} :: {name}\n", type_of(kind)))
        }
        None => {
            names.push("ierror");
            declarations += "    integer, optional, intent(out) :: ierror\n";
        }
    }
    let names = names.join(", &\n      ");
    format!("  {what} {name}({names})\n    import\n{declarations}  end {what}\n")
}

fn declaration(function: &Function, parameter: Parameter) -> String {
    let Parameter { name, kind, shape, constant, .. } = parameter;
    let intent = if constant || shape.is_empty() { ", intent(in)" } else { "" };
    if parameter.is_buffer() {
        // gfortran takes it that no procedure keeps an argument's address, unless that is a target.
        let attributes = if keeps_buffers(function) { ", asynchronous, target" } else { intent };
        return format!("    type(*), dimension(..){attributes} :: {name}\n");
    }
    let kind = match (kind, name) {
        ("unused", _) | ("void", "baseptr") => "type(c_ptr)".into(),
        ("void", "extra_state") => type_of("Aint"),
        ("void", _) => type_of("bool"),
        _ => type_of(kind),
    };
    let bounds = match shape {
        "" | "*" => "",
        "[][3]" => "(3, *)",
        "**[]" => "(count, *)",
        _ => "(*)",
    };
    format!("    {kind}{intent} :: {name}{bounds}\n")
}

/// Whether the library may use a buffer after the call, or the call stands for such a use.
fn keeps_buffers(function: &Function) -> bool {
    let is_split = function.name.ends_with("_begin") || function.name.ends_with("_end");
    function.takes("Request") || function.takes("Win") || !function.takes("Datatype") || is_split
}
