"""The paths that only large networks take, against the plain ones."""

from paceline.learners.algorithms.rainbow import networks as rainbow_networks
from paceline.learners.common import networks, optim
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import MASKED, assert_close, rainbow, random_batch


def test_updates_are_the_same(monkeypatch):
    def trained():
        learner = rainbow().make_learner(MASKED, 0, "cpu")
        updates = [next_update(learner, to_tensors(random_batch(MASKED, seed))) for seed in range(3)]
        return updates[-1].priorities, learner.optimizer.mean, learner.optimizer.flat

    plain = trained()
    for module in (networks, optim, rainbow_networks):
        monkeypatch.setattr(module, "LARGE_LAYER", 0)
    assert_close(trained(), plain)
