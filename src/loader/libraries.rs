//! Finding a program's libraries, and deciding which of them each rank has a copy of.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::object::{LoadError, Object};
use super::system::Library;

/// Each rank gets a copy of the languages' run-time libraries, since they hold the streams, units
/// and exceptions of a process.
const PRIVATE: [&str; 6] =
    ["libstdc++.", "libgfortran.", "libgcc_s.", "libc++.", "libc++abi.", "libunwind.so.1"];
/// These stay shared wherever they are installed.
const SHARED: [&str; 16] = [
    "libc.",
    "libm.",
    "libmvec.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libutil.",
    "ld-linux",
    "libquadmath.",
    "libgomp.",
    "libomp.",
    "libiomp",
    "libopenblas",
    "libblas.",
    "liblapack.",
    "libmkl",
];
const OTHER_MPIS: [&str; 5] = ["libmpi.", "libmpi_", "libmpich", "libmpifort.", "libmpicxx."];
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// Whether a file of this name is the run-time library of a language.
pub(super) fn is_runtime(name: &str) -> bool {
    PRIVATE.iter().any(|start| name.starts_with(start))
}

/// Whether a file of this name is a library of another MPI.
pub(super) fn is_other_mpi(name: &str) -> bool {
    OTHER_MPIS.iter().any(|start| name.starts_with(start))
}

pub(super) struct Libraries {
    /// The program, and then its private libraries in the order in which symbols are sought.
    pub private: Vec<Object>,
    /// The name by which each of those is needed.
    names: Vec<String>,
    shared: Vec<Library>,
    /// A library of another MPI that one of the private objects needs. It has been left out.
    pub other_mpi: Option<String>,
    /// For an image in a process of its own: the library that has its entries and its clocks.
    of_rank: Option<Library>,
}

impl Libraries {
    /// Loads all that `program` needs, breadth first, as the system's dynamic linker would.
    pub(super) fn of(program: Object, of_rank: Option<Library>) -> Result<Self, LoadError> {
        let mut all = Self {
            private: vec![program],
            names: vec![String::new()],
            shared: Vec::new(),
            other_mpi: None,
            of_rank,
        };
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        while let Some(user) = all.private.get(next) {
            let given = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let given = env::split_paths(&given).filter(|folder| folder != Path::new(""));
            let named = user.run_path.iter().chain(&all.private[0].run_path).cloned();
            let folders: Vec<PathBuf> = given.chain(named).collect();
            for name in user.needed.clone() {
                if seen.insert(name.clone()) {
                    all.add(&name, &folders).map_err(|problem| format!("{name}: {problem}"))?;
                }
            }
            next += 1;
        }
        let is_closed = all.private[0].symbols.iter().any(|it| it.name == "midplane_closed");
        let mut unforeseen = all.names.iter().skip(1).filter(|name| !name.starts_with("libgcc_s."));
        if let Some(name) = unforeseen.next().filter(|_| is_closed) {
            return Err(format!(
                "it needs {name}, which the wrapper did not see; link it again, and name that \
                 library with -l"
            )
            .into());
        }
        Ok(all)
    }

    fn add(&mut self, name: &str, folders: &[PathBuf]) -> Result<(), LoadError> {
        let is_among = |list: &[&str]| list.iter().any(|start| name.starts_with(start));
        if name.starts_with("libsimgrid.") {
            return Err("this is another MPI; link without it".into());
        } else if is_other_mpi(name) {
            self.other_mpi = Some(name.into());
            return Ok(());
        }
        let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = match found {
            _ if name.contains('/') => name.into(),
            Some(path) => path,
            None => Library::open(name.as_ref())
                .map_err(|error| format!("{error}; name its folder in LD_LIBRARY_PATH"))?
                .path(),
        };
        let is_the_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_runtime(name) || !(is_the_systems || is_among(&SHARED)) {
            let unreadable = |error| format!("cannot read {}: {error}", path.display());
            let object = Object::parse(&path, fs::read(&path).map_err(unreadable)?)?;
            if object.calls_mpi() || !object.has_static_tls() {
                self.private.push(object);
                self.names.push(name.to_owned());
                return Ok(());
            }
        }
        self.shared.push(Library::open(path.as_os_str())?);
        Ok(())
    }

    /// The order of the private objects' constructors: each after the objects that it needs.
    pub(super) fn init_order(&self) -> Vec<usize> {
        fn visit(all: &Libraries, index: usize, seen: &mut [bool], order: &mut Vec<usize>) {
            if !std::mem::replace(&mut seen[index], true) {
                let place = |name| all.names.iter().position(|known| known == name);
                for needed in all.private[index].needed.iter().rev().filter_map(place) {
                    visit(all, needed, seen, order);
                }
                order.push(index);
            }
        }
        let mut order = Vec::new();
        visit(self, 0, &mut vec![false; self.private.len()], &mut order);
        order
    }

    /// The files of the libraries that all ranks share, without those that only they need.
    pub(super) fn shared_files(&self) -> Vec<PathBuf> {
        self.shared.iter().map(Library::path).collect()
    }

    /// Whether one of those that all ranks share goes wrong if two ranks are in it at once.
    pub(super) fn has_unlocked_openblas(&self) -> bool {
        self.shared.iter().any(Library::has_unlocked_openblas)
    }

    /// The address of a symbol in the rank's own library, which comes before all others.
    pub(super) fn find_in_rank_library(&self, name: &str) -> Option<usize> {
        self.of_rank?.find_own(name.strip_prefix("midplane_real_").unwrap_or(name))
    }

    /// The address of a symbol that all ranks share.
    pub(super) fn find(&self, name: &str, version: Option<&str>) -> Option<usize> {
        let global = Library::global();
        [&global].into_iter().chain(&self.shared).find_map(|library| library.find(name, version))
    }
}
