"""What only a GPU can show. `make gpu` runs these.

With PACELINE_TEST_DEVICE=cpu, those that make sense there run on the CPU, which keeps them in working order.
"""

import gc
import os
import shutil
import signal
from importlib.util import find_spec
from itertools import count

import numpy as np
import pytest
import torch

from paceline.actors.colocated.stream import TensorStream
from paceline.core.errors import UsageError
from paceline.core.protocols import Explorer
from paceline.learners.algorithms.rainbow.learner import RainbowLearner
from paceline.learners.algorithms.td3.learner import TD3Learner
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.learners.execution.cuda_graphs import WARM_UPS
from paceline.learners.execution.trainer import Trainer
from tests.support.colocation import AIM
from tests.support.commands import events, rows, summary, train
from tests.support.learning import (
    CONTINUOUS,
    DISCRETE,
    Case,
    rainbow,
    random_batch,
    td3,
    tensors,
    with_images,
)
from tests.support.lost_peers import lose_the_second_learner

DEVICE = os.environ.get("PACELINE_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU")
needs_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
needs_two_gpus = pytest.mark.skipif(
    DEVICE != "cuda" or torch.cuda.device_count() < 2, reason="needs two GPUs"
)
needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")
PAST_CAPTURE = 3 * (WARM_UPS + 2)  # the rarest phase comes every third update


@pytest.fixture(autouse=True)
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("images", [False, True])
def test_cuda_graphs_give_what_plain_updates_give(case, images):
    case.task = with_images(case.task) if images else case.task
    plain, graphed = (case.trainer(device=DEVICE, graph=graph) for graph in (False, True))
    for trainer in (plain, graphed):
        trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert graphed.learner.updates == PAST_CAPTURE
    assert not graphed.report(0).warnings
    torch.testing.assert_close(tensors(graphed), tensors(plain), atol=1e-3, rtol=1e-3)


@needs_cuda
def test_neither_uploads_nor_updates_wait_for_the_gpu(case):
    case.task = with_images(case.task)
    trainer, group = case.trainer(device=DEVICE, graph=True), case.group(*range(PAST_CAPTURE))
    trainer.train(group, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in trainer.executor.run(trainer._uploader.upload(group)[1], 0):
            trainer.learner.updates += 1
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.report(0).updates == 2 * PAST_CAPTURE


@needs_cuda
def test_a_compiled_update_is_captured_and_gives_what_plain_ones_give(tmp_path, monkeypatch):
    from torch.utils.cpp_extension import CUDA_HOME

    if not (CUDA_HOME and shutil.which("g++")):
        pytest.skip("needs a C++ compiler and the CUDA toolkit")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    case, at_once = Case(td3, CONTINUOUS, random_batch), CompileTiming(at_once=True, repeatable=True)
    plain = case.trainer(device=DEVICE, policy_delay=1)
    cold, warm = (
        case.trainer(device=DEVICE, graph=True, compiling=at_once, policy_delay=1) for _ in range(2)
    )
    for trainer in (plain, cold, warm):
        trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    report = cold.report(0)
    assert (report.warnings, report.metrics.get("compiled")) == ({}, 1)
    assert len(cold.executor.usual.graphs) == 2  # One is the usual update's, and one the compiled update's.
    torch.testing.assert_close(tensors(cold), tensors(plain), atol=1e-3, rtol=1e-3)
    np.testing.assert_equal(tensors(warm), tensors(cold))


def test_bfloat16_updates_stay_finite(case):
    case.task = with_images(case.task)
    trainer = case.trainer(device=DEVICE, graph=True, bf16=True)
    trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert trainer.report(0).skipped == 0
    assert all(np.isfinite(array).all() for array in tensors(trainer).values())


def test_a_run_moves_between_gpu_and_cpu(tmp_path):
    for leg, device in enumerate((DEVICE, "cpu", DEVICE), 1):
        assert train(tmp_path, f"learner.device={device}", f"run.steps={400 * leg}", "run.resume=true") == 0
    assert summary(tmp_path)["env_steps"] >= 1200


class Careless(TD3Learner):
    def update(self, batch, phase):
        return super().update(batch._replace(reward=batch.reward + batch.reward.mean().item()), phase)


@needs_cuda
def test_an_update_that_cannot_be_captured_runs_plainly_with_a_warning():
    plain, graphed = (Trainer(Careless(td3(), CONTINUOUS, 0, "cuda"), "cuda", graph=g) for g in (False, True))
    for trainer in (plain, graphed):
        trainer.train(Case(td3, CONTINUOUS, random_batch).group(*range(PAST_CAPTURE)), 0)
    assert "could not be captured" in graphed.report(0).warnings["recording"]
    torch.testing.assert_close(tensors(graphed), tensors(plain), atol=1e-3, rtol=1e-3)


def reserved_megabytes():
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved() / 2**20


@needs_cuda
def test_memory_stays_flat_after_a_failed_capture():
    trainer = Trainer(Careless(td3(), CONTINUOUS, 0, "cuda"), "cuda", graph=True)
    group = Case(td3, CONTINUOUS, lambda task, seed: random_batch(task, seed, 2**16)).group(0, 1)  # 6 MB
    sizes = []
    for _ in range(2):
        for _ in range(40):
            trainer.train(group, 0)
        sizes.append(reserved_megabytes())
    assert "could not be captured" in trainer.report(0).warnings["recording"]
    assert sizes[1] - sizes[0] < 40
    assert torch.rand(9, device="cuda").std() > 0  # Torch's own generator has left the capture too.


def hungry_rainbow(usual_megabytes, rare_megabytes):
    """Each update needs so much memory for a moment. The rare one is update 2,500."""

    class Hungry(RainbowLearner):
        def update(self, batch, phase):
            megabytes = rare_megabytes if phase else usual_megabytes
            torch.zeros(megabytes << 20, dtype=torch.uint8, device="cuda")
            return super().update(batch, phase)

    return Trainer(Hungry(rainbow(target_period=2500), DISCRETE, 0, "cuda"), "cuda", graph=True)


@needs_cuda
def test_all_phases_are_captured_with_the_first_update_and_share_their_memory():
    before, trainer = reserved_megabytes(), hungry_rainbow(1000, 1000)
    trainer.train(Case(rainbow, DISCRETE, random_batch).group(0), 0)
    assert (len(trainer.executor.graphs), trainer.learner.updates) == (2, 1)
    assert 1000 <= reserved_megabytes() - before < 1500


@needs_cuda
def test_a_rare_phase_that_does_not_fit_stops_the_first_update():
    trainer = hungry_rainbow(1, 2 * torch.cuda.mem_get_info()[1] >> 20)
    with pytest.raises(UsageError, match="does not fit in the GPU's memory"):
        trainer.train(Case(rainbow, DISCRETE, random_batch).group(0), 0)


@needs_two_gpus
@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "falls silent"])
def test_a_learner_survives_the_loss_of_its_nccl_peer_with_its_state(loss):
    before, after, seconds, mean = lose_the_second_learner("cuda", loss)
    np.testing.assert_equal(after, before)
    assert (before["updates"], seconds < 30, mean) == (6, True, 7)


