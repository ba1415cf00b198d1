#!/usr/bin/env bash
# A Ray cluster over the allocation, and one training run on it. With Paceline's environment active:
#
#   sbatch --nodes=4 --gpus-per-node=1 cluster/slurm.sh algo=rainbow env=pong actors.count=48
#
# Before the time limit the run saves and the job is queued again, to go on from there.
#
#SBATCH --job-name=paceline
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A token for this job alone. It reaches the nodes in the environment, where other users cannot read it.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=${PACELINE_RAY_PORT:-$((20000 + SLURM_JOB_ID % 10000))} # jobs may share a machine
address=${nodes[0]}:$port
cpus=$SLURM_CPUS_PER_TASK
# The driver, learner, evaluator and shards reserve no CPUs, so the head keeps some from rollout actors.
head_cpus=$((cpus > 4 ? cpus - 4 : 1))

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

start_node() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$cpus" \
    ray start --block --disable-usage-stats --min-worker-port=0 --max-worker-port=0 "${@:2}" &
  steps+=($!)
}

start_node "${nodes[0]}" --head --port="$port" --num-cpus="$head_cpus" --include-dashboard=false
for node in "${nodes[@]:1}"; do
  start_node "$node" --address="$address" --num-cpus="$cpus"
done

# Shards are placed when training starts, so every node should be there by then.
timeout 300 python - "$address" "${#nodes[@]}" <<'EOF' &
import sys, time, ray

ray.init(sys.argv[1], logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(0.5)
EOF
waiter=$!
while kill -0 "$waiter" 2>/dev/null; do
  for step in "${steps[@]}"; do
    kill -0 "$step" 2>/dev/null || kill "$waiter" 2>/dev/null || true
  done
  sleep 0.2
done
wait "$waiter" || { echo "A Ray node did not start. Its output is above." >&2; exit 1; }

# Slurm runs this script on the first node. A requeued job keeps its id, and so its folder.
python -m paceline train runtime.address="$address" run.dir="runs/slurm-$SLURM_JOB_ID" run.resume=true "$@" &
driver=$!

out_of_time=false
trap 'out_of_time=true; kill "$driver"' USR1
trap 'kill "$driver"' TERM
# A signal interrupts `wait` while the driver is still saving.
while kill -0 "$driver" 2>/dev/null; do wait "$driver" || true; done
status=0
wait "$driver" || status=$?

if $out_of_time && ((status == 143)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
