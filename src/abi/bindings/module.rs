//! `mpif.h` and the module `mpi`.

use super::table::{Constant, Function, Parameter, is_handle};

/// `mpif.h`. It is valid in fixed and in free form, as its statements lie in columns 7 to 72 and
/// are never continued. MPI 4.1, section 19.1.4.
pub(super) fn header(constants: &[Constant]) -> String {
    let mut text = String::new();
    for constant in constants.iter().filter(|constant| !constant.c_only) {
        let Constant { name, kind, value, .. } = *constant;
        let value = value - i32::from(kind == "length");
        text += &format!("      {} MPI_{name}\n", scalar(kind).to_uppercase());
        text += &format!("      PARAMETER (MPI_{name}={value})\n");
    }
    include_str!("mpif.h.in")
        .replace("@ADDRESS_KIND@", &size_of::<usize>().to_string())
        .replace("@TABLES@\n", &text)
}

pub(super) fn module(functions: &[Function], constants: &[Constant]) -> String {
    let mut interfaces = String::new();
    // Those with a result are declared by the header.
    for function in functions.iter().filter(|f| !f.c_only && f.result.is_none()) {
        let parameters = || function.parameters.iter().filter(|parameter| !parameter.c_only);
        let names: String = parameters().map(|p| format!("{}, &\n      ", p.name)).collect();
        // With MPI_IN_PLACE, or away from the root, programs pass a scalar for an ignored array. Some
        // pass an array of equal datatypes for one, which modules without these interfaces take.
        let lenient = parameters().any(|parameter| parameter.name == "recvbuf");
        let declarations: String = parameters().map(|p| declaration(p, lenient)).collect();
        for prefix in ["MPI", "PMPI"] {
            interfaces += &format!(
                "  subroutine {prefix}_{}({names}ierror)\n    import\n{declarations}    \
                 integer :: ierror\n  end subroutine\n",
                function.name
            );
        }
    }
    // Without these, a default `real` would be read as a double, and charged as another number.
    for (name, amounts) in [("work", "flops, bytes"), ("time", "seconds")] {
        interfaces += &format!(
            "  subroutine MPIX_Charge_{name}({amounts}, ierror)\n    real(8) :: {amounts}\n    \
             integer :: ierror\n  end subroutine\n"
        );
    }
    let (generic, sizes) = size_of_any("");
    format!(
        "module mpi\nimplicit none\n{}interface\n{interfaces}end interface\n\
         {generic}contains\n{sizes}end module\n",
        header(constants)
    )
}

/// The interface and the procedures of `MPI_Sizeof`, whose `ierror` has these `attributes`.
pub(super) fn size_of_any(attributes: &str) -> (String, String) {
    let (mut names, mut sizes) = (String::new(), String::new());
    let report = if attributes.is_empty() { "" } else { "if (present(ierror)) " };
    let types = ["integer(1)", "integer(2)", "integer(4)", "integer(8)", "logical", "character"];
    let reals = ["(4)", "(8)", "(max(selected_real_kind(30), 8))"];
    let reals = ["real", "complex"].into_iter().flat_map(|t| reals.map(|kind| t.to_owned() + kind));
    for (index, kind) in types.map(String::from).into_iter().chain(reals).enumerate() {
        names += &format!("  module procedure mpi_sizeof_{index}\n");
        sizes += &format!(
            "subroutine mpi_sizeof_{index}(x, size, ierror)\n  {kind} :: x(..)\n  integer :: size\n  \
             integer{attributes} :: ierror\n  size = storage_size(x) / 8\n  {report}ierror = 0\n\
             end subroutine\n"
        );
    }
    (format!("interface MPI_Sizeof\n{names}end interface\n"), sizes)
}

fn declaration(parameter: &Parameter, lenient: bool) -> String {
    let Parameter { name, kind, shape, .. } = *parameter;
    let unchecked =
        || format!("    !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*) :: {name}(*)\n");
    let bounds = match (kind, shape) {
        _ if kind.ends_with("_function") => return format!("    external :: {name}\n"),
        ("void" | "unused", _) | ("char", "*[]" | "**[]") => return unchecked(),
        ("int" | "Datatype", _) if lenient && shape.starts_with('[') => return unchecked(),
        ("Datatype", "") if lenient && name != "datatype" => return unchecked(),
        ("Status", "*") => "(MPI_STATUS_SIZE)",
        ("Status", _) => "(MPI_STATUS_SIZE, *)",
        (_, "" | "*") => "",
        (_, "[][3]") => "(3, *)",
        _ => "(*)",
    };
    format!("    {} :: {name}{bounds}\n", scalar(kind))
}

/// The Fortran type of one of the tables' kinds.
pub(super) fn scalar(kind: &str) -> &'static str {
    match kind {
        "bool" => "logical",
        "char" | "word" => "character(len=*)",
        "Aint" | "attr" => "integer(kind=MPI_ADDRESS_KIND)",
        "Count" => "integer(kind=MPI_COUNT_KIND)",
        "Offset" => "integer(kind=MPI_OFFSET_KIND)",
        "int" | "index" | "length" | "weight" | "Aint1" | "attr1" | "Status" => "integer",
        _ if is_handle(kind) => "integer",
        _ => panic!("Fortran has no type for the table's `{kind}`"),
    }
}
