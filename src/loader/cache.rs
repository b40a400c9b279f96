//! The user's cache of what the wrappers build: headers, stubs and start-up code. Each artifact
//! is named by a hash of its inputs.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use super::system::user_id;
use crate::error::{Error, Result};

/// The folder of an artifact, which `build` fills unless it exists. It appears whole or not at all.
pub(super) fn cached(
    name: &str,
    inputs: impl Hash,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let root = root()?;
    let folder = root.join(key(name, inputs));
    if folder.is_dir() {
        return Ok(folder);
    }
    let unusable = |error| unusable(&root, error);
    // Under `make -j`, one builds and the others wait. Without locks, each builds its own.
    let lock = File::create(root.join(format!("{name}.lock"))).map_err(unusable)?;
    let _ = lock.lock();
    if !folder.is_dir() {
        let draft =
            tempfile::Builder::new().prefix("draft-").tempdir_in(&root).map_err(unusable)?;
        build(draft.path())?;
        match fs::rename(draft.path(), &folder) {
            Err(error) if !folder.is_dir() => return Err(unusable(error)),
            _ => {}
        }
    }
    Ok(folder)
}

/// The folder of an artifact, if it has been built.
pub(super) fn existing(name: &str, inputs: impl Hash) -> Result<Option<PathBuf>> {
    Ok(Some(root()?.join(key(name, inputs))).filter(|folder| folder.is_dir()))
}

fn key(name: &str, inputs: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{name}-{:016x}", hasher.finish())
}

fn root() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let make = |folder: &Path| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        path::absolute(folder)
    };
    if let Some(folder) = variable("MIDPLANE_CACHE") {
        return make(&folder).map_err(|error| unusable(&folder, error));
    }
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    if let Some(Ok(folder)) = caches.map(|caches| make(&caches.join("midplane"))) {
        return Ok(folder);
    }
    // Another user may have made this folder, and its files get linked into this user's programs.
    let folder = env::temp_dir().join(format!("midplane-{}", user_id()));
    let made = make(&folder).and_then(|made| match fs::symlink_metadata(&made)? {
        found if found.uid() == user_id() && found.mode() & 0o022 == 0 => Ok(made),
        _ => Err(io::Error::other("others can write to it")),
    });
    made.map_err(|error| unusable(&folder, error))
}

fn unusable(folder: &Path, error: io::Error) -> Error {
    Error::Config(format!(
        "cannot keep midplane's MPI library in {} ({error}); name another folder in MIDPLANE_CACHE",
        folder.display()
    ))
}
