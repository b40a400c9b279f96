#!/usr/bin/env python3
"""Runs the programs of the MPI Bugs Initiative under `--check` and `explore`, and scores midplane.

docs/diagnosis.md gives the method. Exits with 1 if a correct program gets an error or does not run
to its end, or if the F1 is under 0.90.
"""

import argparse
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

sys.dont_write_bytecode = True
from debian_source import Unavailable, download

GENERATORS = "teshsuite/smpi/MBI"
LEAST_F1 = 0.90
CORRECT = "correct"
# The initiative's classes, each with a pattern for the labels that its programs carry.
CLASSES = {
    "invalid-parameter": "Invalid.*|ActualDatatype",
    "resource-leak": ".*Leak",
    "request-lifecycle": "Missing.*",
    "local-concurrency": "LocalConcurrency",
    "call-ordering": "CallMatching",
    "parameter-matching": "(?!Call).*Matching",
    "message-race": "MessageRace",
    "global-concurrency": "GlobalConcurrency",
    "buffering-hazard": "BufferingHazard",
    CORRECT: "OK",
}
VERDICTS = ["found by --check", "found by explore", "nothing found", "no verdict"]
CHECKED, EXPLORED, CLEAN, VOID = VERDICTS


class Failure(Exception):
    """What a command printed when it failed."""


@dataclass
class Program:
    source: Path
    ranks: int
    bug: str


@dataclass
class Outcome:
    program: Program
    verdict: str
    said: str = ""


