"""Relabelled transitions against sums worked out step by step. γ is 0.5."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from paceline.actors import hindsight
from paceline.actors.hindsight import HindsightWriter
from paceline.actors.stream import StepStream
from paceline.core.data import concatenate, map_arrays
from paceline.core.errors import UsageError
from paceline.envs.goals import GoalRules
from paceline.envs.spaces import Codec, Reading
from paceline.envs.vector import LoopedEnvs
from tests.support.own_problems import EndingLine, Line


def written(env, steps, n_step=1, stack=1, chunk=3, action=0, hidden=()):
    """Returns the batch that was written, and the number of steps that the writer counted."""
    codec = Codec(env.observation_space, env.action_space, reading=Reading(critic_only=hidden))
    envs = LoopedEnvs([env], codec)
    task, stream = envs.codec.task(stack), StepStream(envs, [0], stack, "test")
    writer, parts = HindsightWriter(task, GoalRules(env, task), n_step, 0.5, seed=0), []
    for _ in range(steps // chunk):
        rows = [stream.step(np.array([action]), {}) for _ in range(chunk)]
        parts.append(writer.write(map_arrays(lambda *row: np.array(row), *rows)))
    return concatenate(parts).unpack(), sum(map(writer.count_steps, parts))


def rows_of(batch):
    """Yields the place, the goal, the reward, the discount and the next place."""
    for seen, reward, discount, following in zip(
        batch.observation["vector"],
        batch.reward,
        batch.discount,
        batch.next_observation["vector"],
        strict=True,
    ):
        place, goal, own = seen[-3:]
        assert own == place + 0.5 and set(seen[1::3]) == set(following[1::3]) == {goal}
        yield place, goal, reward, discount, following[-3]


@pytest.mark.parametrize("kind", [Line, EndingLine])
@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize(
    ("stack", "action", "crashes", "goal"), [(1, 0, False, 50), (2, 1, True, 50), (1, 1, False, 3)]
)
def test_every_return_is_that_of_playing_for_the_new_goal(kind, n_step, stack, action, crashes, goal):
    length = goal if kind is EndingLine and goal < 4 else 4
    batch, counted = written(kind(4, goal, crashes), 24, n_step, stack, action=action)
    assert counted == 24 and len(batch.reward) == 5 * 24
    for place, wanted, reward, discount, following in rows_of(batch):
        assert wanted == goal or place < wanted <= length
        total, factor, ended = 0.0, 1.0, False
        for _ in range(n_step):
            if place < length and not ended:
                place += 1
                total, factor = total + factor * (-float(place != wanted) - 10 * action), factor / 2
                ended = (kind is EndingLine and place == wanted) or (crashes and place == 4)
        assert (reward, discount, following) == (total, 0 if ended else factor, place)


def test_the_achieved_goal_may_be_for_the_critics_only_and_the_desired_may_not():
    (whole, _), (split, _) = (written(Line(), 24, 3, 2, hidden=names) for names in ((), ("achieved_goal",)))
    np.testing.assert_equal((split.reward, split.discount), (whole.reward, whole.discount))
    np.testing.assert_equal(split.observation["critic_vector"], whole.observation["vector"][:, [0, 3]])
    np.testing.assert_equal(split.observation["vector"], whole.observation["vector"][:, [1, 2, 4, 5]])
    with pytest.raises(UsageError, match="must see the 'desired_goal'"):
        written(Line(), 24, hidden=("desired_goal",))


def test_each_step_gets_four_goals_drawn_evenly_from_the_rest_of_its_episode():
    counts = Counter((place, goal) for place, goal, *_ in rows_of(written(Line(), 1200)[0]))
    for place in range(4):
        assert counts[place, 50] == 300
        drawn = [counts[place, goal] for goal in range(place + 1, 5)]
        assert sum(drawn) == 1200 and (place == 3 or chisquare(drawn).pvalue > 0.001)


def test_an_endless_episode_is_written_in_parts(monkeypatch):
    monkeypatch.setattr(hindsight, "LONGEST_WAIT", 6)
    batch, counted = written(Line(length=99), 15)
    assert counted == 12 and batch.discount.min() == 0.5
