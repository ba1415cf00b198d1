"""What kills and slowness cost a run on Ray."""

import random
import threading

import pytest

import paceline
from paceline.platform.storage.checkpoints import Checkpoints
from tests.platform.runtimes.ray.conftest import KINDS
from tests.platform.runtimes.ray.driving import workers
from tests.support.commands import events, rows, summary, train, wait_until

KNOWN = "tests.support.known_answers"
STEPS = 4000
# The steps are slow enough for the kills to find their moments.
TASK = (
    f"env.id={KNOWN}:Slow",
    "env.kwargs.seconds=0.002",
    "algo.gamma=0",
    "algo.lr=0.01",
    f"run.steps={STEPS}",
)


def kill_at(folder, plan):
    for step, kind in plan:
        wait_until(lambda step=step: any(row["env_steps"] >= step for row in rows(folder, "episodes")[-1:]))
        wait_until(lambda kind=kind: workers(kind))[-1].kill()


@pytest.mark.parametrize(
    ("seed", "settings", "victims"),
    [
        (0, ("replay.shards=1", "replay.capacity=4000"), ["Actor", "Shard", "Learner", "Evaluator"]),
        (1, ("algo=ppo", "algo.batch_size=64", "actors.inference=central"), ["Actor", "Server", "Learner"]),
    ],
    ids=["rainbow", "ppo"],
)
def test_kills_at_random_moments_cost_seconds_and_not_the_policy(cluster, tmp_path, seed, settings, victims):
    wait_until(lambda: not any(map(workers, (*KINDS, "EvaluatorWorker"))))
    rng = random.Random(seed)
    plan = sorted((rng.uniform(0.03, 0.75) * STEPS, f"{victim}Worker") for victim in victims)
    # A learner that began afresh this late would fall far short of its updates.
    plan.append((0.85 * STEPS, "LearnerWorker"))
    killer = threading.Thread(target=kill_at, args=[tmp_path, plan], daemon=True)
    killer.start()
    assert train(tmp_path, "runtime=ray", "actors.count=1", *TASK, *settings, "eval.every=2000") == 0
    killer.join()
    result = summary(tmp_path)
    assert (result["status"], result["eval_return"], result["restarts"]) == ("finished", 10, len(plan))
    assert result["lost_seconds"] < 5
    assert ("Going back to update" in events(tmp_path)) == (result["lost_updates"] > 0)
    expected = STEPS // 64 if "algo=ppo" in settings else (STEPS - 32) // 8
    assert result["updates"] + result["lost_updates"] > 0.85 * expected
    last = paceline.load(tmp_path, latest=True)
    assert [last.act([reading]) for reading in (-9.0, -1.0, 1.0, 9.0)] == [0, 0, 1, 1]


def test_a_replaced_shard_gets_its_saved_replay_back(cluster, tmp_path):
    wait_until(lambda: not any(map(workers, KINDS)))

    def kill_once_saved(row):
        saved = Checkpoints(tmp_path, print).replay()
        if not killed and saved and saved.manifest["env_steps"] > 2000:
            killed.append(workers("ShardWorker")[0].kill())
        waited.extend([row] * ("Refilled" in events(tmp_path)))
        return len(waited) > 2

    killed, waited = [], []
    settings = {
        "actors.count": 1,
        "replay.shards": 1,
        "replay.growth": 1,
        "algo.n_step": 1,
        "eval.every": None,
    }
    paceline.train("CartPole-v1", {**settings, "run.dir": tmp_path}, callbacks=[kill_once_saved])
    [replaced, refilled] = (
        int(line.split(before)[1].split()[0].replace(",", ""))
        for before in ("which died. ", "Refilled the new shard with ")
        for line in events(tmp_path).splitlines()
        if before in line
    )
    assert 0 < refilled <= replaced
    held = [row["replay/size"] for row in rows(tmp_path) if "replay/size" in row][-1]
    result = summary(tmp_path)
    # The size is the one that the shard last reported, and chunks were on their way when it died.
    assert result["env_steps"] - result["lost_transitions"] == pytest.approx(held, abs=refilled / 2)


def test_resets_that_together_outlast_the_timeout_are_not_taken_for_a_hang(drive):
    env = "env.id=tests.support.mishaps:LateSlowReset", "env.kwargs.seconds=1.2"
    run = drive(*env, "actors.envs=8", "actors.timeout=4")
    run.until(lambda: run.steps >= 8 * 32)
    assert not run.restarted


def test_a_first_step_longer_than_the_timeout_is_not_taken_for_a_hang(drive):
    env = f"env.id={KNOWN}:Slow", "env.kwargs={seconds:3,length:1}"
    run = drive(*env, "actors.envs=1", "actors.rollout=1", "actors.timeout=1")
    run.until(lambda: run.steps >= 3)
    assert not run.restarted


def test_a_slow_group_is_spread_over_calls_and_keeps_its_learner_and_its_ratio(drive):
    heavy = "algo.encoder=tests.support.slow_code:Heavy", "algo.encoder_kwargs.seconds=0.6"
    run = drive(*heavy, f"env.id={KNOWN}:Sign", "algo.n_step=1", "learner.group=8", "runtime.timeout=3")
    run.finish_at(32 + 64)
    assert (run.updates, run.restarted) == (8, [])
    assert max(report.updates for report in run.trained) <= 2
