"""Fetches Debian's source packages, and compiles them with one MPI's wrappers."""

import hashlib
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from accuracy_packages import OWN, Package
from debian_source import Unavailable, apt_with_sources

NEEDED = "mpich libmpich-dev g++ gfortran make libopenblas-serial-dev zlib1g-dev xz-utils bzip2"
WRAPPERS = {".c": "mpicc", ".cc": "mpicxx", ".f": "mpif90", ".f90": "mpif90"}
# See accuracy_programs/timer.c.
TIMED = "-Wl,--wrap=main,--wrap=MPI_Init,--wrap=MPI_Finalize"


class Failure(Exception):
    """What went wrong, for the user to read."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def call(command: list[str], folder: Path) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error}. Install {NEEDED}") from error
    if done.returncode:
        said = (done.stdout + done.stderr)[-2000:]
        raise Failure(f"in {folder}, this failed: {shlex.join(command)[:500]}\n{said}")
    return done.stdout


def source(package: Package, work: Path) -> Path:
    """The folder of a package's source, as its authors released it, and configured."""
    folder = work / "sources" / package.name
    if folder.exists():
        return folder
    note(f"fetching {package.name}")
    draft = folder.with_name(f"{package.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        apt = apt_with_sources(work / "apt")
    except Unavailable as error:
        raise Failure(error) from error
    call([*apt, "source", "--download-only", "--tar-only", package.name], draft)
    archives = [file for file in draft.glob("*.orig.tar.*") if file.suffix != ".asc"]
    if len(archives) != 1:
        raise Failure(f"apt-get left {len(archives)} archives of {package.name} in {draft}")
    call(["tar", "xf", archives[0].name, "--strip-components=1", "--no-same-owner"], draft)
    if package.configure:
        call(["sh", "-c", package.configure], draft)
    return draft.rename(folder)


def matches(file: str, patterns: str) -> bool:
    return any(fnmatchcase(file, pattern) for pattern in patterns.split())


def files(patterns: str, folder: Path) -> list[str]:
    found = (file for pattern in patterns.split() for file in sorted(folder.glob(pattern)))
    return [str(file.relative_to(folder)) for file in found]


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Toolchain:
    """One MPI's wrappers, and the folder for what they build."""

    name: str
    work: Path
    # The command of a wrapper, with {} for a name such as mpicc.
    wrapper: str
    # How many files to compile at once.
    jobs: int

    def folder(self, package: Package) -> Path:
        return self.work / "builds" / self.name / package.name

    def program(self, package: Package) -> Path:
        return self.folder(package) / "program"

    def compile(self, package: Package, file: str, flags: str) -> str:
        """An object's name says how it was made, so it is made again when that changes."""
        sources = source(package, self.work)
        command = [self.wrapper.format(WRAPPERS[Path(file).suffix]), "-w", "-c", file, "-g"]
        command += ["-O0" if matches(file, package.unoptimised) else "-O2"]
        command += [*shlex.split(package.flags), *(f"-I{it}" for it in package.includes.split())]
        words = [Path(word).name if word == file else word for word in command]
        recipe = digest(flags, *words, (sources / file).read_bytes())
        output = self.folder(package) / f"{Path(file).stem}-{recipe}.o"
        if not output.exists():
            self.make(output, command, sources)
        return str(output)

    def build(self, package: Package) -> None:
        """Builds what is missing, so an interrupted build goes on where it stopped."""
        folder, sources = self.folder(package), source(package, self.work)
        folder.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        flags = call([self.wrapper.format("mpicc"), "-compile-info"], folder)
        linked = files(package.program, sources)
        linked += [str(OWN / file) for file in (package.driver, "timer.c") if file]
        library = [it for it in files(package.library, sources) if not matches(it, package.omitted)]
        with ThreadPoolExecutor(self.jobs) as pool:
            objects = list(pool.map(lambda it: self.compile(package, it, flags), linked + library))

        archive, stamp = folder / "library.a", folder / "recipe"
        command = [self.wrapper.format(package.linker), TIMED, *objects[: len(linked)]]
        command += [str(archive), *package.libraries.split()]
        recipe = digest(call([*command, "-show"], folder), *objects)
        if self.program(package).exists() and stamp.exists() and stamp.read_text() == recipe:
            return
        for stale in {archive, *folder.glob("*.o")} - set(map(Path, objects)):
            stale.unlink(missing_ok=True)
        call(["ar", "qcs", str(archive), *objects[len(linked) :]], folder)
        self.make(self.program(package), command, folder)
        stamp.write_text(recipe)
        note(f"built {package.name} for {self.name} in {time.monotonic() - start:.0f} s")

    @staticmethod
    def make(output: Path, command: list[str], folder: Path) -> None:
        draft = output.with_name(output.name + ".draft")
        call([*command, "-o", str(draft)], folder)
        draft.rename(output)
