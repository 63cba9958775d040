#!/bin/bash
# Each task of the array runs one shard, and no task talks to another. From an environment with causal-sweeps and a
# folder that every node can reach:
#   causal-sweeps plan SPEC                                           # checks the spec, and fetches its data once
#   job=$(sbatch --parsable --array=1-16 slurm-array.sbatch SPEC [options of `run`])
#   sbatch --dependency=afterany:$job --wrap 'causal-sweeps merge'    # or run `merge` yourself afterwards
# Finished trials are kept, also at the time limit. Submit the array again to resume, or only some of its shards:
#   SHARDS=16 sbatch --array=3,7 slurm-array.sbatch SPEC
#SBATCH --job-name=causal-sweeps
#SBATCH --array=1-16
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=4G
#SBATCH --time=08:00:00
#SBATCH --requeue
set -euo pipefail

: "${SLURM_ARRAY_TASK_ID:?Submit this script with sbatch --array=1-N.}"
# Another number of shards gives other shares, so it is never guessed from a part of an array.
if [ -z "${SHARDS:-}" ]; then
    if [ "$SLURM_ARRAY_TASK_MIN" != 1 ] || [ "$SLURM_ARRAY_TASK_MAX" != "$SLURM_ARRAY_TASK_COUNT" ]; then
        echo "error: Shards count from 1. Give --array=1-N, or set SHARDS=N to run only some of them." >&2
        exit 2
    fi
    SHARDS=$SLURM_ARRAY_TASK_COUNT
fi

# Without --cpus, a shard would use every core of its node.
exec causal-sweeps run --shard "$SLURM_ARRAY_TASK_ID/$SHARDS" --cpus "${SLURM_CPUS_PER_TASK:-1}" "$@"
