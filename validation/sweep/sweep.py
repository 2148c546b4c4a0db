"""Times every case beside its peer, and lists the worst ratio first. ci/sweep starts it."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import LARGEST, USUAL, Input, drawn


@dataclass(frozen=True)
class Row:
    case: str
    given: Input
    ranks: int
    seconds: float
    peer_seconds: float
    ceiling_share: float
    command_seconds: float

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds


def run(program: str, given: Input, backends: str, ranks: int) -> tuple[list[dict[str, Any]], float]:
    """The cases that passed, and the time of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "run.json")
        command = [program, given.workload, *given.arguments(), "--backend", backends, "--np", str(ranks)]
        command += ["--repeat", "11"]
        start = time.perf_counter()
        ended = subprocess.run([*command, "--json", report], capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if ended.returncode != 0:
            sys.exit(f"{' '.join(command)} gave status {ended.returncode}:\n{ended.stdout}{ended.stderr}")
        return [case for case in json.loads(report.read_text())["cases"] if case["status"] == "pass"], seconds


def share_of_all_triples(given: Input, case: dict[str, Any]) -> float:
    no, nv = given.sizes
    return float(case["flops"] / (12 * no**3 * (no + nv)) / (nv * (nv + 1) * (nv + 2) // 6 - nv))


def measure(program: str, given: Input, backend: str, ranks: int) -> Iterator[Row]:
    cases, command_seconds = run(program, given, "cuda,vendor" if backend == "cuda" else "cpu", ranks)
    if backend == "cuda":
        peers = {case["id"]: case["seconds"]["median"] for case in cases if case["backend"] == "vendor"}
    else:
        from peers import seconds

        peers = seconds(given)
    for case in (case for case in cases if case["backend"] == backend):
        peer = peers.get(case["vendor_id"]) or peers.get(case["id"].rpartition("/")[0])
        if peer and backend == "cpu" and given.workload == "triples":
            peer *= share_of_all_triples(given, case)
        if peer:
            share = case.get("ceiling_share", 0.0)
            yield Row(case["id"], given, ranks, case["seconds"]["median"], peer, share, command_seconds)


def show(rows: list[Row]) -> None:
    print(f"{'speedup':>8} {'case':22} {'ranks':>5} {'µs':>11} {'peer µs':>11} {'ceiling':>8} {'command s':>10}  input")
    for row in sorted(rows, key=lambda row: row.speedup):
        print(
            f"{row.speedup:8.2f} {row.case:22} {row.ranks:5} {row.seconds * 1e6:11.1f} {row.peer_seconds * 1e6:11.1f}"
            f" {row.ceiling_share:8.0%} {row.command_seconds:10.1f}  {row.given.kind} {' '.join(row.given.arguments())}"
        )
    for workload in LARGEST:
        speedups = [row.speedup for row in rows if (row.given.workload, row.ranks) == (workload, 1)]
        if speedups:
            print(f"{workload}: geometric mean {statistics.geometric_mean(speedups):.2f} on one rank")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/sweep", description=__doc__)
    parser.add_argument("--program", default="rankproof")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seed", type=int, help="draw the inputs from it [default: the usual inputs]")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--only", choices=list(LARGEST), nargs="+", default=list(LARGEST))
    options = parser.parse_args()
    inputs = USUAL if options.seed is None else drawn(options.seed, options.backend == "cuda")
    rows: list[Row] = []
    for given in (given for given in inputs if given.workload in options.only):
        print(given.workload, *given.arguments(), file=sys.stderr, flush=True)
        for ranks in options.ranks:
            rows += measure(options.program, given, options.backend, ranks)
    show(rows)


if __name__ == "__main__":
    main()
