#!/bin/bash
# For `Prolog=` in slurm.conf, on nodes that run one job at a time. Slurm drains the node if it fails.
# A prolog has no PATH and no home, so everything is named in full.
export RANKPROOF_CACHE=/var/cache/rankproof
unset CUDA_VISIBLE_DEVICES
: >/run/rankproof.drain
/usr/local/bin/rankproof run --expect-gpus 8 --timeout 30 --drain-list /run/rankproof.drain \
  --json /var/log/rankproof.json --prometheus /var/lib/prometheus/node-exporter/rankproof.prom \
  >/var/log/rankproof.log 2>&1
# A fault of the set-up leaves the list empty, and so drains nothing.
[ ! -s /run/rankproof.drain ]
