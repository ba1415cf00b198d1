"""Flow control and supervision, on one shared Ray."""

import math
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import paceline
from paceline.core.errors import RunError
from paceline.platform.runtimes.assembly import learner_factory
from paceline.platform.runtimes.shard import Shard
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import open_for_writing
from paceline.platform.training.opening import open_session
from paceline.platform.training.run import Snapshot, open_run
from tests.platform.runtimes.ray.driving import plan_for, workers
from tests.support.collecting import make_planned_actor
from tests.support.commands import (
    FAULTY,
    TINY_SETTINGS,
    checkpoint,
    events,
    is_gone,
    rows,
    summary,
    train,
    wait_until,
)
from tests.support.faulty_envs import Plain

ON_RAY = "runtime=ray", "actors.count=1", "replay.shards=1"


@pytest.mark.parametrize("actors", [1, 4])
def test_the_ratio_holds_whatever_the_number_of_actors(drive, actors):
    run = drive(f"actors.count={actors}", "replay.ratio=3")
    run.until(lambda: len({report.actor for report in run.collected if report.steps}) == actors)
    steps, updates = run.steps, run.updates
    run.until(lambda: run.steps >= steps + 4000)
    assert 16 * (run.updates - updates) / (run.steps - steps) == pytest.approx(3, rel=0.05)


def test_a_large_batch_a_tiny_warm_up_and_a_tight_ratio_do_not_deadlock(drive):
    run = drive(
        "algo.batch_size=256", "replay.warmup=10", "replay.shards=4", "replay.ratio=0.5", "learner.group=1"
    )
    run.finish_at(3200)
    assert (run.steps, run.updates) == (3200, 6)  # (3200 - 10) * 0.5 / 256


def test_a_gigabyte_passes_through_a_small_object_store_without_spilling(drive):
    import ray

    assert ray.cluster_resources()["object_store_memory"] <= 100e6
    run = drive(f"env.id={FAULTY}:Heavy-v0", "actors.rollout=32", "replay.ratio=0.25", "algo.hidden=[2]")
    run.until(lambda: run.steps >= 4000 and run.updates > 10)
    processes = [*workers("ShardWorker"), *workers("ActorWorker"), *workers("LearnerWorker")]
    before = [process.memory_full_info().uss for process in processes]
    run.until(lambda: run.steps >= 14_000)
    growth = [process.memory_full_info().uss - size for process, size in zip(processes, before, strict=True)]
    assert len(growth) == 3
    assert max(growth) < 100e6  # the store's own pages count here, once touched
    session = Path(ray._private.worker._global_node.get_session_dir_path())
    assert "Spilled " not in (session / "logs/raylet.out").read_text()
    assert not run.restarted


def test_a_slow_shard_slows_its_actors_and_nothing_piles_up(drive, monkeypatch):
    from paceline.platform.runtimes.ray import placement
    from tests.platform.runtimes.ray.faulty_shards import SlowShard

    monkeypatch.setattr(placement, "ShardWorker", SlowShard)
    run = drive(f"env.id={FAULTY}:Plain-v0", "algo.n_step=1", "replay.ratio=null", "actors.timeout=3")
    run.until(lambda: run.steps >= 80)
    assert run.steps <= run.runtime.ask_shard(0, Shard.status).result().size <= run.steps + 16
    assert not run.restarted


