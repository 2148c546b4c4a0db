"""check_manifests.py FILE...: validates manifests against Kubernetes' own schemas. Of an MPIJob, it takes the pods."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kubernetes_validate
import yaml


def resources(path: Path) -> Iterator[dict[str, Any]]:
    manifest = yaml.safe_load(path.read_text())
    if manifest["kind"] != "MPIJob":
        yield manifest
        return
    for role, replicas in manifest["spec"]["mpiReplicaSpecs"].items():
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, **replicas["template"]}


for name in sys.argv[1:]:
    for resource in resources(Path(name)):
        version = kubernetes_validate.utils.latest_version()
        kubernetes_validate.validate(resource, version, strict=True)
        print(f"{name}: {resource['kind']} is valid in Kubernetes {version}")
