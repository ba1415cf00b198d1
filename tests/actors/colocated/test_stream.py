"""A simulator's steps as rollouts of tensors, against values worked out by hand."""

import math
from contextlib import nullcontext

import pytest
import torch
from gymnasium import spaces

from paceline.actors.colocated.collectors import Pacing, ReplayCollector
from paceline.actors.colocated.replay import DeviceReplay
from paceline.actors.colocated.stream import StreamSettings, TensorStream
from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import RunError
from paceline.core.reports import Episode
from paceline.envs.batched.places import Place
from paceline.envs.batched.simulator import BatchedStep, Simulator
from paceline.envs.spaces import Codec

NAN = math.nan


class Script(Simulator):
    """One copy that first shows 0. Each step gives what is seen next, the reward, and any other entries."""

    count, place = 1, Place("torch")
    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Box(10, 14, (1,))

    def __init__(self, steps, staggered):
        self.steps, self.staggered, self.actions = iter(steps), staggered, []

    def reset(self, seed, stagger=False):
        return torch.zeros(1, 1)

    def step(self, actions):
        self.actions.append(actions.item())
        seen, reward, *rest = next(self.steps)
        rest = dict(*rest)
        flags = [torch.tensor([rest.get(n, False)]) for n in ("terminated", "truncated", "lost", "resetting")]
        info = {name: torch.tensor([number]) for name, number in rest.get("info", {}).items()}
        observations = (torch.tensor([[float(value)]]) for value in (seen, rest.get("reached", seen)))
        return BatchedStep(*observations, torch.tensor([reward]), *flags, info, None)

    def close(self):
        pass


class Steady:
    def __init__(self):
        self.seen, self.firsts = [], []

    def acting(self, env_steps):
        return nullcontext(7)

    def decide(self, observation, first):
        self.seen.append(observation["vector"][0].tolist())
        self.firsts.append(first.item())
        return torch.full((1, 1), 0.5), {}


def stream_of(*steps, length=None, stack=1, staggered=False, **settings):
    codec = Codec(Script.observation_space, Script.action_space)
    settings = StreamSettings(codec.task(stack), codec, length or len(steps), **settings)
    stream = TensorStream(0, Script(steps, staggered), Steady(), settings, "cpu")
    stream.reset(0)
    return stream


def replay_of(stream, costs=0):
    """Returns the two-step transitions of one rollout, with γ = 0.5, and its report."""
    ring = DeviceReplay(Codec(Script.observation_space, Script.action_space).task(1), 9, 0, 0, "cpu", costs)
    report = ReplayCollector(stream, ring, ReplayNeeds(2), 0.5, Pacing(1, 1, 1, 1)).collect(0)
    return ring.read(0, ring.size)[1].unpack(), report


def column(tensor):
    return (tensor["vector"] if isinstance(tensor, dict) else tensor)[:, 0].tolist()


def test_a_rollout_holds_last_observations_and_stacks_that_begin_anew():
    stream = stream_of(
        (1, 1), (10, 2, {"truncated": True, "reached": 2}), (11, 30), stack=2, clip_rewards=True
    )
    rollout, _, report = stream.collect(0)
    assert column(rollout.observation) == [[0, 0], [0, 1], [10, 10]]
    assert column(rollout.next_observation) == [[0, 1], [1, 2], [10, 11]]
    assert (column(rollout.reward), column(rollout.episode_step)) == ([1, 1, 1], [0, 1, 0])
    assert (column(rollout.action), stream.simulator.actions) == ([[0.5]] * 3, [13] * 3)
    assert stream.policy.firsts == [True, False, True]
    assert (report.version, report.steps, report.episodes) == (7, 3, [Episode(3, 2)])


def test_episodes_span_rollouts_with_their_totals_and_leave_out_a_staggered_start():
    stream = stream_of(
        (0, 100, {"terminated": True, "info": {"cost": 100.0}}),
        (0, 1, {"info": {"cost": 0.5, "success": 0.0}}),
        (0, 2),
        (0, 4, {"terminated": True, "info": {"cost": 0.25, "success": 1.0, "odd": NAN}}),
        length=2,
        staggered=True,
        totals=("cost", "absent"),
    )
    assert stream.collect(0)[2].episodes == []
    assert stream.collect(0)[2].episodes == [Episode(7, 3, {"total.cost": 0.75, "success": 1})]


def test_limited_costs_follow_each_reward_into_replay_and_are_not_clipped():
    steps = (1, 4, {"info": {"cost": 8.0}}), (2, 4), (3, 4, {"info": {"cost": 2.0}})
    stored, _ = replay_of(stream_of(*steps, costs=("cost",), clip_rewards=True), costs=1)
    assert stored.reward.tolist() == [[1.5, 8], [1.5, 1]]


def test_a_step_that_only_resets_is_no_transition():
    stream = stream_of((1, 1, {"terminated": True}), (5, 9, {"resetting": True}), (6, 2, {"truncated": True}))
    rollout, _, report = stream.collect(0)
    assert column(rollout.episode_step) == [0, -1, 0]
    assert (report.steps, report.reward_range, report.episodes) == (2, (1, 2), [Episode(1, 1), Episode(2, 1)])


@pytest.mark.parametrize(("saturating", "last"), [(False, -1), (True, 5)])
def test_steps_with_a_nan_are_dropped_and_no_network_sees_one(saturating, last):
    ending = {"terminated": True, "reached": NAN}
    steps = (3, 1, ending), (NAN, 1), (1, 1), (2, NAN), (2, 1), (2, 1), (math.inf, 1)
    stream = stream_of(*steps, saturating=saturating)
    rollout, _, report = stream.collect(0)
    assert column(rollout.episode_step) == [0, -1, -1, -1, 3, 4, last]
    assert stream.policy.seen == column(rollout.observation) == [[0], [3], [0], [1], [2], [2], [2]]
    assert not (rollout.reward.isnan().any() or rollout.next_observation["vector"].isnan().any())
    assert len(report.faults) == 7 - report.steps == (3 if saturating else 4)


def test_a_simulator_that_gives_only_nans_ends_the_run():
    stream = stream_of(*[(0, NAN)] * 50, length=25)
    stream.collect(0)
    with pytest.raises(RunError, match="50 steps in a row"):
        stream.collect(0)


LOSING = (1, 1), (2, 10), (50, 100, {"truncated": True, "lost": True, "reached": 2}), (51, 1000), (52, 0)


def test_a_lost_last_observation_gives_way_to_the_one_that_was_acted_on():
    rollout, lost, _ = stream_of(*LOSING, stack=2).collect(0)
    assert column(lost).index(True) == 2
    assert column(rollout.observation)[2] == column(rollout.next_observation)[2] == [1, 2]


def test_replay_drops_a_step_whose_last_observation_is_lost_and_stops_returns_before_it():
    stored, report = replay_of(stream_of(*LOSING))
    assert (report.steps, report.inserted, report.stored) == (5, 3, (0, 3))
    assert (column(stored.observation), column(stored.next_observation)) == ([0, 1, 50], [2, 2, 52])
    assert (stored.reward.tolist(), stored.discount.tolist()) == ([6, 10, 1000], [0.25, 0.5, 0.25])