def test_training_goes_on_through_each_kind_of_kill(drive):
    run = drive(f"env.id={FAULTY}:WithChild-v0", "replay.shards=2", "algo.lr=0.05", "runtime.timeout=8")

    def actor_prefers_action_one():
        """Whole episodes of the paid action, which neither a random nor an untrained policy gives."""
        run.collected.clear()
        run.until(lambda: sum(e.score == 10 for report in run.collected for e in report.episodes) >= 5)

    actor_prefers_action_one()
    [actor] = workers("ActorWorker")
    simulators = actor.children()
    version = max(report.version for report in run.collected if report.steps)
    actor.kill()
    run.until(lambda: run.restarted == ["actor"])
    assert len(simulators) == 2
    wait_until(lambda: all(map(is_gone, simulators)), 30)
    actor_prefers_action_one()
    assert min(report.version for report in run.collected if report.steps) >= version > 0

    run.until(lambda: run.runtime.status().stored == 300)
    workers("ShardWorker")[0].kill()
    run.until(lambda: run.restarted[-1] == "shard")
    assert run.said("150 transitions were lost")
    run.until(lambda: run.runtime.status().stored == 300)

    earlier = run.version
    run.until(lambda: run.runtime.recent_snapshot()[1].version > earlier)
    workers("LearnerWorker")[0].kill()
    run.until(lambda: run.restarted[-1] == "learner")
    assert run.version == run.runtime.recent_snapshot()[1].version > earlier
    run.more_updates()
    assert run.runtime.status().stored == 300

    hung = workers("ShardWorker")[0]
    hung.send_signal(signal.SIGSTOP)
    run.until(lambda: run.said("was silent for"))
    run.more_updates()
    assert run.restarted == ["actor", "shard", "learner", "shard"]
    wait_until(lambda: is_gone(hung), 30)  # or its memory would never come back


def test_a_shard_that_dies_just_after_a_chunk_is_counted_in_full(drive):
    run = drive(f"env.id={FAULTY}:Plain-v0", "algo.n_step=1")
    run.finish_at(16)
    workers("ShardWorker")[0].kill()
    run.until(lambda: run.restarted == ["shard"], steps=16)
    assert sum(notice.lost for notice in run.notices) == 16


def test_an_on_policy_learner_comes_back_until_its_restarts_run_out(drive):
    run = drive("algo=a3c", "runtime.max_restarts=1")
    run.more_updates()
    workers("LearnerWorker")[0].kill()
    run.until(lambda: run.restarted == ["learner"])
    run.more_updates()
    workers("LearnerWorker")[0].kill()
    with pytest.raises(RunError, match=r"more than runtime\.max_restarts=1"):
        run.until(lambda: False)


def test_a_blocked_environment_is_replaced_and_a_slow_one_is_not(drive, tmp_path):
    env = f"env.id={FAULTY}:BlockedOrSlow-v0", f"env.kwargs.folder={tmp_path}"
    run = drive(*env, "actors.count=2", "actors.envs=1", "actors.timeout=4")
    run.until(lambda: len({report.actor for report in run.collected if report.steps}) == 2)
    assert run.restarted == ["actor"]
    alive = {process.pid for process in workers("ActorWorker")}
    assert int((tmp_path / "slow").read_text()) in alive
    assert int((tmp_path / "blocked").read_text()) not in alive


def test_an_environment_that_always_raises_fails_the_run_with_its_traceback(cluster, tmp_path, capsys):
    assert train(tmp_path, *ON_RAY, f"env.id={FAULTY}:Raising-v0") == 1
    error = capsys.readouterr().err
    assert "actor 0 failed 3 times in a row" in error
    assert 'raise ZeroDivisionError("the simulator is on fire")' in error
    assert (summary(tmp_path)["status"], summary(tmp_path)["restarts"]) == ("failed", 2)
    assert (tmp_path / "ray-logs/raylet.out").exists()


def test_a_driver_only_environment_trains_and_resumes_into_other_shards(cluster, tmp_path):
    class OnlyHere(Plain):
        pass

    gym.register("OnlyHere-v0", OnlyHere)
    settings = "env.id=OnlyHere-v0", "checkpoint.replay=true", "algo.normalize_observations=true"
    assert train(tmp_path, *settings, *ON_RAY, "eval.every=100") == 0
    first = summary(tmp_path)
    assert first["eval_return"] is not None
    assert any("actors/policy_lag" in row for row in rows(tmp_path))
    assert train(tmp_path, *settings, *ON_RAY, "replay.shards=2", "run.resume=true", "run.steps=400") == 0
    assert "Loaded 204 transitions" in events(tmp_path)
    assert summary(tmp_path)["updates"] - first["updates"] == pytest.approx(24, abs=2)
    assert (
        checkpoint(tmp_path).read("policy")["arrays"]["inputs.count"][0] == 16 * summary(tmp_path)["updates"]
    )


