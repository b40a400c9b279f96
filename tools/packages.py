#!/usr/bin/env python3
"""Runs programs that were built for MPICH, unchanged, and fails unless they pass their own checks.

docs/processes.md says what each is. Debian's packages are unpacked in --work, and not installed.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
PROGRAMS = TOOLS / "packages_programs"
MPI4PY = "mpi4py==4.1.2"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
# ScaLAPACK 2.2 estimates a norm from a variable that is not set, so its ranks can take different
# branches, under any MPI: https://github.com/Reference-ScaLAPACK/scalapack/issues/121
UNSET_VARIABLE = re.compile(r"x[sdcz](lu|llt)")
DIVERGED = re.compile(r"^midplane: (deadlock|.*the ranks of a collective disagree)", re.MULTILINE)


class Failure(Exception):
    """What a check has found."""


def call(command: list[str | Path], folder: Path, **variables: str) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}\n{done.stdout}")
    return done.stdout


def residual_checks(printed: str) -> tuple[int, int]:
    """How many of a ScaLAPACK program's tests have passed and failed. Some print no totals."""

    def total(verdict: str, in_a_row: str) -> int:
        found = re.search(rf"(\d+) tests completed and {verdict}", printed)
        return int(found[1]) if found else len(re.findall(in_a_row, printed, re.MULTILINE))

    return total("passed", r"^Passed|\d PASSED"), total("failed", r"^Failed|\d FAILED")


