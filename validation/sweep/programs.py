"""Runs the command, the benches and the GPU's peers, and reads their times."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["PROGRAMS"]).resolve()

# Median seconds, by backend and case id.
Times = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int


def finish(command: list[str], **environment: str) -> Finished:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} gave status {process.returncode}:\n{log.read()}")
        return Finished(log.read(), seconds, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Run:
    """One command, with the cases that it supports."""

    title: str
    finished: Finished
    cases: list[dict[str, Any]]

    def times(self) -> Times:
        return {(case["backend"], case["id"]): case["seconds"]["median"] for case in self.cases}

    def spent(self, part: str) -> float:
        return float(sum(case["spent_seconds"][part] for case in self.cases))


def command(arguments: list[str], backends: str, ranks: int, **environment: str) -> Run:
    arguments = [*arguments, "--np", str(ranks)]
    print(*arguments, file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "run.json")
        finished = finish([f"{FOLDER}/rankproof", *arguments, "--backend", backends, f"--json={report}"], **environment)
        cases = [case for case in json.loads(report.read_text())["cases"] if case["status"] == "pass"]
    return Run(" ".join(arguments), finished, cases)


def library(workload: str, bench_input: str, backends: str, ranks: int) -> Times:
    bench = [f"{FOLDER}/bench/{workload}", "--bench", "--warm-up-time", "0.01", "--measurement-time", "0.05"]
    launched = ["bash", "-c", 'local_mpiexec "$@"', "-", str(ranks), *bench]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        finish(launched, CRITERION_HOME=folder, RANKPROOF_BACKEND=backends, RANKPROOF_INPUTS=bench_input)
        for found in Path(folder).glob("**/new"):
            names, estimates = (json.loads((found / f"{name}.json").read_text()) for name in ("benchmark", "estimates"))
            backend = names["function_id"].rpartition("/")[2]
            times[backend, names["group_id"]] = estimates["median"]["point_estimate"] / 1e9
    return times


def gpu_peers(mode: str, sizes: Iterable[int]) -> dict[str, float]:
    source, program = Path(__file__).with_name("gpu_peers.cu"), FOLDER / "gpu_peers"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        finish(["nvcc", "-std=c++17", "-O3", "-arch=native", "--extended-lambda", str(source), "-o", str(program)])
    lines = finish([str(program), mode, *map(str, sizes)]).output.splitlines()
    return {name: seconds for line in lines for name, seconds in json.loads(line).items()}
