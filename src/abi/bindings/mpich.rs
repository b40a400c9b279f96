//! The library for programs that were built for MPICH. Each function converts its arguments to the
//! standard ABI, and calls a hidden copy of the standard stub.
//!
//! A parameter's kind says how a handle, a status, a buffer or a callback is converted. Its name says
//! which set of constants in `mpich.txt` an `int` is from.

use super::c;
use super::table::{Body, Function, Parameter, c_type, is_handle};

/// The functions of MPICH's own that its Fortran and C++ libraries name, and that midplane lacks.
const EXTENSIONS: &str = "Allreduce_enqueue Allreduce_enqueue_c Comm_agree Comm_failure_ack \
    Comm_failure_get_acked Comm_get_failed Comm_get_stream Comm_revoke Comm_shrink Comm_test_threadcomm \
    Grequest_class_allocate \
    Grequest_class_create Grequest_start Info_set_hex Irecv_enqueue Irecv_enqueue_c Isend_enqueue \
    Isend_enqueue_c Recv_enqueue Recv_enqueue_c Request_is_complete Send_enqueue Send_enqueue_c \
    Start_progress_thread Stop_progress_thread Stream_comm_create Stream_comm_create_multiplex \
    Stream_create Stream_free Stream_irecv Stream_irecv_c Stream_isend Stream_isend_c Stream_progress \
    Stream_recv Stream_recv_c Stream_send Stream_send_c Threadcomm_finish Threadcomm_free \
    Threadcomm_init Threadcomm_start Wait_enqueue Waitall_enqueue";

/// `header` and `stubs` are those of the standard ABI.
pub(super) fn library(functions: &[Function], header: &str, stubs: &str) -> String {
    let is_kept = |line: &&str| {
        !line.starts_with("WEAK(")
            && !line.contains("include/mpi.h")
            && !line.contains("system_header")
    };
    let standard: Vec<&str> = header.lines().chain(stubs.lines()).filter(is_kept).collect();
    let standard = (standard.join("\n").replace("PMPI_", "standard_"))
        .replace("MPI_F_STATUS", "standard_F_STATUS")
        .replace("MPI_F08_STATUS", "standard_F08_STATUS")
        .replace("__builtin_return_address(0)", "program_caller");
    let mut text = format!("static __thread void* program_caller;\n{standard}\n{}", sets());
    text += include_str!("mpich.c");
    for (function, name, large) in functions.iter().flat_map(c::forms) {
        text += &adaptor(function, &name, large);
    }
    text + &EXTENSIONS.split(' ').map(|name| format!("LEFT_OUT({name})\n")).collect::<String>()
}

/// Each set of constants as an array of pairs, which ends with `END`.
fn sets() -> String {
    let mut text =
        String::from("#define END INT32_MIN\nstruct pair { intptr_t standard; int mpich; };\n");
    for set in include_str!("mpich.txt").split("\n[").skip(1) {
        let (name, pairs) = set.split_once(']').expect("a set has a name");
        text += &format!("static const struct pair {name}_set[] = {{");
        for (name, value) in pairs.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            text += &format!("{{(intptr_t)MPI_{name}, (int){value}}}, ");
        }
        text += "{END, END}};\n";
    }
    text
}

