//! The C functions that Fortran calls: they convert the arguments, and call the same entries.
//! MPI 4.1, section 19.1.

use super::c;
use super::f08::{self, Specific};
use super::table::{Function, Parameter, c_type, is_handle};
use crate::abi::call::{FORTRAN, LARGE_COUNT, MPI1_ATTRIBUTES};

/// Which of a function's Fortran forms a stub serves. A handle of the module `mpi_f08` is a type
/// with one `INTEGER`, so most arguments come in the same way in all.
#[derive(Clone, Copy, Default)]
struct Form {
    is_f08: bool,
    is_large: bool,
}

/// The pieces of one stub.
#[derive(Default)]
struct Stub {
    parameters: Vec<String>,
    /// The lengths of strings, which Fortran passes after all else.
    lengths: Vec<String>,
    before: String,
    passed: Vec<String>,
    after: String,
}

impl Stub {
    /// Adds a parameter of the module `mpi_f08`.
    fn add_f08(&mut self, function: &Function, parameter: &Parameter) {
        let name = parameter.name;
        if parameter.is_buffer() {
            // The other calls only want an address, and the windows must refuse a section.
            let takes_sections =
                function.takes("Datatype") || matches!(function.name, "Win_create" | "Win_attach");
            let mut later = function.parameters.iter().skip_while(|it| it.name != name);
            let datatype = later.find(|it| it.kind == "Datatype").filter(|it| it.shape.is_empty());
            let datatype = datatype.map_or("0".into(), |it| format!("*{}", it.name));
            let address = match takes_sections {
                true => {
                    format!("as_section({name}_array, {datatype}, __builtin_return_address(0))")
                }
                false => format!("as_buffer({name}_array->base)"),
            };
            self.before += &format!("void* {name} = {address}; ");
            self.parameters.push(format!("struct array* {name}_array"));
        } else if parameter.kind == "unused" {
            self.parameters.push(format!("void* {name}"));
        } else {
            return self.add(parameter);
        }
        self.passed.push(name.into());
    }

    fn add(&mut self, parameter: &Parameter) {
        let Parameter { name, kind, shape, constant, .. } = *parameter;
        if parameter.c_only {
            return self.passed.push("0".into());
        }
        let (c, copy, length) = (c_type(kind), format!("{name}_c"), parameter.length());
        // An INTEGER in Fortran, and as wide as a pointer in C.
        let narrow = is_handle(kind) || matches!(kind, "Aint1" | "attr1");
        let (received, passed) = match (kind, shape) {
            (_, "") if narrow => ("int", format!("({c})(intptr_t)*{name}")),
            (_, "*") if narrow => {
                self.before += &format!("{c} {copy} = ({c})(intptr_t)*{name}; ");
                self.after += &format!("store({name}, (intptr_t){copy}); ");
                ("int", format!("&{copy}"))
            }
            _ if narrow => {
                self.before += &format!("void* {copy} = widen({name}, {length}); ");
                if !constant {
                    self.after += &format!("narrow({name}, {copy}, {length}); ");
                }
                self.after += &format!("free({copy}); ");
                ("int", copy)
            }
            ("char" | "word", _) => {
                let size = format!("{name}_size");
                self.lengths.push(format!("size_t {size}"));
                let make = match (kind, constant) {
                    ("word", _) => "word",
                    (_, true) => "trimmed",
                    (_, false) => "output_string",
                };
                self.before += &format!("char* {copy} = {make}({name}, {size}); ");
                if !constant {
                    self.after += &format!("pad({name}, {size}, {copy}); ");
                }
                self.after += &format!("free({copy}); ");
                ("char", copy)
            }
            ("length", _) => {
                self.before += &format!("int {copy} = *{name} + (*{name} > 0); ");
                self.after += &format!("store({name}, {copy} - ({copy} > 0)); ");
                ("int", format!("&{copy}"))
            }
            ("index", _) => {
                let count = if shape == "*" { "1" } else { length };
                self.after += &format!("count_from_one({name}, {count}, code); ");
                ("int", name.into())
            }
            ("unused", _) => {
                self.before += &format!("void* {copy}; (void){name}; ");
                ("void", format!("&{copy}"))
            }
            ("attr", "") => ("MPI_Aint", format!("(void*)*{name}")),
            ("void", _) => ("void", format!("as_buffer({name})")),
            ("Status", _) => ("int", format!("as_status({name})")),
            ("weight", _) => ("int", format!("as_weights({name})")),
            _ if kind.contains("_function") => ("void", format!("as_callback({name})")),
            (_, "") => (&*c, format!("*{name}")),
            ("int", "*") => ("int", name.into()),
            _ => ("void", name.into()),
        };
        self.parameters.push(format!("{received}* {name}"));
        self.passed.push(passed);
    }
}

/// The stubs of `mpif.h` and of the module `mpi`.
pub(super) fn stubs(functions: &[Function]) -> String {
    let mut text = c::prelude(functions) + include_str!("fortran.h") + include_str!("fortran.c");
    for function in functions.iter().filter(|function| !function.c_only) {
        text += &with_alias(function, function.name, Form::default());
    }
    text
}

/// The stubs of the module `mpi_f08`.
pub(super) fn f08_stubs(functions: &[Function]) -> String {
    let mut text = c::prelude(functions) + include_str!("fortran.h") + include_str!("f08.c");
    for Specific { function, name, is_large, .. } in functions.iter().flat_map(f08::specifics) {
        text += &with_alias(function, &name, Form { is_f08: true, is_large });
    }
    text
}

/// The stub that Fortran calls by `name`, unless it is written by hand, and its weak alias.
fn with_alias(function: &Function, name: &str, form: Form) -> String {
    let name = name.to_lowercase();
    let body = if function.name.starts_with("Comm_spawn") {
        format!("LEFT_OUT(pmpi_{name}_, MPI_{}, {})\n", function.name, unused(function))
    } else if function.name == "Grequest_start" {
        String::new()
    } else {
        stub(function, &name, form)
    };
    format!("{body}WEAK(mpi_{name}_, pmpi_{name}_);\n")
}

/// The parameters of a stub that converts nothing, since no entry could take its lists of strings.
fn unused(function: &Function) -> String {
    let list: Vec<_> = function.parameters.iter().map(|p| format!("UNUSED {}", p.name)).collect();
    list.join(", ")
}

fn stub(function: &Function, name: &str, form: Form) -> String {
    let mut stub = Stub::default();
    for parameter in function.parameters.iter().map(|it| it.in_form(form.is_large)) {
        if form.is_f08 { stub.add_f08(function, &parameter) } else { stub.add(&parameter) }
    }
    let Stub { mut parameters, lengths, before, mut passed, after } = stub;
    let call = match function.entry() {
        Some((entry, flags)) => {
            let old = if function.takes("attr1") { MPI1_ATTRIBUTES } else { 0 };
            let flags = flags | FORTRAN | old | if form.is_large { LARGE_COUNT } else { 0 };
            passed.insert(0, format!("MPI_{entry}, {flags}"));
            format!("CALL({})", passed.join(", "))
        }
        None => format!("PMPI_{}({})", function.name, passed.join(", ")),
    };
    if function.result.is_some() {
        let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        return format!("{} pmpi_{name}_({list}) {{ return {call}; }}\n", c::result(function));
    }
    parameters.push("int* ierror".into());
    let list = [parameters, lengths].concat().join(", ");
    let report = if form.is_f08 { "report(ierror, code)" } else { "*ierror = code" };
    format!("void pmpi_{name}_({list}) {{ {before}int code = {call}; {after}{report}; }}\n")
}
