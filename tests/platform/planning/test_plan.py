"""A plan is made once, from what was given and what was stored, and cannot be changed."""

import copy
import pickle
from dataclasses import FrozenInstanceError

import pytest

from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import Stored


def test_neither_a_plan_nor_its_settings_can_be_changed():
    given = {"algo": {"name": "ppo"}, "env": {"kwargs": {}}}
    before, plan = copy.deepcopy(given), resolve(given)
    assert given == before and resolve(given).config == plan.config
    moved, sent = plan.with_settings({"run.dir": "elsewhere"}), pickle.loads(pickle.dumps(plan.config))
    assert (plan.config.run.dir, resolve(moved.values).config.run.dir) == (None, "elsewhere")
    parts = (plan, "resumes"), (plan.config, "seed"), (plan.config.algo, "lr"), (moved.config.run, "dir")
    for part, name in (*parts, (sent.replay, "ratio")):
        with pytest.raises(FrozenInstanceError):
            setattr(part, name, 1)


def test_what_was_stored_comes_before_the_defaults_and_after_what_was_given():
    settings = {"algo.hidden": [7], "algo.normalize_observations": False, "algo.normalize_rewards": False}
    given = {"algo": {"name": "ppo", "normalize_rewards": True}}
    algo = resolve(given, Stored(settings=settings)).config.algo
    assert (algo.hidden, algo.normalize_rewards, algo.precise_observations) == ([7], True, False)
    assert resolve(given, Stored(settings=settings, algorithm="a3c")).config.algo.hidden == [64, 64]
