#!/usr/bin/env python3
"""Builds MPICH's test suite with midplane's wrappers, runs it, and counts the programs that pass.

docs/conformance.md gives the method. Exits with 1 if a failure has no cause in mpich-causes.txt.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

sys.dont_write_bytecode = True
from debian_source import Unavailable, download
from mpich_lists import Line, Program, configure, programs

CORE = ["pt2pt", "coll", "comm", "group", "datatype", "topo"]
MAIN = [*CORE, "rma", "attr", "errhan", "io", "info", "init", "f77", "f90"]
FOLDERS = [*MAIN, "f08", "part", "threads"]
TOOLS = Path(__file__).resolve().parent
UTILITIES = ["mtest.c", "mtest_common.c", "dtypes.c"]
# What the programs of a folder link beside those. The other folders have the first.
OWN_UTILITIES = {
    "c": ["mtest_single.c"],
    "f77": ["mtest_single.c", "mtest_f77.f"],
    "f90": ["mtest_single.c", "mtest_f90.f90"],
    "f08": ["mtest_single.c", "mtest_f08.f90"],
    "threads": ["mtest_thread.c"],
}


class Failure(Exception):
    """What a command printed when it failed."""


def call(command: list[str | Path], folder: Path, text: str = "") -> str:
    done = subprocess.run(
        command, cwd=folder, input=text, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def fetch(work: Path) -> Path:
    """Unpacks Debian's source package in `work`."""
    if not any(work.glob("mpich-*/test/mpi")):
        call(["tar", "xf", download("mpich", work)], work)
    return max(work.glob("mpich-*/test/mpi")).parent.parent


class Builder:
    """Keeps objects while the headers stay the same, and programs while the stubs do too."""

    def __init__(self, midplane: Path, work: Path, is_for_mpich: bool) -> None:
        self.tree, self.work, ending = work / "tree", work, "-mpich" if is_for_mpich else ""
        self.objects, self.programs = work / f"objects{ending}", work / f"programs{ending}"
        self.cc: list[str | Path] = ["mpicc.mpich"] if is_for_mpich else [midplane, "cc"]
        self.fortran: list[str | Path] = ["mpif90.mpich"] if is_for_mpich else [midplane, "fortran"]
        self.libraries: dict[str, Path] = {}

    def prepare(self) -> None:
        shown = call([*self.fortran, "-show"], self.work)
        header = call([*self.cc, "-E", "-P", "-dD", "-xc", "-"], self.work, "#include <mpi.h>")
        folders = [Path(word[2:]) for word in shown.split() if word.startswith("-I")]
        fortran = [file for folder in folders for file in sorted(folder.glob("mpi*.[mh]*"))]
        headers = header.encode() + b"".join(file.read_bytes() for file in fortran)
        # The wrappers name their folder of stubs after its contents.
        for folder, key in ((self.objects, headers), (self.programs, headers + shown.encode())):
            stamp = folder / hashlib.sha256(key).hexdigest()
            if not stamp.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                stamp.touch()
        shared = [self.tree / "util" / name for name in UTILITIES]
        shared += sorted(self.tree.glob("dtpools/src/*.c"))
        for kind, names in OWN_UTILITIES.items():
            library = self.libraries[kind] = self.objects / f"util-{kind}.a"
            if not library.exists():
                sources = shared + [self.tree / "util" / name for name in names]
                call(["ar", "rcs", library, *self.compile("util", sources, [])], self.work)

    def compile(self, name: str, sources: list[Path], flags: list[str]) -> list[Path]:
        folder = self.objects / name
        folder.mkdir(parents=True, exist_ok=True)
        includes = [f"-I{self.tree / path}" for path in ("include", "dtpools/include", "f77/attr")]
        objects = [folder / f"{source.name}.o" for source in sources]
        for source, target in zip(sources, objects, strict=True):
            if not target.exists():
                tool = self.cc if source.suffix == ".c" else [*self.fortran, "-fcray-pointer"]
                command = [*tool, "-O0", "-w", *includes, *flags, "-c"]
                call([*command, source, "-o", "partial.o"], folder)
                (folder / "partial.o").rename(target)
        return objects

    def build(self, program: Program) -> None:
        target = self.programs / program.name
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        objects = self.compile(program.name, program.sources, program.flags)
        suffix = max(source.suffix for source in program.sources)
        tool, partial = self.cc if suffix == ".c" else self.fortran, target.with_suffix(".partial")
        library = self.libraries.get(program.folder, self.libraries["c"])
        call([*tool, *objects, library, "-lm", "-o", partial], self.work)
        partial.rename(target)


