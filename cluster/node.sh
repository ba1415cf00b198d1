#!/usr/bin/env bash
# Starts or stops this machine's node of a Ray cluster, with token authentication on.
set -euo pipefail

usage() {
  cat >&2 <<EOF
usage: $0 head [RAY START OPTION...]
       $0 worker HEAD[:PORT] [RAY START OPTION...]
       $0 stop
Workers need the head's token, in ~/.ray/auth_token, RAY_AUTH_TOKEN_PATH or RAY_AUTH_TOKEN.
EOF
  exit 2
}

fail() {
  echo "$1" >&2
  exit "${2:-1}"
}

# One folder for each host, since machines often share a home.
state=${PACELINE_NODE_DIR:-$HOME/.cache/paceline/node-$(hostname)}
# The driver, learner, evaluator and shards reserve no CPUs, so the head keeps some from rollout actors.
reserved_cpus=4
start_seconds=120
stop_seconds=60
export RAY_AUTH_MODE=token

# The command line is compared too: after a reboot the id may be another process's.
is_running() {
  [[ -f $state/pid && $(ps -ww -o args= -p "$(<"$state/pid")") == *"ray start --block"* ]]
}

start() {
  ! is_running || fail "A node is already running here. Run '$0 stop' first." 2
  mkdir -p "$state"
  : >"$state/log"
  # With --block, one process owns the node. `ray stop` would end every Ray on the machine.
  PYTHONUNBUFFERED=1 nohup ray start --block --disable-usage-stats "$@" </dev/null >>"$state/log" 2>&1 &
  echo $! >"$state/pid"
  local deadline=$((SECONDS + start_seconds))
  until grep -q "Ray runtime started" "$state/log"; do
    if ! kill -0 $! 2>/dev/null || ((SECONDS > deadline)); then
      stop
      fail "Ray did not start:"$'\n'"$(tail -n 20 "$state/log")"
    fi
    sleep 0.2
  done
  echo "Started. The log is $state/log."
}

stop() {
  local deadline=$((SECONDS + stop_seconds))
  if is_running; then kill "$(<"$state/pid")"; fi
  while is_running; do
    ((SECONDS <= deadline)) || fail "Process $(<"$state/pid") did not stop within $stop_seconds s."
    sleep 0.2
  done
  rm -f "$state/pid"
}

need_ray() {
  command -v ray >/dev/null || fail "Cannot find ray. Activate the environment that has Paceline." 2
}

# Prints the given port if it is free, and otherwise one that neither Ray's workers nor the kernel would take.
free_port() {
  python3 - "$1" <<'EOF'
import contextlib, random, socket, sys

for port in [int(sys.argv[1]), *random.sample(range(20000, 32768), 100)]:
    with contextlib.suppress(OSError), socket.create_server(("", port)):
        print(port)
        break
EOF
}

has_token() {
  [[ -n ${RAY_AUTH_TOKEN:-} || -s ${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token} ]]
}

case ${1:-} in
  head)
    need_ray
    has_token || ray get-auth-token --generate >/dev/null
    cpus=$(($(getconf _NPROCESSORS_ONLN) - reserved_cpus))
    # Ray says that it has started even if these are taken, and then the head dies or accepts no job.
    ports=(--ray-client-server-port="$(free_port 10001)" --dashboard-agent-listen-port="$(free_port 52365)")
    start --head --num-cpus=$((cpus > 1 ? cpus : 1)) "${ports[@]}" "${@:2}"
    ;;
  worker)
    (($# >= 2)) || usage
    need_ray
    has_token || fail "No token. Copy the head's ~/.ray/auth_token here, or set RAY_AUTH_TOKEN." 2
    address=$2
    [[ $address == *:* ]] || address+=:6379
    start --address="$address" "${@:3}"
    ;;
  stop) stop ;;
  *) usage ;;
esac
