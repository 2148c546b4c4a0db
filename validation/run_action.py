"""run_action.py [INPUT=VALUE...]: runs the shell steps of the action in GITHUB_ACTION_PATH, as a runner would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml


def main() -> int:
    action = yaml.safe_load(Path(os.environ["GITHUB_ACTION_PATH"], "action.yml").read_text())
    inputs = {name: entry["default"] for name, entry in action["inputs"].items()}
    inputs |= dict(argument.split("=", 1) for argument in sys.argv[1:])
    status = 0
    for step in action["runs"]["steps"]:
        if "run" in step and (status == 0 or step.get("if") == "always()"):
            variables = {
                name: re.sub(r"\$\{\{ inputs\.(\w+) \}\}", lambda found: inputs[found[1]], value)
                for name, value in step["env"].items()
            }
            command = ["bash", "-eo", "pipefail", "-c", step["run"]]
            ended = subprocess.run(command, env=os.environ | variables, check=False)
            status = status or ended.returncode
    return status


if __name__ == "__main__":
    sys.exit(main())