@dataclass
class Outcome:
    program: Program
    verdict: str
    output: str = ""
    seconds: float = 0.0


def passes(line: Line, status: int, output: str) -> bool:
    if line.must_fail:
        return 0 < status < 101
    lines = [text.strip().lower() for text in output.splitlines()]
    return status == 0 and [text for text in lines if text != "test passed"] == ["no errors"]


def run(program: Program, executable: Path, options: argparse.Namespace) -> Outcome:
    lines = [line for line in program.lines if line.gigabytes <= options.memory]
    if not lines:
        return Outcome(program, "not run", f"needs {program.lines[0].gigabytes} GB: see --memory")
    start = time.monotonic()
    for line in lines:
        machine = options.machine or ("bgl:4x4x4" if line.ranks <= 64 else "bgl:8x8x8")
        command = [str(options.midplane), "run", "-q", "--machine", machine, "--jobs", "1"]
        # MPICH's runner gives the limit to its launcher too. Ours counts the machine's time.
        command += [f"--time-limit={line.seconds}s"] if line.seconds else []
        command += [*options.flag, "-n", str(line.ranks), str(executable), *line.arguments]
        environment = os.environ | dict(pair.split("=", 1) for pair in line.environment)
        environment["MIDPLANE_CARRIER"] = options.carrier
        with tempfile.TemporaryDirectory() as folder:
            try:
                done = subprocess.run(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=options.timeout,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                said = f"no end after {options.timeout:g} s\n{' '.join(command)}"
                return Outcome(program, "timed out", said, time.monotonic() - start)
        out, err = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        if not passes(line, done.returncode, out):
            said = f"{out}{err}status {done.returncode}\n{' '.join(command)}"
            return Outcome(program, "failed", said, time.monotonic() - start)
    if any(b"mtestspawnpossible" in source.read_bytes().lower() for source in program.sources):
        return Outcome(program, "not run", "it finds no room to spawn, and tests nothing")
    return Outcome(program, "passed", "", time.monotonic() - start)


def cause(outcome: Outcome) -> str | None:
    """The stated cause of a failure, provided that the output bears it out."""
    for line in (TOOLS / "mpich-causes.txt").read_text().splitlines():
        if line.strip() and not line.startswith("#"):
            names, evidence, reason = (part.strip() for part in line.split(" :: "))
            named = any(fnmatchcase(outcome.program.name, name) for name in names.split())
            if named and re.search(evidence, outcome.output):
                return reason
    return None


def report(outcomes: list[Outcome], shown_lines: int) -> int:
    unexplained = 0
    for outcome in (outcome for outcome in outcomes if outcome.verdict != "passed"):
        reason = outcome.output if outcome.verdict == "not run" else cause(outcome)
        print(f"{outcome.program.name}: {outcome.verdict}: {reason or 'UNEXPLAINED'}")
        if reason is None:
            unexplained += 1
            lines = outcome.output.splitlines()
            for line in lines[:-1][:shown_lines] + lines[-1:]:
                print(f"    {line[:400]}")
    print("\n| folder | programs | passed | failed | not run | share |\n" + "| --- " * 6 + "|")
    groups = {folder: [folder] for folder in FOLDERS} | {"first six": CORE, "up to f90": MAIN}
    for title, folders in groups.items():
        verdicts = [outcome.verdict for outcome in outcomes if outcome.program.folder in folders]
        if total := len(verdicts):
            passed, skipped = verdicts.count("passed"), verdicts.count("not run")
            counts = f"{total} | {passed} | {total - passed - skipped} | {skipped}"
            print(f"| {title} | {counts} | {100 * passed / total:.1f} % |")
    slowest = sorted(outcomes, key=lambda outcome: -outcome.seconds)[:8]
    print("\nslowest:", ", ".join(f"{o.program.name} {o.seconds:.1f} s" for o in slowest))
    print(f"{unexplained} failures without a stated cause")
    return unexplained


def half_of_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2e9


def arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="folders, programs or patterns: coll f77/io 'pt2pt/bsend*'")
    add("--midplane", type=Path, default=TOOLS.parent / "target/release/midplane")
    add("--source", type=Path, help="MPICH 4.0's unpacked source; else apt-get fetches it")
    add("--work", type=Path, default=cache / "midplane-mpich-suite", help="where to build")
    add("--machine", help="by default bgl:4x4x4, or bgl:8x8x8 for more than 64 ranks")
    add("--carrier", default="auto", choices=["auto", "fibers", "threads", "processes"])
    add("--for-mpich", action="store_true", help="build with MPICH's own wrappers, not midplane's")
    add("--flag", action="append", default=[], help="for `midplane run`: --flag=--seed=2")
    add("--jobs", type=int, default=os.cpu_count(), help="programs at once")
    add("--timeout", type=float, default=120, help="seconds for one run (120)")
    add("--memory", type=float, default=half_of_memory(), help="skip runs that need more GB")
    add("--all-lines", action="store_true", help="every size of the random-datatype tests")
    add("--show", type=int, default=4, help="lines of output for an unexplained failure (4)")
    add("--build-only", action="store_true")
    add("--no-build", action="store_true", help="run the programs that are in --work already")
    options = parser.parse_args()
    options.midplane, options.work = options.midplane.resolve(), options.work.resolve()
    if not options.midplane.is_file():
        parser.error(f"no {options.midplane}: run `cargo build --release`, or give --midplane")
    if options.source and not (options.source / "test/mpi").is_dir():
        parser.error(f"{options.source} is not MPICH's source: it has no test/mpi")
    return options


