#!/bin/bash
# From an environment with causal-sweeps that every node can read:
#   sbatch [--gpus-per-node=N] slurm.sbatch SPEC [options of `run`]
# The results end in ./.causal-sweeps, also at the time limit. Submit it again to resume.
#SBATCH --job-name=causal-sweeps
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=08:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --no-kill
set -euo pipefail

# Many systems map their own name to 127.0.1.1, which no other node can reach. Set HEAD_ADDRESS to choose a network.
addresses="$(hostname --ip-address || true) $(hostname --all-ip-addresses || true)"
head_address=${HEAD_ADDRESS:-$(tr ' ' '\n' <<<"$addresses" | awk '/^[0-9.]+$/ && !/^(127|169\.254)\./ && !n++')}
if [ -z "$head_address" ]; then
    echo "error: This node has no address that others can reach. Set HEAD_ADDRESS." >&2
    exit 2
fi

# Ray would count the whole machine's memory and GPUs, and not this job's share of them.
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * ${SLURM_CPUS_PER_TASK:-1}))}
head_bounds=(--num-gpus="${SLURM_GPUS_ON_NODE:-0}")
worker_bounds=("${head_bounds[@]}")
if [ "$megabytes" -gt 0 ]; then
    bytes=$((megabytes * 2 ** 20))
    store=$((bytes / 10 < 2 ** 33 ? bytes / 10 : 2 ** 33))
    # The rest is for Ray itself, and on the head for the driver too.
    head_bounds+=(--object-store-memory="$store" --memory=$((bytes * 6 / 10)))
    worker_bounds+=(--object-store-memory="$store" --memory=$((bytes * 8 / 10)))
fi

# Other users share these nodes and can reach Ray's ports.
RAY_AUTH_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# SQLite is unsafe on a network file system, so the sweep works on a copy on this node's own disk.
kept=${CAUSAL_SWEEPS_WORKSPACE:-$PWD/.causal-sweeps}
scratch=$(mktemp -d)
mkdir -p "$kept"
if ! mkdir "$kept.in-use"; then
    echo "error: Another job is using $kept. If none is, remove $kept.in-use." >&2
    exit 2
fi
trap 'jobs -p | xargs --no-run-if-empty kill; rmdir "$kept.in-use"' EXIT
cp -a "$kept" "$scratch/workspace"

port=$((20000 + SLURM_JOB_ID % 10000))
ray start --block --head --node-ip-address="$head_address" --port="$port" --include-dashboard=false \
    --num-cpus=$((SLURM_CPUS_PER_TASK - 1)) "${head_bounds[@]}" --temp-dir="/tmp/ray-$SLURM_JOB_ID" &
until ray health-check --address="$head_address:$port" 2>/dev/null; do
    kill -0 $!
    sleep 1
done
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST" | tail -n +2); do
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --address="$head_address:$port" --num-cpus="$SLURM_CPUS_PER_TASK" "${worker_bounds[@]}" &
done

causal-sweeps run "$@" --address "$head_address:$port" --workspace "$scratch/workspace" &
driver=$!
trap 'kill "$driver"; wait "$driver" || true' USR1 TERM
status=0
wait "$driver" || status=$?

# Whole or not at all, in case the job is killed meanwhile.
rm -rf "$kept.new" "$kept.old"
cp -a "$scratch/workspace" "$kept.new"
mv "$kept" "$kept.old"
mv "$kept.new" "$kept"
rm -rf "$kept.old" "$scratch"
exit "$status"
