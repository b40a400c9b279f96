"""Reads MPICH's test suite: which programs there are, how each is built, and how it is run."""

import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

# What the suite's configure script would find on 64-bit Linux, with every optional test on.
FEATURES = """F77_NAME_LOWER_USCORE HAVE_DOUBLE__COMPLEX HAVE_FLOAT__COMPLEX HAVE_FORTRAN_BINDING
HAVE_GETRUSAGE HAVE_INTTYPES_H HAVE_LIMITS_H HAVE_LONG_DOUBLE HAVE_LONG_DOUBLE__COMPLEX
HAVE_LONG_LONG HAVE_MEMORY_H HAVE_MEMSET HAVE_MPI_INTEGER16 HAVE_MPI_IO HAVE_MPI_WIN_CREATE
HAVE_STDARG_H HAVE_STDINT_H HAVE_STDLIB_H HAVE_STRDUP HAVE_STRINGS_H HAVE_STRING_H
HAVE_SYS_RESOURCE_H HAVE_SYS_STAT_H HAVE_SYS_TIME_H HAVE_SYS_TYPES_H HAVE_UNISTD_H HAVE_USLEEP
HAVE__BOOL MPIO_USES_MPI_REQUEST STDC_HEADERS USE_LONG_DOUBLE_COMPLEX POINTERINT_t=long SIZEOF_INT=4
SIZEOF_LONG=8 SIZEOF_LONG_LONG=8 SIZEOF_MPI_OFFSET=8 SIZEOF_SHORT=2 SIZEOF_VOID_P=8
HAVE_PTHREAD_BARRIER_INIT HAVE_PTHREAD_H THREAD_PACKAGE_NAME=THREAD_PACKAGE_POSIX"""
SETTINGS = {
    "ALLOCMEMF": "allocmemf 1",
    "ALLOCMEMFC": "allocmemf90 1",
    "F77_MPI_ADDRESS": "integer*8",
    "F77_MPI_OFFSET": "integer*8",
    "iodir": "io",
    "partdir": "part",
    "rmadir": "rma",
    "spawndir": "spawn",
}
# The suite's default for the tests that draw random datatypes.
POOLS = "MPI_INT,MPI_INT:4+MPI_DOUBLE:8"


@dataclass(frozen=True)
class Line:
    """One run of a program, as a test list asks for it."""

    ranks: int
    arguments: tuple[str, ...]
    environment: tuple[str, ...]
    gigabytes: float = field(compare=False)
    must_fail: bool
    seconds: int = field(compare=False)


@dataclass
class Program:
    """An executable that some test list names."""

    name: str
    sources: list[Path]
    flags: list[str]
    lines: list[Line] = field(default_factory=list)

    @property
    def folder(self) -> str:
        return self.name.split("/")[0]


def configure(suite: Path, tree: Path, folders: list[str]) -> None:
    """Copies the suite to `tree`, and adds the files that its own build system would generate."""
    for folder in [*folders, "dtpools", "include", "maint", "util"]:
        shutil.copytree(suite / folder, tree / folder, dirs_exist_ok=True)
    pairs = (feature.partition("=") for feature in FEATURES.split())
    defines = "".join(f"#define {name} {value or 1}\n" for name, _, value in pairs)
    for header in ("include/mpitestconf.h", "dtpools/dtpoolsconf.h"):
        (tree / header).write_text(defines)
    for template in [*tree.glob("**/testlist.in"), *tree.glob("f77/*/*.h.in")]:
        text = re.sub(r"@(\w+)@", lambda m: SETTINGS.get(m[1], ""), template.read_text())
        template.with_suffix("").write_text(text)
    for folder in ("cxx/attr", "cxx/datatype"):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    pools = ["bash", "maint/gentests_dtp.sh", f"--with-dtpools-datatypes={POOLS}"]
    subprocess.run(pools, cwd=tree, check=True, capture_output=True)
    merge, harness = tree / "maint/testmerge", ["ioharness.defn", "ioharness.tlt"]
    merge.write_text(merge.with_suffix(".in").read_text().replace("@PERL@", "/usr/bin/perl"))
    make = ["make", "-f", "Makefile.ap", "srcdir=.", *harness]
    subprocess.run(make, cwd=tree / "f90/io", check=True, capture_output=True)
    for folder in ("f77/io", "f90/io", "f08/io"):
        perl = ["perl", str(merge), "-defn=../../maint/common.defn", *harness]
        subprocess.run(perl, cwd=tree / folder, check=True, capture_output=True)
    for makefile_path in tree.glob("f08/*/Makefile.am"):
        for source in re.findall(
            r"^\tcp \$\(srcdir\)/(\S+)", makefile_path.read_text(), re.MULTILINE
        ):
            shutil.copy(makefile_path.parent / source, makefile_path.parent)


def makefile(folder: Path) -> dict[str, list[str]]:
    text = (folder / "Makefile.am").read_text().replace("\\\n", " ")
    found = re.findall(r"^(?:nodist_)?(\w+)[ \t]*=(.*)", text, re.MULTILINE)
    return {name: value.split() for name, value in found}


def parse(words: list[str]) -> Line:
    def values(key: str) -> list[str]:
        return [word.removeprefix(key) for word in words if word.startswith(key)]

    # MPICH's tuning variables mean nothing here, so lines that differ only in them are one.
    environment = [value for value in values("env=") if not value.startswith("MPIR_CVAR_")]
    gigabytes = max(map(float, values("mem=")), default=0.0)
    must_fail = bool(values("resultTest="))
    seconds = max(map(int, values("timeLimit=")), default=0)
    arguments = tuple(values("arg="))
    return Line(int(words[1]), arguments, tuple(environment), gigabytes, must_fail, seconds)


def programs(tree: Path, path: str, all_lines: bool) -> list[Program]:
    """The programs of one folder and of those below it, in the order of the test lists."""
    folder, variables = tree / path, makefile(tree / path)
    suffix = variables.get("AM_DEFAULT_SOURCE_EXT", [".c"])[0]
    found: dict[str, Program] = {}
    below: list[Program] = []
    pools: set[tuple[str, str]] = set()
    for listing in (folder / "testlist", folder / "testlist.dtp"):
        for text in listing.read_text().splitlines() if listing.exists() else []:
            words = text.partition("#")[0].split()
            if not words:
                continue
            name = words[0]
            if (folder / name).is_dir():
                below += programs(tree, f"{path}/{name}", all_lines)
                continue
            if listing.suffix == ".dtp" and not all_lines:
                if (name, words[2]) in pools:
                    continue
                pools.add((name, words[2]))
            if name not in found:
                sources = variables.get(f"{name}_SOURCES", [name + suffix])
                flags = variables.get(f"{name}_CPPFLAGS", [])
                found[name] = Program(
                    f"{path}/{name}",
                    [folder / source for source in sources if not source.endswith(".h")],
                    [flag for flag in flags if flag.startswith("-D")],
                )
            line = parse(words if len(words) > 1 else [name, "2"])
            if line not in found[name].lines:
                found[name].lines.append(line)
    return [*found.values(), *below]
