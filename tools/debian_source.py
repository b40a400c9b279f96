#!/usr/bin/env python3
"""Downloads the archive of a Debian source package, and prints its path.

    tools/debian_source.py PACKAGE FOLDER

The system's apt needs no `deb-src` line for that, and is not changed.
"""

import subprocess
import sys
from pathlib import Path


class Unavailable(Exception):
    """Why a package could not be fetched."""


def call(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    except OSError as error:
        raise Unavailable(f"cannot run apt-get, so this is no Debian: {error}") from error
    if done.returncode:
        raise Unavailable(f"{' '.join(command)}\n{done.stdout}{done.stderr}")
    return done.stdout


def apt_with_sources(folder: Path) -> list[str]:
    """An apt-get with lists of its own: the sources of the system's Debian archives."""
    apt = ["apt-get", "-qq"]
    for option, value in {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
    }.items():
        apt += ["-o", f"{option}={value}"]
    if not any(folder.glob("lists/*Sources*")):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        query = ["--format", "deb-src $(REPO_URI) $(RELEASE) main", "Label: Debian"]
        lines = sorted(set(call(["apt-get", "indextargets", *query], folder).splitlines()))
        if not lines:
            raise Unavailable(
                "apt knows no Debian archive: this needs Debian, and `apt-get update`"
            )
        (folder / "sources.list").write_text("\n".join(lines) + "\n")
        call([*apt, "update"], folder)
    return apt


def download(package: str, work: Path) -> Path:
    """The archive of a package's source as its authors released it, which is kept in `work`."""
    work = work.resolve()
    apt = apt_with_sources(work / "apt")
    call([*apt, "source", "--download-only", "--tar-only", package], work)
    archives = sorted(work.glob(f"{package}_*.orig.tar.*[zZ2]"))
    if not archives:
        raise Unavailable(f"apt-get left no archive of {package} in {work}")
    return archives[-1]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        print(download(sys.argv[1], Path(sys.argv[2])))
    except Unavailable as error:
        sys.exit(f"debian_source: {error}")
