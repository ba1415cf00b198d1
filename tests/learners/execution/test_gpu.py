"""What only a GPU can show. `make gpu` runs these."""

import numpy as np
import pytest
import torch

from paceline.core.protocols import Explorer
from paceline.learners.algorithms.td3.learner import TD3Learner
from paceline.learners.execution.graphs import CUDA_WARM_UPS
from paceline.learners.execution.trainer import Trainer
from tests.support.commands import events, summary, train
from tests.support.learning import CONTINUOUS, Case, random_batch, td3, tensors, with_images

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PAST_CAPTURE = 3 * (CUDA_WARM_UPS + 2)  # the rarest phase comes every third update


@pytest.fixture(autouse=True)
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("images", [False, True])
def test_cuda_graphs_give_what_plain_updates_give(case, images):
    case.task = with_images(case.task) if images else case.task
    plain, graphed = (case.trainer(device="cuda", graph=graph) for graph in (False, True))
    for trainer in (plain, graphed):
        trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert graphed.learner.updates == PAST_CAPTURE
    assert not graphed.report(0).warnings
    torch.testing.assert_close(tensors(graphed), tensors(plain), atol=1e-3, rtol=1e-3)


def test_neither_uploads_nor_updates_wait_for_the_gpu(case):
    case.task = with_images(case.task)
    trainer, group = case.trainer(device="cuda", graph=True), case.group(*range(PAST_CAPTURE))
    trainer.train(group, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in trainer._uploader.upload(group)[1]:
            trainer._update(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.report(0).updates == 2 * PAST_CAPTURE


def test_bfloat16_updates_stay_finite(case):
    case.task = with_images(case.task)
    trainer = case.trainer(device="cuda", graph=True, bf16=True)
    trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert trainer.report(0).skipped == 0
    assert all(np.isfinite(array).all() for array in tensors(trainer).values())


def test_a_run_moves_between_gpu_and_cpu(tmp_path):
    for leg, device in enumerate(("cuda", "cpu", "cuda"), 1):
        assert train(tmp_path, f"learner.device={device}", f"run.steps={400 * leg}", "run.resume=true") == 0
    assert summary(tmp_path)["env_steps"] >= 1200


def test_an_update_that_cannot_be_captured_runs_plainly_with_a_warning():
    class Careless(TD3Learner):
        def update(self, batch):
            return super().update(batch._replace(reward=batch.reward + batch.reward.mean().item()))

    plain, graphed = (Trainer(Careless(td3(), CONTINUOUS, 0, "cuda"), "cuda", graph=g) for g in (False, True))
    for trainer in (plain, graphed):
        trainer.train(Case(td3, CONTINUOUS, random_batch).group(*range(PAST_CAPTURE)), 0)
    assert "could not be captured" in graphed.report(0).warnings["recording"]
    torch.testing.assert_close(tensors(graphed), tensors(plain), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("runtime", ["inline", "ray"])
@pytest.mark.parametrize("algo", ["rainbow", "a3c", "ppo", "td3", "td7", "sac"])
def test_every_algorithm_trains_on_the_gpu_as_graphs_and_is_evaluated(tmp_path, algo, runtime):
    env = "CartPole-v1" if algo in ("rainbow", "a3c", "ppo") else "Pendulum-v1"
    settings = f"algo={algo}", f"env.id={env}", f"runtime={runtime}", "run.steps=1000", "eval.every=500"
    assert train(tmp_path, *settings) == 0
    result = summary(tmp_path)
    assert (result["device"], result["updates"] > PAST_CAPTURE) == ("cuda", True)
    assert np.isfinite(result["eval_return"])
    assert not [warning for warning in result["warnings"] if "captured" in warning]


def test_a_policy_acts_on_the_gpu_as_it_does_on_the_cpu(case):
    case.task = with_images(case.task)
    config, weights = case.make_config(), case.trainer().weights(0)._replace(version=1)
    observation, decisions = random_batch(case.task, 0).observation, []
    for device in ("cpu", "cuda"):
        policy = config.make_policy(case.task)
        policy.move_to(device)
        policy.load(weights)
        decisions.append(policy.explore(observation, Explorer(np.random.default_rng(0), np.zeros(16))))
    torch.testing.assert_close(*decisions, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
@pytest.mark.parametrize("learners", [1, 2])
def test_learners_and_a_policy_server_share_the_gpus(tmp_path, algo, learners):
    if torch.cuda.device_count() < learners:
        pytest.skip("needs two GPUs")
    settings = f"algo={algo}", f"learner.count={learners}", "actors.inference=central", "run.steps=1000"
    assert train(tmp_path, "runtime=ray", *settings) == 0
    assert "centrally, on the GPU" in events(tmp_path)
    assert (summary(tmp_path)["device"], summary(tmp_path)["restarts"]) == ("cuda", 0)