class Checks:
    def __init__(self, midplane: Path, work: Path, quick: bool, only: list[str]) -> None:
        self.midplane, self.work, self.quick, self.only = midplane, work, quick, only
        self.root = work / "root"

    def unpack(self, *packages: str) -> None:
        for package in packages:
            if not any(self.work.glob(f"{package}_*.deb")):
                call(["apt-get", "download", package], self.work)
                call(["dpkg", "-x", max(self.work.glob(f"{package}_*.deb")), self.root], self.work)

    def run(self, ranks: int, *words: str | Path, folder: Path | None = None) -> str:
        flags = ["--quiet", "--machine", "bgl:2x2x2", "-n", str(ranks)]
        return call(
            ["timeout", "--foreground", "3600", self.midplane, "run", *flags, *words],
            folder or self.work,
            LD_LIBRARY_PATH=str(self.root / LIBRARIES),
            OPENBLAS_NUM_THREADS="1",
        )

    def logged(self, name: str, ranks: int, *words: str | Path, folder: Path) -> tuple[str, bool]:
        """Runs one of many programs, and keeps its log. Gives that, and whether it succeeded."""
        try:
            printed, has_succeeded = self.run(ranks, *words, folder=folder), True
        except Failure as failure:
            printed, has_succeeded = str(failure), False
        (self.work / f"{name}.log").write_text(printed)
        return printed, has_succeeded

    def netpipe(self) -> str:
        self.unpack("netpipe-mpich2")
        sizes = ["-n", "5", "-p", "0", "-u", "65536" if self.quick else "4194304"]
        program = self.root / "usr/bin/NPmpich2"
        checked = self.run(2, program, "-i", *sizes)
        if "Integrity check passed" not in checked or "failed" in checked:
            raise Failure(checked)
        self.run(2, program, *sizes, "-o", "np.out")
        size, _, seconds = (self.work / "np.out").read_text().splitlines()[-1].split()
        rate = int(size) / float(seconds) / 1e6
        # A link of Blue Gene/L carries 175 MB/s, of which packets leave about 154 for data.
        if not 100 < rate < 175:
            raise Failure(f"{rate:.0f} MB/s is not what one link carries")
        return f"{checked.count('passed')} sizes arrive whole; {rate:.0f} MB/s at {size} bytes"

    def scalapack(self) -> str:
        self.unpack("scalapack-mpi-test", "scalapack-test-common", "libscalapack-mpich2.2")
        folder = self.root / LIBRARIES / "scalapack/mpich-tests"
        # This leaves out the tests of BLACS and PBLAS, which print no residual checks.
        everything = sorted(path.name for path in folder.glob("x[sdcz]*"))
        names = self.only or (["xdhrd"] if self.quick else everything)
        passed, diverged, failing = 0, 0, []
        for name in names:
            printed, has_succeeded = self.logged(name, 4, folder / name, folder=folder)
            good, bad = residual_checks(printed)
            if not bad and UNSET_VARIABLE.fullmatch(name) and DIVERGED.search(printed):
                print(f"  {name}: its ranks diverge, by a known bug of ScaLAPACK's", flush=True)
                diverged += 1
                continue
            passed += good
            if bad or not good or not has_succeeded:
                print(f"  {name}: {good} pass, {bad} fail", flush=True)
                failing.append(name)
        result = f"{passed} tests of {len(names) - diverged} programs pass their residual checks"
        if failing:
            raise Failure(f"{result}, but {len(failing)} fail; the logs are in {self.work}")
        return result

    def hdf5(self) -> str:
        self.unpack("libhdf5-mpich-dev", "libhdf5-mpich-103-1", "libsz2", "libaec0")
        libraries = self.root / LIBRARIES
        flags = [f"-I{self.root}/usr/include/hdf5/mpich", f"-L{libraries}", "-lhdf5_mpich"]
        source = PROGRAMS / "hdf5.c"
        call(
            ["mpicc.mpich", source, "-o", "hdf5", *flags, f"-Wl,-rpath-link,{libraries}"], self.work
        )
        self.run(4, "./hdf5", "write")
        # The real MPI is the judge of the file.
        call(["mpirun.mpich", "-n", "2", "./hdf5"], self.work, LD_LIBRARY_PATH=str(libraries))
        self.run(8, "./hdf5")
        return "4 ranks write a dataset together; 8 read it back, and so does MPICH"

    def mpi4py(self) -> str:
        python = self.work / "python/bin/python"
        if not any(self.work.glob("mpi4py-*/test")):
            call([sys.executable, "-m", "venv", "python"], self.work)
            call([python, "-m", "pip", "install", MPI4PY, "numpy"], self.work)
            source = ["download", "--no-deps", "--no-binary", "mpi4py", MPI4PY]
            call([python, "-m", "pip", *source], self.work, MPICC="mpicc.mpich")
            call(["tar", "xf", max(self.work.glob("mpi4py-*.tar.gz"))], self.work)
        folder = max(self.work.glob("mpi4py-*/test"))
        everything = sorted(path.stem for path in folder.glob("test_*.py"))
        modules = self.only or (["test_cco_obj", "test_threads"] if self.quick else everything)
        lines = (TOOLS / "mpi4py-causes.txt").read_text().splitlines()
        causes = [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]
        ran, skipped, failed, unexplained = 0, 0, 0, []
        for module in modules:
            printed, has_succeeded = self.logged(
                module, 2, "-l", python, "main.py", module, folder=folder
            )
            count = re.search(r"^\[0\] .*Ran (\d+) test", printed, re.MULTILINE)
            skips = re.search(r"^\[0\] .*skipped=(\d+)", printed, re.MULTILINE)
            found = re.findall(r"(?:FAIL|ERROR): (\w+) \((\w+\.\w+)", printed)
            names = {f"{case}.{test}" for test, case in found}
            if not count or not (names or has_succeeded):
                names.add(f"{module}.aborted")
            ran += int(count[1]) if count else 1
            skipped, failed = skipped + (int(skips[1]) if skips else 0), failed + len(names)
            for name in sorted(names):
                cause = next((cause for it, cause in causes if fnmatchcase(name, it)), None)
                print(f"  {name}: {cause or 'UNEXPLAINED'}", flush=True)
                unexplained += [] if cause else [name]
        tried = ran - skipped
        result = f"{tried - failed} of {tried} tests pass, and the suite skips {skipped}"
        if unexplained or failed > tried / 10:
            raise Failure(f"{result}; the logs are in {self.work}")
        return result

    def rsmpi(self) -> str:
        cargo = [os.environ.get("CARGO", "cargo"), "build", "--quiet"]
        target = os.environ.get("CARGO_TARGET_DIR", str(self.work / "target"))
        manifest = self.work / "rsmpi/Cargo.toml"
        manifest.parent.mkdir(exist_ok=True)
        manifest.write_text(
            '[package]\nname = "ring"\nedition = "2021"\n[workspace]\n'
            f'[[bin]]\nname = "ring"\npath = "{PROGRAMS / "ring.rs"}"\n'
            '[dependencies]\nmpi = { version = "0.8", default-features = false }\n'
        )
        flags = ["--manifest-path", str(manifest), "--target-dir", target]
        call([*cargo, *flags], Path.cwd(), MPICC="mpicc.mpich")
        printed = self.run(8, Path(target).resolve() / "debug/ring")
        if printed != "ok\n":
            raise Failure(printed)
        return "a ring, a reduction and a gather on 8 ranks are right"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["netpipe", "scalapack", "hdf5", "mpi4py", "rsmpi"]
    parser.add_argument("kinds", nargs="*", default=kinds, help=f"some of: {' '.join(kinds)}")
    parser.add_argument("--midplane", type=Path, default=TOOLS.parent / "target/release/midplane")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/midplane-packages")
    parser.add_argument("--quick", action="store_true", help="run a small part of each")
    parser.add_argument("--module", action="append", default=[], help="only this one of many tests")
    given = parser.parse_args()
    if unknown := set(given.kinds) - set(kinds):
        parser.error(f"there is no {unknown.pop()}")
    given.work.mkdir(parents=True, exist_ok=True)
    checks = Checks(given.midplane.resolve(), given.work.resolve(), given.quick, given.module)
    status = 0
    for kind in given.kinds:
        check: Callable[[], str] = getattr(checks, kind)
        began = time.monotonic()
        try:
            print(f"{kind}: {check()} ({time.monotonic() - began:.0f} s)", flush=True)
        except Failure as failure:
            print(f"{kind} FAILED: {failure}", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
