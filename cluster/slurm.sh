#!/usr/bin/env bash
# A Ray cluster over the allocation, and one training run on it. With Paceline's environment active:
#
#   sbatch --nodes=4 --gpus-per-node=1 cluster/slurm.sh algo=rainbow env=pong actors.count=48 learner.count=4
#
# Before the time limit the run saves and the job is queued again, to go on from there.
# `scancel JOB` saves the learner. `scancel --batch --signal=TERM JOB` also leaves time to save replay.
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

# Nothing here uses Ray's client server, but it cannot be turned off, and another job may hold its usual port.
# The head dies if that port is taken, so it lies below those that the kernel lends to Ray's other sockets.
client_port=$(python -c '
import contextlib, random, socket

for port in random.sample(range(10000, 20000), 100):
    with contextlib.suppress(OSError), socket.create_server(("", port)):
        print(port)
        break
')

ray_start=(ray start --block --disable-usage-stats --min-worker-port=0 --max-worker-port=0)

# `scancel` sends SIGTERM to every process at once, and ends every srun step. The head is no such step and
# blocks that signal, so the learner on it lives until the driver has saved.
setsid env --block-signal=TERM "${ray_start[@]}" --head --port="$port" --num-cpus="$head_cpus" \
  --include-dashboard=false --ray-client-server-port="$client_port" &
head=$!
steps=("$head")
# The head's workers have process groups of their own, so it is its whole session that must end.
trap 'kill "${steps[@]}" 2>/dev/null || true; pkill -KILL -s "$head" || kill -KILL "$head" 2>/dev/null || true; wait' EXIT

# Every node offers the GPUs that Slurm gave it. Learners take those of the head first.
for node in "${nodes[@]:1}"; do
  srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$cpus" \
    "${ray_start[@]}" --address="$address" --num-cpus="$cpus" &
  steps+=($!)
done

# Shards are placed when training starts, so every node should be there by then.
timeout --kill-after=2 300 python - "$address" "${#nodes[@]}" <<'EOF' &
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
trap 'out_of_time=true; kill "$driver" 2>/dev/null || true' USR1
trap 'kill "$driver" 2>/dev/null || true' TERM
# A signal interrupts `wait` while the driver is still saving.
while kill -0 "$driver" 2>/dev/null; do wait "$driver" || true; done
status=0
wait "$driver" || status=$?

if $out_of_time && ((status == 143)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
