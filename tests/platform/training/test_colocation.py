"""Whole runs whose learner steps a simulator of its own."""

import math
from contextlib import closing
from statistics import fmean

import numpy as np
import pytest

import paceline
from paceline.core.errors import UsageError
from paceline.core.reports import Collected, Trained
from paceline.envs.batched.places import Place
from paceline.platform.cli import main
from paceline.platform.runtimes.inline import InlineRuntime
from tests.support.colocation import AIM, host_reads
from tests.support.commands import checkpoint, events, rows, summary, train
from tests.support.plans import plan_for

PENDULUMS = "env.id=tests.support.simulators:TorchPendulums", "runtime=inline"
REPLAY = "algo.batch_size=64", "replay.ratio=8", "replay.warmup=256", "run.steps=4000", "algo.lr=3e-3"
LEARNING = {
    "ppo": ("actors.rollout=4", "algo.lr=3e-3", "run.steps=8000"),
    "td3": (*REPLAY, "algo.n_step=2"),
    "sac": (*REPLAY, "algo.initial_temperature=0.01"),
    "td7": (*REPLAY, "algo.target_period=20", "algo.policy_delay=8", "algo.normalize_rewards=false"),
    "flashsac": REPLAY,
}


def reads_of_a_round(*settings):
    """Returns what the host reads while a rollout is collected and trained on, and the updates of that."""
    plan = plan_for(*PENDULUMS, "algo.hidden=[8]", "learner.graph=false", "learner.device=cpu", *settings)
    with closing(InlineRuntime(plan)) as runtime:
        runtime.start(None, 0)
        while not any(isinstance(r, Trained) and r.updates for r in runtime.advance(0, math.inf)):
            pass
        with host_reads() as reads:
            reports = runtime.advance(0, math.inf)
            while runtime.mid_work:
                reports += runtime.advance(0, math.inf)
    episodes = sum(len(report.episodes) for report in reports if isinstance(report, Collected))
    return reads, episodes, [report for report in reports if isinstance(report, Trained)]


@pytest.mark.parametrize("algo", ["ppo", "td3", "sac", "td7", "flashsac"])
def test_the_host_reads_only_metrics_however_much_is_collected_and_trained(algo):
    own = (
        ["algo.epochs=1"] if algo == "ppo" else ["algo.batch_size=32", "replay.ratio=0.25", "replay.warmup=1"]
    )
    sizes = "actors.envs=64", "actors.rollout=12", "env.kwargs.max_episode_length=10"
    reads, episodes, trained = reads_of_a_round(f"algo={algo}", "actors.colocate=true", *sizes, *own)
    assert (sum(report.updates for report in trained), episodes >= 64) == (1 if algo == "ppo" else 6, True)
    # Beside its metrics, a report reads each optimiser's count of skipped steps, of which there are three.
    for_updates = sum(len(report.metrics) + 3 for report in trained)
    # A rollout's counts of steps, faults, episodes and transitions, its range of rewards, and each
    # episode's return, length and total cost.
    assert len(reads) <= 4 + for_updates
    assert sum(reads) <= 6 + 3 * episodes + for_updates


def test_the_count_sees_what_actors_read():
    sizes = "actors.count=1", "actors.envs=64", "actors.rollout=12", "algo.batch_size=768", "algo.epochs=1"
    assert sum(reads_of_a_round("algo=ppo", *sizes)[0]) > 3 * 64 * 12


@pytest.mark.parametrize("algo", LEARNING)
def test_each_algorithm_learns_to_aim_and_its_policy_loads(tmp_path, algo):
    small = "actors.envs=64", "algo.hidden=[32,32]", "algo.gamma=0.5", "eval.episodes=50", "runtime=inline"
    assert main(["train", *AIM, f"algo={algo}", *small, *LEARNING[algo], f"run.dir={tmp_path}"]) == 0
    assert summary(tmp_path)["eval_return"] > -0.6
    assert (
        fmean(episode["return"] for episode in rows(tmp_path, "episodes")[-200:]) > -2
    )  # Random actions get -3.3.
    low, high = (paceline.load(tmp_path).act({"state": np.float32([target])})[0] for target in (10.2, 11.8))
    assert low < 11 < high
    last = [row for row in rows(tmp_path) if "episode/return" in row][-1]
    assert last["episode/total.cost"] == pytest.approx(-last["episode/return"])


