"""The way of updates on a GPU, as far as a stand-in for CUDA can show it. test_gpu.py has the real thing."""

import numpy as np
import pytest
import torch

from paceline.core.errors import UsageError
from paceline.learners.algorithms.rainbow.learner import RainbowLearner
from paceline.learners.algorithms.td3.learner import TD3Learner
from paceline.learners.execution.trainer import Trainer
from tests.support.fake_cuda import FakeCuda
from tests.support.learning import CONTINUOUS, DISCRETE, Case, rainbow, random_batch, td3, tensors

TD3_CASE, RAINBOW_CASE = Case(td3, CONTINUOUS, random_batch), Case(rainbow, DISCRETE, random_batch)


def assert_same_after(groups, plain, graphed):
    for group in groups:
        np.testing.assert_equal(graphed.train(group, 0), plain.train(group, 0))
    np.testing.assert_equal(graphed.learner.state(), plain.learner.state())


def test_graphs_give_what_plain_updates_give_and_share_one_pool(case, monkeypatch):
    cuda = FakeCuda(monkeypatch)
    graphed = cuda.adopt(case.trainer(graph=True))
    assert_same_after([case.group(0), case.group(*range(1, 8))], case.trainer(), graphed)
    assert not graphed.report(0).warnings
    assert list(cuda.pool_users.values()) == [len(cuda.captured_at)]
    graphed.release_graphs()
    assert cuda.pool_users.total() == 0


def test_a_rare_phase_is_captured_with_the_first_update(monkeypatch):
    cuda = FakeCuda(monkeypatch)
    plain, graphed = (RAINBOW_CASE.trainer(graph=graph, target_period=2500) for graph in (False, True))
    assert_same_after([RAINBOW_CASE.group(0)], plain, cuda.adopt(graphed))
    assert cuda.captured_at == [0, 2499]
    plain.learner.updates = graphed.learner.updates = 2498
    assert_same_after([RAINBOW_CASE.group(1, 2, 3)], plain, graphed)
    assert cuda.captured_at == [0, 2499]


def test_a_rare_phase_that_does_not_fit_stops_the_first_update_and_changes_nothing(monkeypatch):
    class Greedy(RainbowLearner):
        def update(self, batch, phase):
            if phase:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9.00 GiB. GPU 0 has")
            return super().update(batch, phase)

    learner = Greedy(rainbow(target_period=2500), DISCRETE, 0, "cpu")
    trainer = FakeCuda(monkeypatch).adopt(Trainer(learner, "cpu", graph=True))
    before = {name: array.copy() for name, array in tensors(trainer).items()}
    with pytest.raises(UsageError, match=r"Tried to allocate 9.00 GiB\)\. Lower algo.batch_size"):
        trainer.train(RAINBOW_CASE.group(0), 0)
    assert learner.updates == 0
    np.testing.assert_equal(tensors(trainer), before)


def test_updates_are_not_rehearsed_where_they_could_not_be_undone(monkeypatch):
    cuda = FakeCuda(monkeypatch)
    trainer = cuda.adopt(TD3_CASE.trainer(graph=True))
    trainer.learner.own = [torch.optim.SGD(trainer.learner.critics.parameters(), momentum=0.9)]
    trainer.train(TD3_CASE.group(*range(8)), 0)
    assert cuda.captured_at == [6, 7]


@pytest.mark.parametrize("version", ["2.8.0", "2.12.1", "2.14.0", "2.16.0+cu130"])
def test_a_failed_capture_leaves_nothing_behind_and_updates_run_plainly(monkeypatch, version):
    class Careless(TD3Learner):
        def update(self, batch, phase):
            shift = batch.reward.mean().item() if phase else 0
            return super().update(batch._replace(reward=batch.reward + shift), phase)

    cuda = FakeCuda(monkeypatch, version)
    plain, graphed = (Trainer(Careless(td3(), CONTINUOUS, 0, "cpu"), "cpu", graph=g) for g in (False, True))
    assert_same_after([TD3_CASE.group(*range(10))], plain, cuda.adopt(graphed))
    assert "(operation not permitted when stream is capturing)" in graphed.report(0).warnings["recording"]
    assert len(cuda.captured_at) == 2
    assert (cuda.captures_underway, cuda.pool_users.total()) == (set(), 0)
    assert not cuda.default_generator.capturing


def test_a_torch_that_cannot_register_generators_still_captures(monkeypatch):
    cuda = FakeCuda(monkeypatch, "2.17.0")
    assert not hasattr(torch.cuda.CUDAGraph(), "register_generator_state")
    graphed = cuda.adopt(TD3_CASE.trainer(graph=True))
    assert_same_after([TD3_CASE.group(0, 1, 2)], TD3_CASE.trainer(), graphed)
    assert (len(cuda.captured_at), graphed.report(0).warnings) == (2, {})