/// The C calls that convert an `int` from MPICH's value and to it, if it needs any. Each lacks its last
/// argument.
fn conversions(function: &str, parameter: &str) -> Option<[String; 2]> {
    let set = match (function, parameter) {
        ("Abort", _) => return None,
        (_, "errorcode" | "errorclass") | ("Status_get_error" | "Status_set_error", "error") => {
            return Some(["code_in(".into(), "code_out(".into()]);
        }
        (_, "tag" | "sendtag" | "recvtag") => {
            return Some(["swap_tag(".into(), "swap_tag(".into()]);
        }
        (_, "amode") => {
            return Some(["bits_in(access_set, ".into(), "bits_out(access_set, ".into()]);
        }
        (_, "assert") => {
            return Some(["bits_in(assertion_set, ".into(), "bits_out(assertion_set, ".into()]);
        }
        (_, "dest" | "source" | "root" | "target_rank" | "rank_source" | "rank_dest") => "rank",
        ("Group_translate_ranks", "ranks1" | "ranks2") => "rank",
        (_, "rank") if function.starts_with("Win_") => "rank",
        (_, "sources" | "destinations") if function != "Dist_graph_create" => "rank",
        (_, "required" | "provided") => "level",
        (_, "order") => "order",
        (_, "array_of_distribs") => "distribution",
        (_, "array_of_dargs") => "block",
        (_, "combiner") => "combiner",
        (_, "typeclass") => "typeclass",
        ("Comm_compare" | "Group_compare", "result") => "comparison",
        ("Topo_test", "status") => "topology",
        (_, "split_type") => "split",
        (_, "lock_type") => "lock",
        (_, "whence") => "whence",
        _ if parameter.ends_with("keyval") => "keyval",
        _ => return None,
    };
    Some([format!("in({set}_set, "), format!("out({set}_set, ")])
}

/// The length of an array that needs converting, where the table gives none.
fn length(function: &Function, parameter: &Parameter) -> String {
    let maximum = if function.name == "Dist_graph_neighbors" { "max" } else { "" };
    match (parameter.length().trim_start_matches('*'), parameter.name) {
        ("", "array_of_statuses") => function.parameters[0].name.into(),
        ("", "ranks1" | "ranks2") => "n".into(),
        ("", "sources") => format!("{maximum}indegree"),
        ("", "destinations") => format!("{maximum}outdegree"),
        ("", _) => "ndims".into(),
        (call, _) if call.contains('(') => format!("count_{call}"),
        (given, _) => given.into(),
    }
}

/// Whether a function reads what a pointer to one handle, key or status points to.
fn reads(function: &str, parameter: &Parameter) -> bool {
    let ends = ["_free", "_commit", "_close", "_disconnect", "_finalize", "_free_keyval"];
    match parameter.kind {
        _ if parameter.constant || ends.iter().any(|end| function.ends_with(end)) => true,
        "Request" => ["Cancel", "Start", "Test", "Wait"].contains(&function),
        "Message" => ["Mrecv", "Imrecv"].contains(&function),
        "Status" => function.starts_with("Status_set_"),
        _ => false,
    }
}

/// The pieces of one function.
#[derive(Default)]
struct Adaptor {
    parameters: Vec<String>,
    before: String,
    passed: Vec<String>,
    after: String,
}

