"""What an Atari transition takes in a shard's resident memory, and a sample on the wire."""

import json
import math
import multiprocessing
import pickle
import sys

import psutil

from benchmarks import steady
from benchmarks.measurement import Budget, Result, run_script
from benchmarks.report import Row
from paceline.buffers.layout import ShardSettings
from paceline.buffers.replay import Replay
from paceline.platform.runtimes.assembly import actor_factory, learner_factory

PEERS = ()
GAMES = "Pong", "Seaquest", "MsPacman", "Enduro"
TRANSITIONS = 200_000
CHUNKS_PLAYED = 20
TARGET_GB, TARGET_KB = 1, 8


def run(budget: Budget) -> list[Row]:
    """Measures each game once, since memory does not depend on the machine's load."""
    rows = []
    for game in GAMES:
        result = run_script(sys.executable, "-m", __name__, game=game)
        gigabytes, kilobytes = result["resident"] / 1e3, result["wire"] / 1e3
        verdict = "met" if gigabytes <= TARGET_GB and kilobytes <= TARGET_KB else "MISSED"
        figures = f"{gigabytes:.2f} GB a million, {kilobytes:.1f} kB a sample"
        rows.append(
            Row(f"{game} in replay", figures, outcome=f"targets {TARGET_GB} and {TARGET_KB}: {verdict}")
        )
    return rows


def measure(game: str) -> Result:
    """Fills a shard twice over with copies of a few thousand steps of random play, with default settings."""
    plan = steady.plan_for(f"env.id=ALE/{game}-v5", "replay.shards=1", f"replay.capacity={TRANSITIONS}")
    actors = actor_factory(plan)
    actor = actors.make_actor(0, actors.make_envs())
    actor.load(learner_factory(plan).make_trainer().weights(0))
    played = [pickle.dumps(actor.collect()[0]) for _ in range(CHUNKS_PLAYED)]
    copies = 2 * TRANSITIONS // (CHUNKS_PLAYED * plan.data_path.chunk_steps)
    # This process has freed memory that replay would reuse unseen, so a new one is filled.
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        return fresh.apply(fill, (plan.data_path.shards.settings(0, 0, plan.seeds, math.inf), played, copies))


def fill(settings: ShardSettings, played: list[bytes], copies: int) -> Result:
    Replay(*settings).add(pickle.loads(played[0]))  # The compiled sum tree is loaded before the count.
    before = psutil.Process().memory_info().rss
    replay = Replay(*settings)
    for copy in range(copies):
        for chunk in played:
            replay.add(pickle.loads(chunk)._replace(sender=str(copy)))
    resident = (psutil.Process().memory_info().rss - before) / replay.size
    return {"resident": resident, "wire": len(pickle.dumps(replay.sample(256))) / 256}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
