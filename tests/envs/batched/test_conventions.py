"""Every convention gives the same steps, whose values are known. See stand_ins.py for the script."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from paceline.actors.stream import StepStream
from paceline.actors.transitions import TransitionWriter
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import leaves_of, map_arrays
from paceline.core.errors import UsageError
from paceline.envs.actions import bounded
from paceline.envs.batched.kinds import adapt
from paceline.envs.batched.places import HOST, Place, library_of
from paceline.envs.rounds import Rounds
from paceline.envs.vector import NativeEnvs
from tests.envs.batched import stand_ins as made
from tests.support.simulators import TorchPendulums

LIBRARIES = ["numpy", "torch", "jax"]
KEEPING = {
    **{
        f"{library} {mode} {finals}": (made.Vector, mode, library, finals)
        for library in LIBRARIES
        for mode, finals in [("SameStep", "batch"), ("SameStep", "rows"), ("Disabled", "")]
    },
    "Isaac Lab 3": (made.IsaacLab, True),
    "mjlab by hand": (made.Mjlab, False),
    "bare ManiSkill": (made.BareManiSkill,),
    "ManiSkill's vector": (made.ManiSkillVector,),
    "rsl_rl 6.1": (made.RslRl, True),
}
LOSING = {"Isaac Lab 2": (made.IsaacLab,), "mjlab": (made.Mjlab,), "rsl_rl": (made.RslRl,)}
NO, NONE = [False] * 3, np.zeros(3, bool)


def simulator_of(kind, *arguments):
    simulator = adapt(lambda: kind(3, *arguments), 3)
    simulator.action_space = bounded(simulator.action_space, 9)
    return simulator


def column(steps, name):
    """Reads the steps only after the last one, by when any buffer that they share has been overwritten."""
    return [np.ravel(leaves_of(HOST.take(getattr(step, name)))[0]).tolist() for step in steps]


def play(simulator, count=4):
    first, actions = simulator.reset(0), torch.zeros(3, 1)
    steps = [simulator.step(actions.add_(1)) for _ in range(count)]
    assert np.ravel(leaves_of(HOST.take(first))[0]).tolist() == [0, 0, 0]
    return steps


@pytest.mark.parametrize("name", KEEPING | LOSING)
def test_final_observations_and_time_outs_are_told_apart(name):
    steps = play(simulator := simulator_of(*(KEEPING | LOSING)[name]))
    assert column(steps, "observation") == [[1, 1, 1], [100, 2, 100], [101, 100, 101], [200, 101, 200]]
    assert column(steps, "reward") == [[1] * 3, [2] * 3, [3] * 3, [4] * 3]
    assert column(steps, "terminated") == [NO, [True, False, True], NO, [True, False, True]]
    assert column(steps, "truncated") == [NO, NO, [False, True, False], NO]
    lost = [NO if step.lost is None else step.lost.tolist() for step in steps]
    if name in KEEPING:
        assert column(steps, "reached") == [[1, 1, 1], [2, 2, 2], [101, 3, 101], [102, 101, 102]]
        assert lost == [NO] * 4
    else:  # The observation that was acted on stands in, and never the next episode's.
        assert column(steps, "reached") == [[1, 1, 1], [1, 2, 1], [101, 2, 101], [101, 101, 101]]
        assert lost == column(steps, "truncated")
    library = name.split()[0] if name.split()[0] in LIBRARIES else "torch"
    assert simulator.place == Place(library)
    assert set(map(library_of, leaves_of(steps[2][:5]))) == {library}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_vector_that_resets_in_the_next_step_marks_that_step(library):
    steps = play(simulator_of(made.Vector, "NextStep", library))
    assert column(steps, "reached") == [[1, 1, 1], [2, 2, 2], [100, 3, 100], [101, 100, 101]]
    assert column(steps, "resetting") == [NO, NO, [True, False, True], [False, True, False]]


def test_a_time_out_ends_a_task_with_a_finite_horizon():
    steps = play(simulator_of(made.IsaacLab, False, True))
    assert column(steps, "terminated")[2] == [False, True, False] and column(steps, "truncated") == [NO] * 4


@pytest.mark.parametrize("name", KEEPING | LOSING)
def test_each_step_gives_its_own_numbers_and_each_episode_their_totals(name):
    simulator = simulator_of(*(KEEPING | LOSING)[name])
    simulator.reset(0)
    costs = [simulator.numbers(simulator.step(np.ones((3, 1), "f")), ["cost"]) for _ in range(3)]
    assert [list(each) for each in costs] == [["cost"]] * 3
    assert [each["cost"].tolist() for each in costs] == [[1, 1, 1], [2, 2, 2], [1, 3, 1]]
    stream = StepStream(NativeEnvs(simulator, totals=["cost"]), [0] * 3, 1, "the test")
    for _ in range(3):
        stream.step(np.ones((3, 1), "f"), {})
    seen = [(i, e.score, e.length, e.stats["total.cost"]) for i, e in stream.episodes]
    assert seen == [(0, 18, 2, 3), (2, 18, 2, 3), (1, 27, 3, 6)]


@pytest.mark.parametrize("kind", [(made.IsaacLab,), (made.Mjlab,), (made.Mjlab, False)])
def test_the_means_in_a_log_go_to_the_episodes_that_ended(kind):
    stream = StepStream(NativeEnvs(simulator := simulator_of(*kind)), [0] * 3, 1, "the test")
    for _ in range(3):
        stream.step(np.zeros((3, 1), "f"), {})
    assert [episode.stats["log.Episode/steps"] for _, episode in stream.episodes] == [2, 2, 3]
    assert simulator.numbers(simulator.step(torch.ones(3, 1)))["log.Episode/steps"].tolist() == [2] * 3


@pytest.mark.parametrize(
    ("final_obs", "targets"),
    [
        (True, [(0, 13.5, 0.25, 2), (1, 13.5, 0.25, 3), (2, 9, 0.5, 3)]),
        (False, [(0, 13.5, 0.25, 2), (1, 9, 0.5, 2)]),
    ],
)
def test_replay_drops_a_time_out_whose_last_observation_is_lost(final_obs, targets):
    envs = NativeEnvs(simulator_of(made.RslRl, final_obs), for_replay=True)
    stream, writer = StepStream(envs, [0] * 3, 1, "the test"), TransitionWriter(ReplayNeeds(n_step=2), 0.5, 1)
    rows = [stream.step(np.ones((3, 1), "f"), {}) for _ in range(3)]
    batch = writer.write(map_arrays(lambda *steps: np.array(steps)[:, 1:2], *rows)).unpack()
    seen, following = (side["vector"][:, 0] for side in (batch.observation, batch.next_observation))
    assert list(zip(seen, batch.reward, batch.discount, following, strict=True)) == targets
    assert stream.episodes[-1][1].score == 27


def test_staggered_first_episodes_end_apart_and_are_not_reported():
    envs = NativeEnvs(TorchPendulums(64, max_episode_length=8), stagger=True)
    stream = StepStream(envs, [0] * 64, 1, "the test")
    ends = np.array([stream.step(np.zeros((64, 1), "f"), {}).truncated for _ in range(16)])
    assert ends.any(axis=1).all() and (ends[:8] == ends[8:]).all() and (ends.sum(axis=0) == 2).all()
    assert [episode.length for _, episode in stream.episodes] == [8] * 64


@pytest.mark.parametrize("kind", [(made.Vector, "NextStep"), (made.IsaacLab,), (made.RslRl,)])
@pytest.mark.parametrize(("max_steps", "long"), [(3, (27, 3, 6, None)), (2, (18, 2, 3, 1))])
def test_a_round_counts_one_episode_of_each_copy(kind, max_steps, long):
    rounds = Rounds(NativeEnvs(simulator_of(*kind), totals=["cost"]), max_steps)
    stream = StepStream(rounds, [0] * 3, 1, "the test")
    for _ in range(2 * max_steps + 1):
        stream.step(np.ones((3, 1), "f"), {})
    played = sorted(
        (i, e.score, e.length, e.stats["total.cost"], e.stats.get("cut_episodes")) for i, e in stream.episodes
    )
    assert played == [(0, 18, 2, 3, None)] * 2 + [(1, *long)] * 2 + [(2, 18, 2, 3, None)] * 2


def test_the_torch_pendulum_is_gymnasiums():
    ours, theirs = TorchPendulums(1), gym.make("Pendulum-v1").unwrapped
    ours.reset(seed=0)
    theirs.state = np.array([ours.angle.item(), ours.speed.item()])
    for torque in np.linspace(-3, 3, 10, dtype="f"):
        (seen, reward, *_), (expected, paid, *_) = ours.step(torch.tensor([[torque]])), theirs.step([torque])
        np.testing.assert_allclose([*seen[0], reward[0]], [*expected, paid], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"single_observation_space": gym.spaces.Box(0, 1, (2,))}, "do not fit 3 copies"),
        ({"single_observation_space": None}, "needs num_envs, single_observation_space"),
        ({"reset": lambda seed: torch.zeros(3, 1)}, r"should return \(observations, info\)"),
        ({"reward": torch.zeros(3, 3)}, r"shape \(3, 3\) as reward"),
    ],
)
def test_a_simulator_that_breaks_its_convention_is_refused(change, message):
    vars(env := made.Vector(3)).update(change)
    with pytest.raises(UsageError, match=message):
        play(adapt(lambda: env, 3))