def test_actors_step_pools_of_envpool(cluster, tmp_path):
    assert train(tmp_path, "env.id=EnvPool/CartPole-v1", *ON_RAY, "eval.every=100") == 0
    assert summary(tmp_path)["eval_return"] >= 8
    assert {episode["return"] == episode["length"] for episode in rows(tmp_path, "episodes")} == {True}


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("learner.device=cuda", "The learner needs 1 GPU, and the cluster has 0."),
        ("actors.cpus=64", "An actor needs 64 CPUs, and the cluster's largest node has 4."),
        ("replay.capacity=1e12", "Replay needs 66,240.0 GB on node 127.0.0.1, which has"),
    ],
)
def test_what_the_cluster_lacks_is_named_within_the_stated_wait(
    cluster, tmp_path, capsys, override, expected
):
    assert train(tmp_path, *ON_RAY, "runtime.wait=1", override) == 2
    assert expected in capsys.readouterr().err


def test_training_starts_with_the_actors_that_fit(cluster, tmp_path):
    assert train(tmp_path, *ON_RAY, "algo=a3c", "actors.count=3", "actors.cpus=4") == 0
    assert "3 actors need 12 CPUs, and the cluster has 4." in events(tmp_path)
    assert rows(tmp_path)[-1]["actors/running"] == 1


@pytest.mark.parametrize("max_lag", [0, 2])
def test_ppos_actors_wait_so_that_lag_is_bounded_and_no_step_is_wasted(drive, max_lag):
    run = drive("algo=ppo", f"algo.max_lag={max_lag}", "algo.batch_size=32", "actors.count=2")
    run.finish_at(32 * 40)
    trained = [report for report in run.trained if report.updates]
    assert max(report.metrics["policy_lag"] for report in trained) <= max_lag
    assert any(report.metrics["policy_lag"] for report in trained) == (max_lag > 0)
    if max_lag == 0:  # with more, a slow actor can be overtaken
        assert (run.updates, sum(report.dropped for report in run.trained)) == (40, 0)
        workers("LearnerWorker")[-1].kill()
        run.more_updates()
        assert run.restarted == ["learner"]


def test_ppo_wastes_no_rollout_that_outlasts_a_heartbeat(drive):
    run = drive("algo=ppo", "algo.batch_size=32", "actors.count=2", f"env.id={FAULTY}:Uneven-v0")
    run.finish_at(32 * 5)
    assert any(report.version >= 0 and not report.steps for report in run.collected)
    assert (run.updates, sum(report.dropped for report in run.trained)) == (5, 0)


def test_a3c_gets_weights_that_were_held_back_once_all_its_rollouts_are_stale(cluster, monkeypatch):
    from paceline.platform.runtimes.ray import learner_worker
    from paceline.platform.runtimes.ray.worker import share

    monkeypatch.setattr(learner_worker, "limit_threads", lambda _: None)  # it runs in this process
    plan, learner = plan_for("algo=a3c", "algo.max_lag=0"), learner_worker.LearnerWorker("")
    learner.setup(share(learner_factory(plan)), None, 0, 0, 0)
    actor = make_planned_actor(plan, 0)
    actor.load(learner.snapshot(0)[1])
    for next_publication, updates, published in ((math.inf, 1, 0), (0, 0, 1), (0, 0, 0)):
        learner._next_publication = next_publication
        learner.add(actor.collect()[0])
        report, weights = learner.train(0, 1)
        assert (report.updates, bool(weights)) == (updates, published)


def test_the_api_uses_the_callers_ray_and_leaves_it_running(cluster, tmp_path):
    import ray

    kept, length = ray.put("mine"), 5
    settings = {**TINY_SETTINGS, "actors.count": 1, "replay.shards": 1, "run.dir": tmp_path}
    paceline.train(lambda: gym.make("CartPole-v1", max_episode_steps=length), settings)
    assert {episode["length"] for episode in rows(tmp_path, "episodes")} == {length}
    assert ray.get(kept) == "mine"
    wait_until(lambda: ray.available_resources().get("CPU") == 4)


def seeds_of_actor(index):
    """As the `seeds` of an environment that tells actors apart."""
    return f"env.kwargs.seeds={[plan_for().seeds.derive('env', index, life, 0) for life in range(3)]}"