def call(command: list[str | Path], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{done.stdout}{done.stderr}{' '.join(map(str, command))}")
    return done.stdout


def fetch(work: Path) -> Path:
    """Unpacks the generators from Debian's source package in `work`."""
    if not any(work.glob(f"*/{GENERATORS}")):
        archive = download("simgrid", work)
        call(["tar", "xf", archive, "--wildcards", f"*/{GENERATORS}"], work)
    return max(work.glob(f"*/{GENERATORS}"))


def generate(generators: Path, folder: Path) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for generator in sorted(generators.glob("*Generator.py")):
        call([sys.executable, "-B", generator], partial)
    partial.rename(folder)


def read(source: Path) -> Program:
    """The header's label serves only the score. Every program is run in the same way."""
    test = re.search(r"\$ mpirun -np (\d+) .*\n *\| (?:ERROR: )?(\w+)", source.read_text())
    bugs = [bug for bug, labels in CLASSES.items() if test and re.fullmatch(labels, test[2])]
    if not test or not bugs:
        raise Failure(f"{source} has no header that says what to expect")
    return Program(source, int(test[1]), bugs[0])


def folder_for(midplane: Path, work: Path) -> Path:
    """Programs are kept while the wrapper stays the same. It names its stubs by their contents."""
    key = hashlib.sha256(call([midplane, "cc", "-show"], work).encode()).hexdigest()[:12]
    folder = work / f"programs-{key}"
    for stale in set(work.glob("programs-*")) - {folder}:
        shutil.rmtree(stale)
    folder.mkdir(exist_ok=True)
    return folder


def build(program: Program, folder: Path, midplane: Path) -> Path:
    target = folder / program.source.stem
    if not target.exists():
        partial = target.with_suffix(".partial")
        call([midplane, "cc", "-g", "-w", "-pipe", program.source, "-o", partial], folder)
        partial.rename(target)
    return target


def attempt(program: Program, folder: Path, options: argparse.Namespace) -> Outcome:
    """A crash, a time-out or a function that midplane lacks gives no verdict."""

    def midplane(*words: str) -> subprocess.CompletedProcess[str]:
        machine = ["--machine", options.machine, "--jobs", "1", "-n", str(program.ranks)]
        return subprocess.run(
            [options.midplane, *words, *machine, executable],
            cwd=program.source.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=options.timeout,
            check=False,
        )

    try:
        executable = build(program, folder, options.midplane)
        run = midplane("run", "--check")
        if run.returncode == 1 and re.search(
            r"^(error: rank|midplane: deadlock)", run.stderr, re.MULTILINE
        ):
            return Outcome(program, CHECKED, run.stderr)
        if run.returncode:
            return Outcome(program, VOID, f"{run.stderr}status {run.returncode}")
        if options.no_explore:
            return Outcome(program, CLEAN)
        search = midplane("explore", "--json")
        finding = json.loads(search.stdout or "{}").get("bug")
        if finding:
            return Outcome(program, EXPLORED, json.dumps(finding, indent=1))
        return Outcome(program, VOID if search.returncode else CLEAN, search.stderr)
    except (Failure, subprocess.TimeoutExpired, json.JSONDecodeError) as error:
        return Outcome(program, VOID, str(error))


def is_right(outcome: Outcome) -> bool:
    return outcome.verdict in ([CLEAN] if outcome.program.bug == CORRECT else [CHECKED, EXPLORED])


def report(outcomes: list[Outcome], options: argparse.Namespace) -> bool:
    """Prints the score, and says whether it meets the targets."""
    for outcome in outcomes:
        if options.all or not is_right(outcome):
            print(f"{outcome.program.source.stem}: {outcome.verdict}")
            for line in outcome.said.splitlines()[: options.show]:
                print(f"    {line[:400]}")
    counts = Counter((outcome.program.bug, outcome.verdict) for outcome in outcomes)
    print(f"\n| class | programs | {' | '.join(VERDICTS)} |\n" + "| --- " * 6 + "|")
    for bug in CLASSES:
        if total := sum(row := [counts[bug, verdict] for verdict in VERDICTS]):
            print(f"| {bug.replace('-', ' ')} | {total} | {' | '.join(map(str, row))} |")
    # A program with no verdict counts against midplane, whether it is correct or not.
    score = Counter((it.program.bug != CORRECT, is_right(it)) for it in outcomes)
    found, missed, alarms = score[True, True], score[True, False], score[False, False]
    print(f"\ntrue positives {found}, false negatives {missed}, ", end="")
    print(f"false positives {alarms}, true negatives {score[False, True]}")
    if not found + missed:
        return not alarms
    f1 = 2 * found / (2 * found + missed + alarms)
    precision, recall = found / max(found + alarms, 1), found / (found + missed)
    print(f"precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
    return not alarms and f1 >= LEAST_F1


def arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"patterns of programs' names, or classes: {', '.join(CLASSES)}")
    add("--midplane", type=Path, default=root / "target/release/midplane")
    add("--source", type=Path, help="SimGrid's unpacked source; else apt-get fetches it")
    add("--work", type=Path, default=cache / "midplane-mbi", help="where to build")
    add("--machine", default="bgl:2x2x1")
    add("--sample", type=int, metavar="N", help="at most N programs of each class")
    add("--jobs", type=int, default=os.cpu_count(), help="programs at once")
    add("--timeout", type=float, default=30, help="seconds for one command (30)")
    add("--no-explore", action="store_true", help="only run with --check")
    add("--all", action="store_true", help="list the right verdicts too")
    add("--show", type=int, default=3, help="lines of output for each program listed (3)")
    options = parser.parse_args()
    options.midplane, options.work = options.midplane.resolve(), options.work.resolve()
    if not options.midplane.is_file():
        parser.error(f"no {options.midplane}: run `cargo build --release`, or give --midplane")
    if options.source and not (options.source / GENERATORS).is_dir():
        parser.error(f"{options.source} is not SimGrid's source: it has no {GENERATORS}")
    if options.jobs < 1 or (options.sample is not None and options.sample < 1):
        parser.error("--jobs and --sample take 1 or more")
    return options


def choose(every: list[Program], options: argparse.Namespace) -> list[Program]:
    def is_named(program: Program, name: str) -> bool:
        return name == program.bug or fnmatchcase(program.source.stem, name)

    names: list[str] = options.names or ["*"]
    for name in names:
        if not any(is_named(program, name) for program in every):
            raise Failure(f"no program has the class or the name `{name}`")
    chosen: list[Program] = []
    for bug in CLASSES:
        named = [it for it in every if it.bug == bug and any(is_named(it, name) for name in names)]
        chosen += random.Random(0).sample(named, min(len(named), options.sample or len(named)))
    return sorted(chosen, key=lambda program: program.source)


def main() -> int:
    options = arguments()
    options.work.mkdir(parents=True, exist_ok=True)
    sources = options.work / "sources"
    if not sources.exists():
        given = options.source and options.source.resolve() / GENERATORS
        generate(given or fetch(options.work), sources)
    chosen = choose([read(source) for source in sorted(sources.glob("*.c"))], options)
    folder = folder_for(options.midplane, options.work)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda program: attempt(program, folder, options), chosen))
    return int(not report(outcomes, options))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, Unavailable) as error:
        sys.exit(f"mbi: {error}")
