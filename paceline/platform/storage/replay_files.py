"""Replay contents to and from a bundle, a bounded piece at a time."""

from collections.abc import Iterator

from paceline.core.data import State, Transitions
from paceline.platform.plan import Plan
from paceline.platform.runtimes.base import Runtime
from paceline.platform.storage.bundles import Bundle

PIECE_BYTES = 32 << 20


def replay_layout(plan: Plan) -> list[int]:
    return [plan.shard_capacity(index) for index in range(plan.shards)]


def replay_files(plan: Plan, runtime: Runtime) -> Iterator[tuple[str, State]]:
    count = max(1, PIECE_BYTES // (plan.task.frame_bytes + 64))
    for index in range(plan.shards):
        state = runtime.ask_shard(index, "state")
        yield f"shard-{index}", state
        for number, key in enumerate(range(state["first_key"], state["next_key"], count)):
            first_key, piece = runtime.ask_shard(index, "read", key, min(key + count, state["next_key"]))
            yield f"piece-{number:06d}-{index}", {"first_key": first_key, **piece.as_state()}


def load_replay(bundle: Bundle, plan: Plan, runtime: Runtime) -> int:
    """Returns how many transitions the shards then hold."""
    exact = bundle.manifest["layout"] == replay_layout(plan) and plan.config.runtime.name == "inline"
    if exact:
        for index in range(plan.shards):
            runtime.ask_shard(index, "restore", bundle.read(f"shard-{index}"))
    turn = 0
    for name in sorted(
        name for name in bundle.manifest["files"] if name.startswith("piece-")
    ):  # oldest first
        state, index = bundle.read(name), int(name.rpartition("-")[2])
        piece = Transitions.from_state(state)
        if exact:
            runtime.ask_shard(index, "put_back", state["first_key"], piece)
            continue
        # Each piece is dealt out in equal runs, so the shards fill evenly and keep sharing frames.
        for part in range(plan.shards):
            run = slice(part * piece.size // plan.shards, (part + 1) * piece.size // plan.shards)
            runtime.ask_shard((turn + part) % plan.shards, "adopt", piece.subset(run), f"saved-{index}")
        turn += 1
    states = [runtime.ask_shard(index, "state") for index in range(plan.shards)]
    return sum(state["next_key"] - state["first_key"] for state in states)