impl Adaptor {
    fn add(&mut self, function: &Function, parameter: &Parameter, large: bool) {
        let Parameter { name, kind, shape, constant, .. } = *parameter;
        let (copy, reads) = (format!("{name}_standard"), reads(function.name, parameter));
        let (c, mpich) = (c_type(kind), if kind == "File" { "intptr_t" } else { "int" });
        let converters = match kind {
            // midplane has no events, so nothing fills this.
            _ if function.name == "T_event_get_info" => None,
            _ if is_handle(kind) => {
                Some([format!("handle_in({kind}_set, "), format!("handle_out({kind}_set, ")])
            }
            "int" => conversions(function.name, name),
            _ => None,
        };
        let (received, passed) = match (kind, shape, converters) {
            (_, "", Some([from, _])) => (mpich.into(), format!("({c}){from}{name})")),
            (_, "*", Some([from, to])) => {
                let first =
                    if reads { format!("{name} ? {from}*{name}) : 0") } else { "UNSET".into() };
                self.before +=
                    &format!("{c} {copy} = ({c})(intptr_t)({first}), {name}_first = {copy}; ");
                self.after +=
                    &format!("if ({copy} != {name}_first) *{name} = {to}(intptr_t){copy}); ");
                (format!("{mpich}*"), format!("{name} ? &{copy} : NULL"))
            }
            (_, _, Some([from, to])) => {
                let is_read = constant || kind == "Request";
                let first = if is_read { format!("{from}{name}[i])") } else { "UNSET".into() };
                self.before += &format!(
                    "ARRAY({c}, {name}, {}, ({c})(intptr_t){first}); ",
                    length(function, parameter)
                );
                if !constant {
                    let each = format!(
                        "if ((intptr_t){copy}[i] != UNSET) {name}[i] = {to}(intptr_t){copy}[i])"
                    );
                    self.after += &format!("EACH({name}) {each}; ");
                }
                ("int*".into(), copy)
            }
            ("Status", ..) => {
                let count = if shape == "*" { "1".into() } else { length(function, parameter) };
                let first =
                    if reads { format!("status_in({name})") } else { "unset_status".into() };
                self.before += &format!(
                    "if ({name} == (void*)1) {name} = NULL; ARRAY(MPI_Status, {name}, {count}, {first}); "
                );
                if !constant {
                    self.after += &format!("EACH({name}) status_out({name} + i, {copy} + i); ");
                }
                ("struct status*".into(), copy)
            }
            ("void", "*", _) if name != "extra_state" && name != "location" => {
                ("void*".into(), format!("buffer_in({name})"))
            }
            ("unused", ..) => {
                self.after += &format!(
                    "if (code == MPI_SUCCESS && *{name} == MPI_BUFFER_AUTOMATIC) *{name} = AUTOMATIC; "
                );
                ("void**".into(), name.into())
            }
            ("weight", ..) => ("int*".into(), format!("weights_in({name})")),
            ("Offset", "", _) if name == "disp" => {
                (c, "disp == DISPLACEMENT_CURRENT ? MPI_DISPLACEMENT_CURRENT : disp".into())
            }
            _ if kind.ends_with("_function")
                && !kind.starts_with("T_")
                && !kind.starts_with("Datarep") =>
            {
                let role =
                    kind.trim_end_matches("_function").trim_end_matches("_attr").to_lowercase();
                ("void*".into(), format!("enclose({name}, call_{role})"))
            }
            (_, "", _) => (parameter.declared(large, ""), name.into()),
            _ => ("void*".into(), name.into()),
        };
        self.parameters.push(format!("{received} {name}"));
        self.passed.push(passed);
    }
}

fn adaptor(function: &Function, name: &str, large: bool) -> String {
    let define = |result: &str, parameters: &str, body: &str| {
        format!("EXPORT({result}, MPI_{name}, ({parameters})) {{ {body} }}\n")
    };
    if function.body == Body::Cast {
        // A handle is its own Fortran handle. Only a file's is a pointer.
        let [from, to] = [function.parameters[0].kind, function.result.unwrap_or_default()]
            .map(|kind| if kind == "File" { "intptr_t" } else { "int" });
        return define(to, &format!("{from} handle"), "return handle;");
    } else if name == "Abi_get_version" {
        // These say "not the standard ABI". mpi4py chooses its module by them.
        return define("int", "int* major, int* minor", "return *major = *minor = -1, 0;");
    } else if name.starts_with("Status_") && name.contains('2') {
        return define(
            "int",
            "const struct status* from, struct status* to",
            "return *to = *from, 0;",
        );
    }
    let mut adaptor = Adaptor::default();
    function.parameters.iter().for_each(|parameter| adaptor.add(function, parameter, large));
    let Adaptor { parameters, before, passed, mut after } = adaptor;
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let call = format!("(program_caller = caller, standard_{name}({}))", passed.join(", "));
    let begin = "void* caller = program_caller = __builtin_return_address(0);";
    if function.result.is_some() {
        return define(&c::result(function), &parameters, &format!("{begin} return {call};"));
    }
    after += match function.name {
        "Attr_get" => "attribute_out(code, keyval, attribute_val, flag); ",
        "Comm_get_attr" => "attribute_out(code, comm_keyval, attribute_val, flag); ",
        "Win_get_attr" => "attribute_out(code, win_keyval, attribute_val, flag); ",
        "Type_get_contents" | "Type_get_contents_c" => {
            "contents_out(code, datatype, array_of_integers); "
        }
        _ => "",
    };
    define(
        "int",
        &parameters,
        &format!("{begin} {before}int code = {call}; {after}return code_out(code);"),
    )
}
