//! What C, C++ and Fortran programs are compiled against and linked with, generated from two
//! tables: `functions.txt` and `constants.txt`.

mod c;
mod f08;
mod fortran;
mod module;
mod mpich;
mod table;
#[cfg(test)]
mod tests;

/// The headers and the sources of the stub library, each with its relative path.
pub(crate) fn files() -> Vec<(String, String)> {
    let (functions, constants) = (table::functions(), table::constants());
    let files = [
        ("include/mpi.h", c::header(&functions, &constants)),
        ("include/mpif.h", module::header(&constants)),
        ("src/stubs.c", c::stubs(&functions)),
        ("src/fortran.c", fortran::stubs(&functions)),
        ("src/mpi.f90", module::module(&functions, &constants)),
    ];
    files.into_iter().map(|(path, text)| (path.into(), text)).collect()
}

/// The sources of the module `mpi_f08` and of its stubs, with the header that those need.
pub(crate) fn f08_files() -> Vec<(String, String)> {
    let (functions, constants) = (table::functions(), table::constants());
    let files = [
        ("include/mpi.h", c::header(&functions, &constants)),
        ("src/f08.c", fortran::f08_stubs(&functions)),
        ("src/mpi_f08.f90", f08::module(&functions, &constants)),
    ];
    files.into_iter().map(|(path, text)| (path.into(), text)).collect()
}

/// All that [`f08_files`] depends on. To hash this costs far less than to generate them.
pub(crate) const F08_INPUTS: [&str; 13] = [
    include_str!("c.rs"),
    include_str!("call.h"),
    include_str!("constants.txt"),
    include_str!("f08.c"),
    include_str!("f08.rs"),
    include_str!("f08.txt"),
    include_str!("fortran.h"),
    include_str!("fortran.rs"),
    include_str!("functions.txt"),
    include_str!("module.rs"),
    include_str!("mpi.h.in"),
    include_str!("mpi_f08.f90.in"),
    include_str!("table.rs"),
];

/// The sources of the shared libraries that take the place of another MPI's: `src/standard.c` for the
/// standard ABI, and `src/mpich.c` for MPICH's.
pub(crate) fn libraries() -> Vec<(String, String)> {
    let (functions, constants) = (table::functions(), table::constants());
    let (header, stubs) = (c::header(&functions, &constants), c::stubs(&functions));
    let mpich = mpich::library(&functions, &header, &stubs);
    let files = [("include/mpi.h", header), ("src/standard.c", stubs), ("src/mpich.c", mpich)];
    files.into_iter().map(|(path, text)| (path.into(), text)).collect()
}
