#!/bin/bash
# Tests this node, and drains it if it has failed. In slurm.conf, for nodes that run one job at a time:
#
#   Prolog=/etc/slurm/slurm-node-check.sh
#   HealthCheckProgram=/etc/slurm/slurm-node-check.sh
#   HealthCheckInterval=3600
#   HealthCheckNodeState=IDLE
#
# Slurm gives it no PATH and no home. Change the defaults below to suit your nodes.
export PATH=${RANKPROOF_PATH:-/usr/local/bin}:/usr/bin:/bin
folder=${RANKPROOF_FOLDER:-/var/lib/rankproof}
metrics=${RANKPROOF_METRICS:-/var/lib/prometheus/node-exporter}
gpus=${GPUS_PER_NODE:-8}
read -ra arguments <<<"${RANKPROOF_ARGUMENTS:-}"

export RANKPROOF_HOST=$SLURMD_NODENAME RANKPROOF_CACHE=$folder/kernels
unset CUDA_VISIBLE_DEVICES
mkdir -p "$folder" || folder=$(mktemp -d)
mkdir -p "$metrics" || metrics=$folder

# A job may start during a health check, and each test takes all of a GPU's memory.
reason=$(
  flock --close "$folder/lock" rankproof run --expect-gpus "$gpus" --timeout 30 "${arguments[@]}" --drain-list - \
    --json "$folder/run.json" --prometheus "$metrics/rankproof.prom" 2>"$folder/run.log" | cut -f 2
)
# A fault of the set-up leaves the list empty, and so drains nothing.
[ -n "$reason" ] || exit 0
scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="rankproof: $reason"
# A prolog that fails sends the job to another node. Slurm keeps the reason of a node that is already drained.
exit 1
