//! Profiling tools in `LD_PRELOAD`, which replace MPI's functions and call their `PMPI_` names
//! (MPI 4.1, section 15.2).

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::libraries::is_other_mpi;
use super::object::Object;
use super::system::find_library;
use crate::error::{Error, Result};

/// The tools in a value of `LD_PRELOAD`, each with the functions that it replaces.
pub(super) fn tools(preloads: &OsStr) -> Vec<(Object, Vec<String>)> {
    let names = preloads.as_bytes().split(|byte| b" :".contains(byte)).filter(|it| !it.is_empty());
    let tool = |name: &[u8]| {
        let path = PathBuf::from(OsStr::from_bytes(name));
        let path = if name.contains(&b'/') { path } else { find_library(&path)? };
        let object = Object::parse(&path, fs::read(&path).ok()?).ok()?;
        // A tool that the wrappers have linked also has the stubs, whose names are weak.
        let has_stubs = object.definition("PMPI_Init").is_some();
        let defined =
            object.symbols.iter().filter(|it| it.value.is_some() && !(it.is_weak && has_stubs));
        let is_function = |it: &&super::object::Symbol| it.kind == elf::abi::STT_FUNC;
        let names = defined.filter(is_function).map(|symbol| symbol.name.clone());
        let names: Vec<_> =
            names.filter(|it| it.starts_with("MPI_") || it.starts_with("mpi_")).collect();
        (!names.is_empty()).then_some((object, names))
    };
    names.filter_map(tool).collect()
}

/// The stubs of a program that those tools replace: the value of `MIDPLANE_DIVERT`.
pub(super) fn diversions(program: &Path, preloads: &OsStr) -> Result<String> {
    let (tools, mut list) = (tools(preloads), String::new());
    let refuse = |why: &str| {
        Error::Config(format!("cannot preload a tool into {}: {why}", program.display()))
    };
    if tools.is_empty() {
        return Ok(list);
    }
    let object =
        Object::parse(program, fs::read(program)?).map_err(|it| refuse(&it.to_string()))?;
    if object.definition("midplane_open_streams").is_none()
        && object.definition("PMPI_Init").is_none()
    {
        return Err(refuse("it has no symbols; link it again, and do not strip it"));
    }
    for (tool, names) in tools {
        if tool.needed.iter().any(|name| is_other_mpi(name) && !name.starts_with("libmpi_abi.")) {
            return Err(refuse(
                "the tool was built for another MPI; build it with `midplane cc -shared`",
            ));
        }
        for name in names {
            list.extend(object.definition(&name).map(|offset| format!("{name}={offset},")));
        }
    }
    Ok(list)
}
