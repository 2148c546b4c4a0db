#!/bin/bash
# Tests one node with the image, which has been built as `rankproof`. Arguments go to `rankproof run`.
set -eu
[ -e rankproof.sif ] || apptainer build rankproof.sif "docker-daemon:${IMAGE:-rankproof:latest}"
# The host's modules and scheduler set variables that the image's own MPI would obey. Only the choice of GPUs goes in.
[ -z "${CUDA_VISIBLE_DEVICES+set}" ] || export APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES
apptainer run --nv --cleanenv --no-home --bind "$PWD:/reports" rankproof.sif run --json /reports/run.json "$@"