def main() -> int:
    options = arguments()
    options.work.mkdir(parents=True, exist_ok=True)
    builder = Builder(options.midplane, options.work, options.for_mpich)
    if not all((builder.tree / folder / "Makefile.am").exists() for folder in FOLDERS):
        partial = options.work / "tree.partial"
        for stale in (builder.tree, builder.objects, builder.programs):
            shutil.rmtree(stale, ignore_errors=True)
        configure((options.source or fetch(options.work)) / "test/mpi", partial, FOLDERS)
        partial.rename(builder.tree)
    every = [p for folder in FOLDERS for p in programs(builder.tree, folder, options.all_lines)]
    chosen: set[str] = set()
    for name in options.names or ["*"]:
        patterns = (name, name.rstrip("/") + "/*")
        found = {p.name for p in every if any(fnmatchcase(p.name, text) for text in patterns)}
        if not found:
            raise Failure(f"the suite has no folder or program `{name}`")
        chosen |= found
    if not options.no_build:
        builder.prepare()

    one_large_run = threading.Lock()

    def attempt(program: Program) -> Outcome:
        executable = builder.programs / program.name
        log = executable.with_suffix(".log")
        try:
            if not options.no_build:
                builder.build(program)
        except Failure as failure:
            command, _, said = str(failure).partition("\n")
            log.write_text(said + command)
        if not executable.exists():
            said = log.read_text() if log.exists() else f"there is no {executable}"
            return Outcome(program, "not built", said)
        if options.build_only:
            return Outcome(program, "not run", "built only")
        is_large = any(1 < line.gigabytes <= options.memory for line in program.lines)
        with one_large_run if is_large else nullcontext():
            return run(program, executable, options)

    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(attempt, [p for p in every if p.name in chosen]))
    if options.build_only:
        outcomes = [outcome for outcome in outcomes if outcome.verdict == "not built"]
        print(f"{len(chosen) - len(outcomes)} of {len(chosen)} programs built")
    return int(bool(outcomes) and report(outcomes, options.show) > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, Unavailable) as error:
        sys.exit(f"mpich-suite: {error}")