def test_an_actor_that_always_raises_is_set_aside_and_named(drive):
    run = drive(f"env.id={FAULTY}:OneBadSeat-v0", seeds_of_actor(1), "actors.count=2")
    run.until(lambda: run.said("actor 1 failed 3 times in a row, so the run goes on without it"))
    assert "ZeroDivisionError: the simulator is on fire" in run.notices[-1].text
    run.more_updates()
    assert (run.restarted, run.runtime.status().actors) == (["actor", "actor"], 1)


def test_ppo_does_not_wait_for_a_straggler_and_stays_on_policy(drive):
    env = f"env.id={FAULTY}:OneSlowSeat-v0", seeds_of_actor(2), "actors.envs=1", "actors.rollout=16"
    run = drive(*env, "algo=ppo", "algo.batch_size=48", "actors.count=3")
    run.until(lambda: sum(report.actor == 2 and 0 < report.steps < 16 for report in run.collected) >= 5)
    assert {report.metrics["policy_lag"] for report in run.trained if report.updates} == {0}
    assert not any(report.dropped for report in run.trained)


def test_training_and_logging_go_on_beside_a_frozen_shard_which_rejoins(drive):
    run = drive(f"env.id={FAULTY}:Plain-v0", "replay.shards=2", "actors.count=2", "algo.n_step=1")
    run.until(lambda: run.runtime.status().stored == 300)
    frozen = workers("ShardWorker")[0]
    frozen.send_signal(signal.SIGSTOP)
    try:
        run.more_updates(300)
    finally:
        frozen.send_signal(signal.SIGCONT)
    run.collected.clear()
    run.until(lambda: {report.stored[0] for report in run.collected if report.stored} == {0, 1})
    assert not run.restarted


def test_a_shard_that_runs_out_of_memory_is_replaced_alone(drive, monkeypatch):
    from paceline.platform.runtimes.ray import placement
    from tests.platform.runtimes.ray.faulty_shards import GreedyShard

    monkeypatch.setattr(placement, "ShardWorker", GreedyShard)
    run = drive(f"env.id={FAULTY}:Plain-v0", "replay.shards=2")
    run.until(lambda: run.said("Started shard 0"))
    run.more_updates()
    assert run.restarted == ["shard"]
    assert run.said("Replacing shard 0, which ran out of memory")


def test_a_run_that_fails_on_ray_saves_its_learner_and_its_replay(cluster, tmp_path):
    env = f"env.id={FAULTY}:Raising-v0", "env.kwargs.after=80", "runtime.max_restarts=0"
    assert train(tmp_path, *ON_RAY, *env, "checkpoint.replay=true") == 1
    assert "the simulator is on fire" in summary(tmp_path)["error"].splitlines()[0]
    assert checkpoint(tmp_path).manifest["progress"]["updates"] == summary(tmp_path)["updates"] > 0
    assert Checkpoints(tmp_path, pytest.fail).replay().manifest["files"].keys() == {
        "shard-0",
        "piece-000000-0",
    }


def test_a_run_on_ray_goes_on_from_an_inline_runs_state(cluster, tmp_path):
    assert train(tmp_path / "inline", "run.steps=400") == 0
    theirs = checkpoint(tmp_path / "inline").read("state")["learner"]
    plan = plan_for("wandb.mode=disabled", "algo.n_step=1", "seed=1")
    with (
        open_for_writing(str(tmp_path / "ray"), resume=False) as folder,
        open_session(folder, plan, time.monotonic()) as session,
        open_run(session) as run,
    ):
        assert (run.advance(until=96), run.progress.env_steps, run.progress.updates) == (True, 96, 8)
        run.adopt(Snapshot(theirs, 400))
        np.testing.assert_equal(tuple(run.snapshot()), (theirs, 400))
        np.testing.assert_equal(run.runtime.recent_snapshot()[0]["learner"], theirs)  # A replacement's start.
        assert not run.advance()
        run.finish()
    result, policy = summary(tmp_path / "ray"), checkpoint(tmp_path / "ray").read("policy")
    assert (result["env_steps"], result["updates"]) == (208, theirs["updates"] + (208 - 96) * 2 // 16)
    assert policy["env_steps"] == 400 + 208 - 96
