"""Simulators in JAX: pure functions with known values, a real task of Playground's, and phys2d."""

from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from paceline.core.errors import UsageError
from paceline.core.naming import name_of
from paceline.envs.batched.kinds import adapt
from paceline.envs.batched.places import Place
from paceline.envs.source import find_env
from paceline.platform.planning.resolve import resolve


@pytest.fixture(autouse=True, scope="module")
def quick_compiles():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


class State(NamedTuple):
    obs: dict
    reward: jax.Array
    done: jax.Array
    metrics: dict
    info: dict


class Walk:
    """Counts its steps from a random start, and is paid that count. An action of 1 ends the episode."""

    action_size, episode_length = 1, 4

    def __init__(self, action_repeat=1):
        self.action_repeat = action_repeat

    def reset(self, rng):
        seen = {"state": jnp.zeros(1), "start": jax.random.uniform(rng, (1,))}
        return State(seen, 0.0, 0.0, {"cost": 0}, {"rng": jax.random.wrap_key_data(rng), "time_out": False})

    def step(self, state, action):
        count = state.obs["state"] + 1
        state.info["time_out"] = action[0] < 0
        seen, done = state.obs | {"state": count}, (abs(action[0]) == 1) * 1.0
        return State(seen, count[0], done, {"cost": count[0] / 2}, state.info)


def columns(steps, pick):
    return [np.ravel(pick(step)).tolist() for step in steps]


def test_pure_functions_keep_the_last_observation_and_reset_with_fresh_keys():
    simulator = adapt(Walk, 3)
    first = simulator.reset(0)
    steps = [simulator.step(torch.tensor([[0.0], [t in (1, 3)], [-(t == 0)]])) for t in range(4)]
    assert columns(steps, lambda s: s.reached["state"]) == [[1, 1, 1], [2, 2, 1], [3, 1, 2], [4, 2, 3]]
    assert columns(steps, lambda s: s.observation["state"]) == [[1, 1, 0], [2, 0, 1], [3, 1, 2], [0, 0, 3]]
    assert columns(steps, lambda s: s.terminated) == [[0, 0, 0], [0, 1, 0], [0, 0, 0], [0, 1, 0]]
    assert columns(steps, lambda s: s.truncated) == [[0, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert simulator.numbers(steps[3], ["cost"])["cost"].tolist() == [2, 1, 1.5]
    starts = {
        start for seen in (first, *(s.observation for s in steps)) for start in seen["start"][:, 0].tolist()
    }
    assert len(starts) == 3 + 4 and (simulator.reset(0)["start"] == first["start"]).all()

    simulator.reset(0, stagger=True)
    ends = [simulator.step(np.zeros((3, 1))).truncated.tolist() for _ in range(4)]
    assert simulator.staggered and np.sum(ends, axis=0).tolist() == [1] * 3 and any(map(any, ends[:3]))


def test_a_repeated_action_sums_its_rewards_until_the_episode_ends():
    simulator = adapt(lambda: Walk(action_repeat=2), 2)
    simulator.reset(0)
    steps = [simulator.step(np.float32([[0], [1]])) for _ in range(2)]
    assert columns(steps, lambda s: s.reward) == [[3, 1], [7, 1]]
    assert columns(steps, lambda s: s.truncated) == [[0, 0], [1, 0]]


def test_playground_steps_as_its_own_functions_do():
    from mujoco_playground import registry, wrapper

    def load():
        return registry.load("PendulumSwingup", config_overrides={"impl": "jax", "episode_length": 2})

    simulator = adapt(load, 4)
    first = simulator.reset(0)
    steps = [simulator.step(np.zeros((4, 1))) for _ in range(2)]
    assert columns(steps, lambda s: s.truncated) == [[False] * 4, [True] * 4]
    assert simulator.observation_space.shape == (3,) and simulator.place == Place("jax")
    # Each episode begins at rest and at a new angle, from which the pendulum gains speed as it falls.
    assert not first[:, 2].any() and not steps[1].observation[:, 2].any()
    assert len({*first[:, 0].tolist(), *steps[1].observation[:, 0].tolist()}) == 8
    np.testing.assert_allclose(steps[1].reached[:, 2], 2 * steps[0].reached[:, 2], rtol=0.05)
    assert steps[0].reached[:, 2].all()
    with pytest.raises(UsageError, match=r"inside BraxAutoResetWrapper.*Return it bare"):
        adapt(lambda: wrapper.wrap_for_brax_training(simulator.env), 4)


def test_a_factory_of_pure_functions_is_planned_for():
    plan = resolve({"algo": {"name": "ppo"}, "env": {"id": name_of(Walk), "kwargs": {"action_repeat": 2}}})
    assert plan.source.batched.fixed_count is None and plan.source.make_batched(5).count == 5
    assert plan.spaces[1] == gym.spaces.Box(-1, 1, (1,)) and set(plan.task.parts) == {"state", "start"}


def test_phys2d_resets_in_the_step_after_its_time_out():
    source = find_env("gymnasium.envs.phys2d.pendulum:PendulumJaxVectorEnv", {"max_episode_steps": 2})
    simulator, twin = source.make_batched(3), source.make_vector(3)
    simulator.reset(0)
    twin.reset(seed=0)
    steps = [Place("torch").take(simulator.step(torch.ones(3, 1))) for _ in range(3)]
    assert columns(steps, lambda s: s.truncated[0]) == [[False], [True], [False]]
    assert columns(steps, lambda s: s.resetting[0]) == [[False], [False], [True]]
    for step in steps:
        assert step.reached.tolist() == twin.step(jnp.ones((3, 1)))[0].tolist()
