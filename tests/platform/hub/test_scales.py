"""Merging the statistics of inputs, and weights whose units of reward differ."""

import numpy as np
import pytest

from paceline.core.task import VECTOR
from paceline.learners.common.tensors import to_tensors
from paceline.platform.hub.first_weights import merging_rule
from paceline.platform.hub.target import TargetWeights
from paceline.platform.hub.wire import SyncHeader
from tests.support import learning
from tests.support.learning import CONTINUOUS, DISCRETE, random_batch, random_rollout

CASES = {
    "rainbow": (learning.rainbow, DISCRETE, random_batch, {"v_min": None, "v_max": None}),
    "dqn": (learning.rainbow, DISCRETE, random_batch, {"v_min": None, "v_max": None, "categorical": False}),
    "td3": (learning.td3, CONTINUOUS, random_batch, {}),
    "td7": (learning.td7, CONTINUOUS, random_batch, {}),
    "sac": (learning.sac, CONTINUOUS, random_batch, {"initial_temperature": None}),
    "ppo": (learning.ppo, DISCRETE, random_rollout, {}),
}


def after_rewards(case, *sizes):
    """Returns the arrays of a learner that has only fitted its unit, to rewards of these sizes."""
    make, task, make_data, changes = CASES[case]
    learner, data = make(normalize_rewards=True, **changes).make_learner(task, 0, "cpu"), make_data(task, 0)
    for size in sizes:
        learner.prepare(to_tensors(data._replace(reward=data.reward * size)), 0)
    return learner.shared_arrays()


def merged(rule, first, *uploads):
    target = TargetWeights(first, rule)
    for _ in uploads:
        target.download(0)
    for number, arrays in enumerate(uploads):
        target.merge(arrays, SyncHeader(worker=str(number)))
    return target.arrays


@pytest.mark.parametrize("merge", ["average", "add"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("first", "uploads", "expected"),
    [([1], [[1, 100], [1, 50], [1]], [1, 100]), ([0], [[1e-5], [0]], [1e-5])],
    ids=["a jackpot", "the first reward"],
)
def test_the_merge_predicts_what_all_workers_do_whatever_their_units(merge, case, first, uploads, expected):
    make, task, _, changes = CASES[case]
    rule = merging_rule(merge, 0.5, make(normalize_rewards=True, **changes), task)
    arrays = merged(rule, after_rewards(case, *first), *(after_rewards(case, *sizes) for sizes in uploads))
    for name, array in after_rewards(case, *expected).items():
        np.testing.assert_allclose(arrays[name], array, rtol=1e-4, err_msg=name, strict=True)


def after_observing(*batches):
    learner = learning.td3(normalize_observations=True).make_learner(CONTINUOUS, 0, "cpu")
    for batch in batches:
        learner.model.inputs.observe(to_tensors({VECTOR: np.float32(batch)}))
    return learner.shared_arrays()


@pytest.mark.parametrize("merge", ["average", "add"])
def test_merged_statistics_are_those_of_the_observations_of_both_sides(merge):
    rng = np.random.default_rng(0)
    # The inputs vary alike, vary only on the worker, are constant on each side, and are constant on both.
    few, many = (
        rng.normal([0, 5, 1, 0.1], [1, 0, 0, 0], (20, 4)),
        rng.normal([3, 5, 2, 0.1], [2, 1, 0, 0], (900, 4)),
    )
    rule = merging_rule(merge, 0.3, learning.td3(normalize_observations=True), CONTINUOUS)
    arrays = merged(rule, after_observing(few), after_observing(many))
    expected = after_observing(np.concatenate([few] * 7 + [many] * 3))
    for name in ("mean", "variance", "low", "high", "floor", "ceiling"):
        key = f"model.inputs.{name}"
        np.testing.assert_allclose(arrays[key], expected[key], rtol=1e-4, err_msg=name, strict=True)
    # An input that has only just begun to vary fades in from 0, as it does in a single run.
    scale = "model.inputs.scale"
    np.testing.assert_allclose(arrays[scale], expected[scale] * [1, 1, 0, 0], rtol=1e-4)
    assert arrays["model.inputs.mean"][3] == np.float32(0.1)
