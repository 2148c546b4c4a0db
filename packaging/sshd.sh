#!/bin/bash
# A worker of an MPIJob, as an unprivileged user. The operator mounts one key pair in ~/.ssh of every pod.
set -eu
# A command that comes through SSH does not get the container's environment.
passed=$(env | grep -E '^(RANKPROOF|NCCL|UCX|CUDA|LD)_[A-Z_]+=[^"]*$' | sed 's/.*/"&"/' | paste -sd ' ')
exec /usr/sbin/sshd -D -e -f /dev/null -p 2222 -h /home/rankproof/.ssh/id_rsa -o "SetEnv $passed" \
  -o PidFile=none -o StrictModes=no -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no
