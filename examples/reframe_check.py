"""Run with `reframe -c reframe_check.py -S gpus=8 -r`. On a machine with no GPU, use `-S gpus=0 -S backend=cpu`."""

import json
from pathlib import Path
from typing import ClassVar

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import run_before, sanity_function, variable

# The performance variables: a case, its rate in the report, and the unit of a billion of those.
RATES = {
    "copy": ("device/copy", "bytes_per_second", "GB/s"),
    "dgemm": ("device/dgemm", "flops_per_second", "GFlop/s"),
    "triples": ("triples/energy", "flops_per_second", "GFlop/s"),
}


@rfm.simple_test
class Rankproof(rfm.RunOnlyRegressionTest):
    valid_systems: ClassVar[list[str]] = ["*"]
    valid_prog_environs: ClassVar[list[str]] = ["*"]
    executable = "rankproof"
    keep_files: ClassVar[list[str]] = ["run.json"]
    # A step of one task starts a rank for each GPU.
    num_tasks = 1
    gpus = variable(int)
    backend = variable(str, value="cuda,vendor")

    @run_before("run")
    def set_arguments(self) -> None:
        self.num_gpus_per_node = self.gpus or None
        self.executable_opts = ["run", "--backend", self.backend, "--expect-gpus", str(self.gpus), "--json", "run.json"]

    @sanity_function
    def passed(self) -> object:
        return sn.assert_found(r"^PASS\b", self.stdout)

    def best_rate(self, case: str, field: str) -> float:
        cases = json.loads(Path(self.stagedir, "run.json").read_text())["cases"]
        return max(entry[field] for entry in cases if entry["id"] == case) / 1e9

    @run_before("performance")
    def set_performance_variables(self) -> None:
        self.perf_variables = {
            name: sn.make_performance_function(self.best_rate, unit, case, field)
            for name, (case, field, unit) in RATES.items()
        }
