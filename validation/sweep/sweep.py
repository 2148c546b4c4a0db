"""Times every case beside its peer, through the library and the command, and lists the worst ratio first.

The peers of `cuda` are `vendor` and CUB; those of `cpu` are numpy, scipy and pyscf. Means are geometric."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import programs
import tables
from inputs import KINDS, LARGEST, TENFOLD, USUAL, Input, drawn
from programs import Run
from tables import Row

BACKENDS = {"cuda": "cuda,vendor", "cpu": "cpu"}


def cpu_seconds(given: Input) -> dict[str, float]:
    import cpu_peers

    return cpu_peers.seconds(given)


def outside_peers(given: Input, backend: str) -> dict[str, float]:
    """Seconds by case id, in one process whatever the ranks. All ten reductions at once stand against ten calls."""
    if backend == "cpu":
        # In this process, their arrays would count towards the peak memory of every later command.
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(cpu_seconds, given).result()
    if given.workload != "reduce":
        return {}
    singly = programs.gpu_peers("cub", [math.prod(given.sizes)])
    return singly | {"reduce/all": sum(singly.values())}


def floors(given: Input, backend: str, cases: list[dict[str, Any]]) -> dict[str, float]:
    """On a GPU, a kernel that only reads a case's bytes, plus any products at the rate of DGEMM."""
    at_ceiling = {case["id"]: case["seconds"]["median"] * case["ceiling_share"] for case in cases}
    if backend == "cpu":
        return at_ceiling
    reading = programs.gpu_peers("floor", {case["bytes"] for case in cases})
    has_products = given.workload in ("triples", "transform")
    return {case["id"]: reading[str(case["bytes"])] + has_products * at_ceiling[case["id"]] for case in cases}


def measure(given: Input, backend: str, ranks: int, peers: dict[str, float], runs: list[Run]) -> Iterator[Row]:
    commands = [programs.command(arguments, BACKENDS[backend], ranks) for arguments in given.commands()]
    runs += commands
    command = {key: seconds for run in commands for key, seconds in run.times().items()}
    library = programs.library(given.workload, given.bench_input(), BACKENDS[backend], ranks)
    cases = [case for run in commands for case in run.cases if case["backend"] == backend]
    floor = floors(given, backend, cases)
    for case in cases:
        name = case["id"]
        for through, times in (("command", command), ("library", library)):
            peer = times.get(("vendor", case["vendor_id"])) or peers.get(name) or peers.get(name.rpartition("/")[0])
            if peer and (backend, name) in times:
                yield Row(name, given, through, ranks, times[backend, name], peer, floor[name])


def surroundings(workloads: list[str], backend: str, ranks: int) -> Iterator[Run]:
    """Each command as it comes, with no kernel compiled, again, and at ten times the size."""
    for workload in workloads:
        with tempfile.TemporaryDirectory() as cache:
            # NVRTC keeps a cache of its own, in the driver's.
            caches = {"RANKPROOF_CACHE": cache, "CUDA_CACHE_PATH": cache}
            for note, size in (("cold", []), ("warm", []), ("tenfold", TENFOLD[workload].split())):
                run = programs.command([workload, *size], BACKENDS[backend], ranks, **caches)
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
        tables.show_runs(run for ranks in options.ranks for run in surroundings(options.only, options.backend, ranks))
        return
    inputs = USUAL
    if options.seed is not None:
        inputs = [given for given in drawn(options.seed, options.backend == "cuda") if given.kind in options.kinds]
    rows: list[Row] = []
    runs: list[Run] = []
    try:
        for given in (given for given in inputs if given.workload in options.only):
            peers = outside_peers(given, options.backend)
            for ranks in options.ranks:
                rows += measure(given, options.backend, ranks, peers, runs)
    finally:
        tables.show_cases(rows)
        tables.show_runs(runs)
        tables.show_means(rows)


if __name__ == "__main__":
    main()