def test_a_run_keeps_its_ratio_repeats_and_resumes_with_its_replay(tmp_path):
    settings = "algo=td3", "algo.prioritized=true", "actors.envs=5", AIM[0]
    for name in "first", "second":
        assert train(tmp_path / name, *settings, AIM[1]) == 0
    first, second = (checkpoint(tmp_path / name).read("state")["learner"] for name in ("first", "second"))
    np.testing.assert_equal(first, second)
    assert first["updates"] == (200 - 32) * 2 // 16
    assert train(tmp_path / "first", *settings, "run.resume=true", "run.steps=400") == 0
    assert "Loaded 200 transitions into replay." in events(tmp_path / "first")
    assert summary(tmp_path / "first")["updates"] == (400 - 32) * 2 // 16
    assert rows(tmp_path / "first")[-1]["replay/size"] == 300
    assert (
        train(tmp_path / "second", *settings, "run.resume=true", "run.steps=400", "actors.colocate=false")
        == 0
    )
    assert "another colocation, so it warms up again" in events(tmp_path / "second")


def test_recurrent_ppo_trains_on_the_steps_and_states_that_it_acted_on(tmp_path):
    settings = "algo=ppo", "algo.recurrent=lstm", "env.frame_stack=2", "algo.lr=1e-12", "algo.minibatches=2"
    episodes = PENDULUMS[0], "env.kwargs.max_episode_length=5"
    assert train(tmp_path, *episodes, "actors.colocate=true", *settings, "algo.initial_std=1e-3") == 0
    assert max(row.get("learner/kl", 0) for row in rows(tmp_path)) < 1e-8


def test_a_native_vector_in_numpy_with_choices_is_stepped_and_its_resets_are_not_counted(tmp_path):
    assert train(tmp_path, "algo=a3c", "env.id=CartPole-v1", "actors.colocate=true", "run.steps=400") == 0
    episodes = rows(tmp_path, "episodes")
    assert len(episodes) > 2
    assert all(episode["return"] == episode["length"] for episode in episodes)
    assert 400 <= summary(tmp_path)["env_steps"] <= 16 * summary(tmp_path)["updates"] - len(episodes) + 2


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_limit_that_is_passed_raises_its_multiplier(tmp_path, algo):
    assert train(tmp_path, *AIM, f"algo={algo}", "algo.limits={cost: 0.1}", "run.steps=600") == 0
    assert max(n for row in rows(tmp_path) for name, n in row.items() if "multiplier/cost" in name) > 0


def test_sizes_suit_the_number_of_copies():
    def sizes(*settings):
        config = plan_for(*AIM, *settings).config
        return config.actors.envs, config.actors.rollout, config.algo.batch_size, config.run.steps

    assert sizes("algo=ppo") == (1024, 24, 24_576, 24_576_000)
    assert sizes("algo=ppo", "learner.count=2", "actors.envs=4096") == (4096, 24, 196_608, 196_608_000)
    assert sizes("algo=ppo", "algo.batch_size=4096") == (128, 32, 4096, 3_072_000)
    assert sizes("algo=sac") == (1024, 16, 2048, 24_576_000)
    replay = plan_for(*AIM, "algo=sac", "actors.envs=4096").config.replay
    assert (replay.ratio, replay.warmup, replay.capacity) == (4, 131_072, 2_097_152)


def test_colocation_is_automatic_on_a_gpu_unless_it_would_be_refused(monkeypatch):
    def colocates(*settings):
        return plan_for.__wrapped__(AIM[0], "algo=sac", *settings).config.actors.colocate

    assert not colocates()
    monkeypatch.setattr(Place, "on_gpu", True)
    assert (colocates(), colocates("algo.recurrent=gru")) == (True, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("algo=ppo", "env.id=Pendulum-v1"), "needs a batched simulator"),
        (("algo=sac", "algo.recurrent=gru"), "single steps"),
        (("algo=rainbow", "env.id=CartPole-v1"), "Use algo=ppo"),
        (("algo=ppo", "actors.envs=10", "algo.batch_size=64"), "Leave out algo.batch_size"),
    ],
)
def test_what_cannot_be_colocated_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        plan_for(*AIM, *settings)
