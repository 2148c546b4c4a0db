"""Run with `reframe -c reframe_check.py -r`. On a machine with no GPU, add `-S backend=cpu`."""

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import run_before, sanity_function, variable


@rfm.simple_test
class Rankproof(rfm.RunOnlyRegressionTest):
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "rankproof"
    keep_files = ["run.json"]
    backend = variable(str, value="cuda,vendor")

    @run_before("run")
    def set_arguments(self) -> None:
        self.executable_opts = ["run", "--backend", self.backend, "--json", "run.json"]

    @sanity_function
    def passed(self) -> object:
        return sn.assert_found(r"^PASS\b", self.stdout)
