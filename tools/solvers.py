#!/usr/bin/env python3
"""Sets the host's time for solvers on 512 emulated nodes beside that of the same problem under
MPICH, with one rank for each of the same cores.

docs/maintainers.md gives the method. Exits with 1 if a case misses the target, and with 2 if the
comparison cannot be made.
"""

import argparse
import math
import os
import re
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path

sys.dont_write_bytecode = True
import accuracy_packages as packages
from accuracy import REPOSITORY, absolute, count
from accuracy_build import Failure, Toolchain, call, note
from accuracy_cases import Case
from accuracy_packages import within
from accuracy_runs import Job

RANKS = 512
MOST_COST = 1.5

HYPRE = replace(
    packages.HYPRE,
    program="",
    driver="hypre.c",
    library=packages.HYPRE.library.partition("src/struct_ls")[0]
    + within("src/struct_ls", "pfmg* point_relax red_black* semi* coarsen pcg_struct")
    + within("src/struct_ls", "HYPRE_struct_pfmg HYPRE_struct_pcg"),
    # No case runs these.
    unoptimised="*/struct_io.c */pfmg[23]_* */pfmg_setup_rap5.c */semi_setup_rap.c */red_black*",
)


def hpl(order: int, block: int) -> Case:
    def inputs(source: Path, ranks: int) -> dict[str, bytes]:
        rows = max(it for it in range(1, math.isqrt(ranks) + 1) if ranks % it == 0)
        values = {"Ns": order, "NBs": block, "Ps": rows, "Qs": ranks // rows}
        lines = (source / "_hpccinf.txt").read_text().splitlines()
        # A line has a value, and then its name.
        lines = [str(values.get(line.partition(" ")[2].strip(), line)) for line in lines]
        return {"hpccinf.txt": "\n".join([*lines, ""]).encode()}

    success = rf"(?s)PASSED.*HPL_N={order}\b"
    return Case("hpl", packages.HPCC, "HPL", success, inputs, log="hpccoutf.txt")


def cases(args: argparse.Namespace) -> list[Case]:
    return [
        Case("cg", HYPRE, f"diagonal {args.cells} 200", "answer: 200 steps"),
        Case("pfmg", HYPRE, f"pfmg {args.cells} 15", "answer: 15 steps"),
        hpl(args.order, 128),
    ]


def timed(job: Job, launcher: list[str], toolchain: Toolchain) -> tuple[float, list[str]]:
    """The seconds of the whole process, and the lines that must not depend on the ranks."""
    start = time.monotonic()
    output = job.run(launcher, toolchain)[1]
    return time.monotonic() - start, re.findall("answer: .*", output)


def compare(args: argparse.Namespace) -> int:
    known = {case.name: case for case in cases(args)}
    if not set(args.cases) <= set(known):
        raise Failure(f"the cases are {' '.join(known)}")
    chosen = [known[name] for name in args.cases or known]
    if not os.access(args.midplane, os.X_OK):
        raise Failure(f"there is no {args.midplane}: `cargo build --release`, or give --midplane")
    call([str(args.midplane), "wrappers", "wrappers"], args.work)
    mpich = Toolchain("solvers-mpich", args.work, "{}.mpich", args.cores)
    ours = Toolchain("solvers-midplane", args.work, f"{args.work}/wrappers/{{}}", args.cores)
    for package in dict.fromkeys(case.package for case in chosen):
        mpich.build(package)
        ours.build(package)

    emulator = [str(args.midplane), "run", "--quiet", "--jobs", str(args.cores)]
    emulator += shlex.split(args.flags)
    print(f"{'case':6}{'native s':>10}{'midplane s':>12}{'ratio':>7}", flush=True)
    ratios = []
    for case in chosen:
        small, large = Job(case, args.cores, args.work), Job(case, RANKS, args.work)
        runs = [
            (timed(small, ["mpirun.mpich"], mpich), timed(large, emulator, ours))
            for _ in range(args.runs)
        ]
        if any(native[1] != emulated[1] for native, emulated in runs):
            raise Failure(f"the answers of {case.name} differ: {runs}")
        native, emulated = (min(run[side][0] for run in runs) for side in range(2))
        ratios.append(emulated / native)
        verdict = "" if ratios[-1] <= MOST_COST else f"  MISSED: at most {MOST_COST}"
        print(f"{case.name:6}{native:10.2f}{emulated:12.2f}{ratios[-1]:7.2f}{verdict}", flush=True)
    return int(max(ratios) > MOST_COST)


def main() -> int:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="of: cg pfmg hpl [default: all]")
    add("--cells", type=count, default=256, help="along each axis of hypre's grid [%(default)s]")
    add("--order", type=count, default=16384, help="of HPL's matrix [%(default)s]")
    add("--cores", type=count, default=len(os.sched_getaffinity(0)), help="[%(default)s]")
    add("--runs", type=count, default=1, help="take the fastest of so many [%(default)s]")
    add("--flags", default="", help="for `midplane run`, as in --flags='--network flow'")
    add("--work", type=absolute, default=f"{cache}/midplane-accuracy", help="[%(default)s]")
    add("--midplane", type=absolute, default=str(REPOSITORY / "target/release/midplane"))
    args = parser.parse_intermixed_args()
    if args.work.is_relative_to(REPOSITORY):
        parser.error("--work must be outside the repository, since it holds others' sources")
    try:
        args.work.mkdir(parents=True, exist_ok=True)
        return compare(args)
    except (Failure, OSError) as failure:
        note(f"error: {failure}")
        return 2


if __name__ == "__main__":
    sys.exit(main())
