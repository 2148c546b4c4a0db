#!/bin/bash
# Tests one node with the image, which has been built as `rankproof`.
set -eu
apptainer build rankproof.sif docker-daemon:rankproof:latest
apptainer run --nv rankproof.sif run --json "$PWD/run.json"
