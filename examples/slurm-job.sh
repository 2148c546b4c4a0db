#!/bin/bash
# Tests the nodes of a job one by one, and then together, because one dead GPU ends a whole MPI job.
#SBATCH --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 --exclusive --time=15
set -u
reports=rankproof-$SLURM_JOB_ID
mkdir "$reports"

# A step of one task is no MPI job, so rankproof starts a rank for each GPU itself.
for host in $(scontrol show hostnames); do
  srun --nodes=1 --ntasks=1 --nodelist="$host" --mpi=none --cpu-bind=none --overlap \
    env RANKPROOF_HOST="$host" rankproof run --expect-gpus 8 --json "$reports/$host.json" &
done
wait
rankproof report "$reports"/*.json --expect-hosts "$SLURM_JOB_NODELIST" \
  --html "$reports/nodes.html" --drain-list "$reports/drain" || exit

srun --mpi=pmix rankproof run --level standard --expect-ranks "$SLURM_NTASKS" --expect-gpus 8 \
  --json "$reports/together.json" --html "$reports/together.html"
