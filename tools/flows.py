#!/usr/bin/env python3
"""Compares `--network flow` with `--network packet`, for every pattern on every machine below.

Prints a table in Markdown, and fails if the median difference is over 5 %.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass

MACHINES = [
    "bgl:4x4x4",
    "bgl:8x4x4,mesh",
    "bgl:4x4x2,mode=vn",
    "rhinet2:32",
    "rhinet2:32,topology=ring",
    "rhinet1:16",
    "fattree:64",
    "dragonfly:128",
    "torus:4x4x4",
    "fugaku:4x4x4",
    "lumi:64,groups=4",
    "leonardo:32",
    "archer2:8,ppn=8",
]
PATTERNS = [
    ("pingpong", "1M"),
    ("halo", "8"),
    ("halo", "256K"),
    ("alltoall", "8"),
    ("alltoall", "32K"),
    ("allgather", "16K"),
    ("allreduce", "256K"),
    ("bcast", "1M"),
]
MOST_MEDIAN = 5.0
LISTED_FROM = 20.0


@dataclass
class Timing:
    """One run: the emulated latency, the host's time, its flows, and its algorithm."""

    latency_us: float
    seconds: float
    flows: int
    algorithm: str | None


def measure(midplane: str, machine: str, pattern: str, size: str, network: str) -> Timing:
    """Runs one benchmark."""
    flags = ["--bytes", size, "--iters", "2", "--machine", machine, "--network", network]
    command = [midplane, "bench", pattern, *flags, "--carrier", "fibers", "--jobs", "1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"`{' '.join(command)}` failed:\n{done.stderr}")
    run = json.loads(done.stdout)
    row, flows = run["rows"][0], run["counters"].get("flows", 0)
    return Timing(row["latency_us"], run["host"]["seconds"], flows, row.get("algorithm"))


def main() -> int:
    """Runs every case with both models."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("midplane", help="the command, such as target/release/midplane")
    parser.add_argument("machines", nargs="*", default=MACHINES, help="other machines to use")
    arguments = parser.parse_args()
    print("| |", " | ".join(" ".join(pattern) for pattern in PATTERNS), "|")
    print("| --- " * (len(PATTERNS) + 1) + "|")
    differences: list[float] = []
    seconds = [0.0, 0.0]
    for machine in arguments.machines:
        row: list[str] = []
        for pattern, size in PATTERNS:
            flow = measure(arguments.midplane, machine, pattern, size, "flow")
            in_hardware = pattern != "halo" and flow.algorithm in ("tree", "multicast")
            if in_hardware or (pattern, flow.flows) == ("pingpong", 0):
                # A tree, a multicast and the memory within a node are the same in both models.
                row.append("-")
                continue
            packet = measure(arguments.midplane, machine, pattern, size, "packet")
            difference = 100 * (flow.latency_us / packet.latency_us - 1)
            row.append(f"{difference:+.1f}")
            differences.append(abs(difference))
            seconds = [seconds[0] + packet.seconds, seconds[1] + flow.seconds]
        print(f"| `{machine}` |", " | ".join(row), "|", flush=True)
    median = statistics.median(differences)
    large = sum(difference > LISTED_FROM for difference in differences)
    print(
        f"\n{len(differences)} cases: median {median:.1f} %, worst {max(differences):.1f} %, "
        f"{large} over {LISTED_FROM:.0f} %. "
        f"Host time: {seconds[0]:.1f} s with packets, {seconds[1]:.1f} s with flows."
    )
    return int(median > MOST_MEDIAN)


if __name__ == "__main__":
    sys.exit(main())
