"""Times every case beside its peer, through the library and the command, and lists the worst ratio first.

The peers of `cuda` are `vendor` and CUB; those of `cpu` are numpy, scipy and pyscf. Means are geometric."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import programs
import tables
from inputs import KINDS, LARGEST, TENFOLD, USUAL, Input, drawn
from programs import Run
from tables import Row

BACKENDS = {"cuda": "cuda,vendor", "cpu": "cpu"}


def outside_peers(given: Input, backend: str) -> dict[str, float]:
    """Seconds by case id, in one process whatever the ranks."""
    if backend == "cpu":
        import cpu_peers

        return cpu_peers.seconds(given)
    return programs.cub(math.prod(given.sizes)) if given.workload == "reduce" else {}


def measure(given: Input, backend: str, ranks: int, launch_seconds: float, runs: list[Run]) -> Iterator[Row]:
    commands = [programs.command(arguments, BACKENDS[backend], ranks) for arguments in given.commands()]
    runs += commands
    library = programs.library(given.workload, given.bench_input(), BACKENDS[backend], ranks)
    peers = outside_peers(given, backend)
    for run in commands:
        for case in (case for case in run.cases if case["backend"] == backend):
            name, its_peer = case["id"], case["vendor_id"]
            floor = launch_seconds + case["seconds"]["median"] * case.get("ceiling_share", 0.0)
            for through, times in (("command", run.times()), ("library", library)):
                peer = times.get(("vendor", its_peer)) or peers.get(name) or peers.get(name.rpartition("/")[0])
                if peer and (backend, name) in times:
                    yield Row(name, given, through, ranks, times[backend, name], peer, floor)


def surroundings(workloads: list[str], backend: str, ranks: int) -> Iterator[Run]:
    """Each command as it comes, with no kernel compiled, again, and at ten times the size."""
    for workload in workloads:
        with tempfile.TemporaryDirectory() as cache:
            for note, size in (("cold", []), ("warm", []), ("tenfold", TENFOLD[workload].split())):
                run = programs.command([workload, *size], BACKENDS[backend], ranks, RANKPROOF_CACHE=cache)
                yield replace(run, title=f"{run.title} ({note})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/sweep", description=__doc__)
    parser.add_argument("--backend", choices=list(BACKENDS), default="cuda")
    parser.add_argument("--seed", type=int, help="draw the inputs from it [default: the usual inputs]")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 8], help="[default: 1 2 8]")
    parser.add_argument("--only", choices=list(LARGEST), nargs="+", default=list(LARGEST))
    parser.add_argument("--kinds", choices=KINDS, nargs="+", default=KINDS, help="of the drawn inputs")
    parser.add_argument("--surroundings", action="store_true", help="time compiling and growth, in place of the peers")
    options = parser.parse_args()
    if options.surroundings:
        tables.show_runs([run for ranks in options.ranks for run in surroundings(options.only, options.backend, ranks)])
        return
    on_gpu = options.backend == "cuda"
    inputs = USUAL if options.seed is None else [one for one in drawn(options.seed, on_gpu) if one.kind in options.kinds]
    launch_seconds = programs.cub(1)["launch"] if on_gpu else 0.0
    rows: list[Row] = []
    runs: list[Run] = []
    try:
        for given in (given for given in inputs if given.workload in options.only):
            for ranks in options.ranks:
                rows += measure(given, options.backend, ranks, launch_seconds, runs)
    finally:
        tables.show_cases(rows)
        tables.show_runs(runs)
        tables.show_means(rows)


if __name__ == "__main__":
    main()
