"""Replay's contents to and from a bundle. The shards write their own files, while training goes on."""

import time
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from paceline.platform.config.schema import Config
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Runtime
from paceline.platform.runtimes.shard import SavedShard, Shard, read_piece
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import Bundle, BundleSeries

POLL_SECONDS = 0.02, 0.5  # At first, and at most.


class Recipe(NamedTuple):
    """The settings that are baked into stored transitions."""

    gamma: float
    n_step: int
    clip_rewards: bool
    priority_exponent: float

    @classmethod
    def of(cls, config: Config) -> "Recipe":
        needs = config.algo.buffer()
        return cls(config.algo.gamma, needs.n_step, config.env.clip_rewards, needs.priority_exponent)

    def other_returns(self, other: "Recipe") -> list[str]:
        """Returns the names of the settings by which the returns of the two differ."""
        return [
            name
            for name in ("gamma", "n_step", "clip_rewards")
            if getattr(self, name) != getattr(other, name)
        ]


def replay_layout(plan: Plan) -> list[int]:
    return [plan.shard_capacity(index) for index in range(plan.shards)]


def begin_replay_save(series: BundleSeries, plan: Plan, runtime: Runtime, env_steps: int) -> Future[None]:
    """Saves what the shards hold now. The future ends in `OSError` or `WorkerLost` if that fails."""
    draft, recipe = series.draft(), Recipe.of(plan.config)._asdict()
    begun = [runtime.ask_shard(index, Shard.begin_save, draft, index) for index in range(plan.shards)]

    def complete() -> None:
        with series.discarding(draft):
            outcomes = [in_background(partial(_await_shard, runtime, *pair)) for pair in enumerate(begun)]
            wait(outcomes)  # Even after one has failed, the others must not be left writing.
            shards = [outcome.result() for outcome in outcomes]
            layout = replay_layout(plan) if all(shard.exact for shard in shards) else None
            checksums = {name: checksum for shard in shards for name, checksum in shard.checksums.items()}
            series.commit(
                draft, {"env_steps": env_steps, "layout": layout, "recipe": recipe}, checksums, keep=1
            )

    return in_background(complete)


def _await_shard(runtime: Runtime, index: int, begun: Future[None]) -> SavedShard:
    begun.result()
    pause, longest = POLL_SECONDS
    while (result := runtime.ask_shard(index, Shard.save_result).result()) is None:
        time.sleep(pause)
        pause = min(longest, 1.5 * pause)
    if isinstance(result, OSError):
        raise result
    return result


def load_replay(bundle: Bundle, saved_exponent: float, plan: Plan, runtime: Runtime) -> int:
    """Returns how many transitions the shards then hold."""
    # A mass is a priority to the power of the exponent. Uniform replay has kept no priorities.
    power = Recipe.of(plan.config).priority_exponent / (saved_exponent or 1)
    converting = saved_exponent != Recipe.of(plan.config).priority_exponent
    exact = bundle.manifest["layout"] == replay_layout(plan) and plan.config.runtime.name == "inline"
    if exact := exact and not converting:
        for index in range(plan.shards):
            runtime.ask_shard(index, Shard.restore, bundle.read(f"shard-{index}")).result()
    oldest_first = sorted(name for name in bundle.manifest["files"] if name.startswith("piece-"))
    for turn, name in enumerate(oldest_first):
        state, index = bundle.read(name), int(name.rpartition("-")[2])
        piece = read_piece(state)
        if converting:
            piece = piece._replace(rows=piece.rows._replace(priority=piece.rows.priority**power))
        if exact:
            runtime.ask_shard(index, Shard.put_back, state["first_key"], piece).result()
            continue
        # Each piece is dealt out in equal runs, so the shards fill evenly and keep sharing frames.
        for part in range(plan.shards):
            run = piece.subset(
                slice(part * piece.size // plan.shards, (part + 1) * piece.size // plan.shards)
            )
            runtime.ask_shard((turn + part) % plan.shards, Shard.adopt, run, f"saved-{index}").result()
    return sum(runtime.ask_shard(index, Shard.status).result().size for index in range(plan.shards))
