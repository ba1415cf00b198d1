"""Several learners and central inference, on one shared Ray."""

import signal
from pathlib import Path

import numpy as np
import pytest

import paceline
from paceline.platform.runtimes.scheduling import learner_pool
from paceline.platform.runtimes.scheduling.contracts import RemoteLearner
from tests.platform.runtimes.ray.driving import workers
from tests.support.commands import FAULTY, checkpoint, events, rows, summary, train

ON_RAY = "runtime=ray", "actors.count=1", "replay.shards=1"
TWO, CENTRAL = "learner.count=2", "actors.inference=central"


def states_of_learners(run):
    """Returns every learner's state, once all have settled."""
    run.finish_at(run.steps + 64)
    with run.runtime._scheduling() as scheduler:
        answers = [
            scheduler.supervisor.ask(slot, RemoteLearner.snapshot, 0) for slot in scheduler.learners.slots
        ]
    return [answer.result()[0] for answer in answers]


def test_learners_keep_the_ratio_and_their_progress_through_a_kill_and_a_hang(drive, monkeypatch):
    monkeypatch.setattr(learner_pool, "LEAVING_SECONDS", 3)
    run = drive(TWO, "replay.shards=2", "algo.n_step=1")
    run.finish_at(800)
    assert run.updates == (800 - 32) * 2 // 16
    np.testing.assert_equal(*states_of_learners(run))

    run.more_updates()
    before = run.version
    workers("LearnerWorker")[0].kill()
    run.until(lambda: run.restarted == ["learner"] and not run.runtime._scheduler.learners._survivors)
    assert run.runtime.recent_snapshot()[0]["learner"]["updates"] >= before  # A stop would save this.
    assert not any(notice.lost_updates for notice in run.notices)
    run.versions.clear()
    run.more_updates()
    assert min(run.versions) >= before
    np.testing.assert_equal(*states_of_learners(run))

    before = run.runtime.recent_snapshot()[1].version
    run.until(lambda: run.runtime.recent_snapshot()[1].version > before)
    frozen, killed = workers("LearnerWorker")
    frozen.send_signal(signal.SIGSTOP)
    killed.kill()
    run.until(lambda: run.said("stuck in an update"))
    saved = run.runtime.recent_snapshot()[1].version
    run.until(lambda: run.said(f"The 2 learners train together from update {saved}."))
    run.more_updates()
    assert run.restarted == ["learner"] * 3


def test_recurrent_ppo_with_two_learners_and_central_inference_wastes_no_step_and_survives_kills(drive):
    run = drive(
        "algo=ppo",
        "algo.batch_size=32",
        "algo.minibatches=2",
        "algo.recurrent=gru",
        "actors.count=2",
        TWO,
        CENTRAL,
    )
    run.finish_at(32 * 30)
    assert {report.metrics["policy_lag"] for report in run.trained if report.updates} == {0}
    assert (run.updates, sum(report.dropped for report in run.trained)) == (30, 0)
    np.testing.assert_equal(*states_of_learners(run))
    actors = workers("ActorWorker")
    assert [
        "libtorch" in Path(f"/proc/{p.pid}/maps").read_text() for p in [*actors, *workers("ServerWorker")]
    ] == [False, False, True]

    workers("ServerWorker")[0].kill()
    run.until(lambda: run.restarted == ["policy server"])
    run.more_updates()
    workers("LearnerWorker")[1].kill()
    run.until(lambda: run.restarted == ["policy server", "learner"])
    run.more_updates()
    assert workers("ActorWorker") == actors


def test_actors_turn_to_another_server_while_theirs_is_down(drive):
    run = drive(f"env.id={FAULTY}:Plain-v0", "algo.lr=0.05", "actors.count=2", "actors.servers=2", CENTRAL)
    # Whole episodes of the paid action show that trained weights have reached the servers.
    run.until(
        lambda: (
            len({r.actor for r in run.collected if any(e.score == 10 for e in r.episodes) and r.version}) == 2
        )
    )
    pool = run.runtime._scheduler._servers
    run.until(lambda: pool.address_for(0) != pool.address_for(1))
    workers("ServerWorker")[0].kill()
    run.until(lambda: run.restarted == ["policy server"])
    assert pool.address_for(0) == pool.address_for(1) is not None
    run.until(lambda: pool.address_for(0) != pool.address_for(1))
    run.collected.clear()
    run.until(lambda: len({report.actor for report in run.collected if report.steps}) == 2)


def test_a_checkpoint_resumes_with_another_number_of_learners(cluster, tmp_path):
    settings = *ON_RAY, "algo=sac", "env.id=Pendulum-v1", "run.resume=true", "checkpoint.replay=true"
    settings += "algo.recurrent=lstm", "algo.sequence_length=4", "algo.memory_width=6"
    settings += ("env.kwargs.max_episode_steps=100000",)  # No episode ends, so no sequence is padded.
    assert train(tmp_path, *settings, "runtime=inline", TWO, CENTRAL) == 0
    assert "actors.inference, learner.count have no effect" in events(tmp_path)
    first = summary(tmp_path)["updates"]
    assert train(tmp_path, *settings, TWO, CENTRAL, "run.steps=4000", "eval.every=2000") == 0
    assert f"The 2 learners train together from update {first}." in events(tmp_path)
    assert any(row.get("servers/batch_size", 0) >= 1 for row in rows(tmp_path))
    assert (
        checkpoint(tmp_path).read("policy")["arrays"]["inputs.count"][0] == 16 * summary(tmp_path)["updates"]
    )
    second = summary(tmp_path)["updates"]
    assert train(tmp_path, *settings, "runtime=inline", "run.steps=4200") == 0
    assert first < second < summary(tmp_path)["updates"]
    assert abs(paceline.load(tmp_path).act([1, 0, 0])) <= 2


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["learner.count=3"], "algo.batch_size (16) must be a multiple of learner.count (3)"),
        (["algo=ppo", "learner.count=4"], "a multiple of learner.count (4) times actors.rollout (8)"),
        (
            [TWO, "learner.device=cuda", "runtime.wait=1"],
            "The 2 learners need 2 GPUs, and the cluster has 0.",
        ),
    ],
)
def test_learners_that_cannot_work_are_refused(cluster, tmp_path, capsys, overrides, expected):
    assert train(tmp_path, *ON_RAY, *overrides) == 2
    assert expected in capsys.readouterr().err