@pytest.mark.parametrize("runtime", ["inline", pytest.param("ray", marks=needs_ray)])
@pytest.mark.parametrize("algo", ["rainbow", "a3c", "ppo", "td3", "td7", "sac", "flashsac"])
def test_every_algorithm_trains_on_the_gpu_as_graphs_and_is_evaluated(tmp_path, algo, runtime):
    env = "CartPole-v1" if algo in ("rainbow", "a3c", "ppo") else "Pendulum-v1"
    settings = f"algo={algo}", f"env.id={env}", f"runtime={runtime}", "run.steps=1000", "eval.every=500"
    assert train(tmp_path, *settings, f"learner.device={'auto' if DEVICE == 'cuda' else DEVICE}") == 0
    result = summary(tmp_path)
    assert (result["device"], result["updates"] > PAST_CAPTURE) == (DEVICE, True)
    assert np.isfinite(result["eval_return"])
    assert not [warning for warning in result["warnings"] if "captured" in warning]


@pytest.mark.parametrize("algo", ["ppo", "td7", "flashsac"])
def test_a_colocated_simulator_trains_on_the_gpu_and_its_steps_never_wait_for_it(tmp_path, monkeypatch, algo):
    step, steps = TensorStream._step, count()

    def step_without_waiting(stream):
        if DEVICE != "cuda" or next(steps) < 100:  # The first steps put constants on the GPU.
            return step(stream)
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(stream)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(TensorStream, "_step", step_without_waiting)
    simulator = AIM[0], f"env.kwargs.device={DEVICE}", *([] if DEVICE == "cuda" else AIM[1:])
    settings = f"algo={algo}", f"learner.device={DEVICE}", "run.steps=400", "eval.every=400"
    assert train(tmp_path, *simulator, *settings) == 0
    result = summary(tmp_path)
    assert (result["device"], next(steps) > 100 or DEVICE != "cuda") == (DEVICE, True)
    assert np.isfinite(result["eval_return"])
    assert not [warning for warning in result["warnings"] if "captured" in warning]


@needs_cuda
@needs_ray
@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.parametrize("learners", [1, pytest.param(2, marks=needs_two_gpus)])
def test_each_learner_on_ray_has_a_simulator_on_its_gpu(tmp_path, algo, learners):
    settings = f"algo={algo}", f"learner.count={learners}", f"algo.batch_size={16 * learners}"
    assert train(tmp_path, "runtime=ray", AIM[0], "env.kwargs.device=cuda", *settings, "eval.every=100") == 0
    assert len({episode["worker"] for episode in rows(tmp_path, "episodes")}) == learners
    assert (summary(tmp_path)["device"], summary(tmp_path)["restarts"]) == ("cuda", 0)


def test_a_policy_acts_on_the_gpu_as_it_does_on_the_cpu(case):
    case.task = with_images(case.task)
    config, weights = case.make_config(), case.trainer().weights(0)._replace(version=1)
    observation, decisions = random_batch(case.task, 0).observation, []
    for device in ("cpu", DEVICE):
        policy = config.make_policy(case.task)
        policy.move_to(device)
        policy.load(weights)
        explorer = Explorer(np.random.default_rng(0), np.zeros(16))
        decisions.append(policy.decide(observation, policy.initial_state(16), np.ones(16, bool), explorer))
    torch.testing.assert_close(*decisions, atol=1e-3, rtol=1e-3)


@needs_cuda
@needs_ray
@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
@pytest.mark.parametrize("learners", [1, pytest.param(2, marks=needs_two_gpus)])
def test_learners_and_a_policy_server_share_the_gpus(tmp_path, algo, learners):
    settings = f"algo={algo}", f"learner.count={learners}", "actors.inference=central", "run.steps=1000"
    assert train(tmp_path, "runtime=ray", *settings) == 0
    assert "centrally, on the GPU" in events(tmp_path)
    assert (summary(tmp_path)["device"], summary(tmp_path)["restarts"]) == ("cuda", 0)
