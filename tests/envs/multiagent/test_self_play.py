"""Who plays whom in self-play, and which steps are learned from."""

from collections import Counter

import numpy as np
import pytest

from paceline.actors.evaluation import Evaluation
from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.core.data import Weights, map_arrays
from paceline.core.nesting import nested
from paceline.core.pool import POOL_SIZE, PoolPolicy, with_pool_of
from paceline.core.protocols import Decision, Policy
from paceline.envs.codecs import CodecRules
from paceline.envs.multiagent import self_play
from paceline.envs.source import find_env
from paceline.platform.planning.resolve import resolve
from tests.support.aec_games import AEC_GAMES


class Taker(Policy):
    """Plays Nim perfectly if its weights say so, and otherwise takes one stone. It notes who it is."""

    def load(self, weights):
        self.number, self.is_perfect = weights.arrays["who"]

    def decide(self, observation, state, first, explorer):
        action = self.is_perfect * (observation["vector"].argmax(1) % 3 == 2)
        return Decision(action, {"who": np.full(len(first), self.number)}, state)


def weights_with(perfect):
    """The newest policy has the number -1."""
    pool = {f"pool{i}/who": np.array([i, i in perfect]) for i in range(POOL_SIZE)}
    return Weights({"who": np.array([-1, -1 in perfect])} | pool, 0)


def nim(games, perfect, scoring=False, stones=4):
    source, policy = find_env(f"{AEC_GAMES}:Nim", {"stones": stones}), PoolPolicy(Taker)
    policy.load(weights_with(perfect))
    envs = CodecRules(0, {}, None, self_play=True).loop_over(
        [source.make() for _ in range(games)], scoring=scoring
    )
    return StepStream(envs, list(range(2 * games)), 1, "the test"), policy


def played(stream, policy, steps):
    stepper = LocalStepper(stream, policy, None)
    return map_arrays(lambda *rows: np.array(rows), *(stepper.step() for _ in range(steps)))


def test_the_policy_learns_in_both_seats_but_not_from_the_pool_nor_from_random_moves():
    stream, policy = nim(8, perfect=[], stones=6)
    rollout = played(stream, policy, 250)
    who, learned, ended = rollout.extras["who"], rollout.episode_step >= 0, rollout.terminated
    assert set(who[learned]) == {-1}
    for seat in (np.s_[:, 0::2], np.s_[:, 1::2]):
        assert learned[seat].any()
        assert np.mean(who[seat][ended[seat]] >= 0) == pytest.approx(self_play.POOL_SHARE / 2, abs=0.07)
    # Every player takes one stone, so only a random move can make a move and its reply take three.
    taken = rollout.observation["vector"].argmax(2) - rollout.next_observation["vector"].argmax(2)
    assert set(taken[learned & ~ended]) == {2} and min(e.length for _, e in stream.episodes) < 6
    assert {e.score for _, e in stream.episodes if not e.stats} == {0}
    outcomes = {(e.score, *e.stats.values()) for _, e in stream.episodes if e.stats}
    assert outcomes == {(1, 1, 0), (-1, 0, 1)}


def test_an_opponent_that_wins_is_met_most_often(monkeypatch):
    monkeypatch.setattr(self_play, "POOL_SHARE", 1)
    monkeypatch.setattr(self_play, "RECENCY", 0.2)
    rollout = played(*nim(2, perfect=[5], stones=11), 2000)
    met = Counter(who for who in rollout.extras["who"][rollout.terminated].tolist() if who >= 0)
    assert met.most_common(1)[0][0] == 5 and met[5] > 1.5 * met.total() / POOL_SIZE


def test_an_evaluation_meets_every_opponent_equally_in_each_seat_and_their_first_move_is_random_by_half():
    stream, policy = nim(4, perfect=range(-1, POOL_SIZE), scoring=True, stones=2)
    seated, begin = Counter(), stream.envs._begin

    def counting(index, *others):
        seated[stream.envs._pairings[index].opponent % POOL_SIZE, stream.envs._pairings[index].seat] += 1
        return begin(index, *others)

    stream.envs._begin = counting
    scores = np.reshape([e.score for e in Evaluation(stream, policy, 800, agents=2).play()], (2, 2, -1))
    assert set(seated.values()) == {800 // POOL_SIZE // 2}
    # Whoever begins takes both stones, unless a random move takes one.
    assert scores[:, 0].min() == 1 and np.mean(scores[:, 1] > 0) == pytest.approx(0.25, abs=0.07)


def test_weights_take_over_the_pool_of_others():
    old = Weights({"w": 1, "pool0/w": 0, "pool1/w": 1}, 5, 50)
    assert with_pool_of(Weights({"w": 3, "pool0/w": 2}, 9), old) == Weights({"w": 1, "pool0/w": 2}, 5, 50)


@pytest.mark.parametrize(
    ("game", "settings", "expected"),
    [
        (f"{AEC_GAMES}:Nim", {}, True),
        (f"{AEC_GAMES}:Nim", {"env.kwargs.prizes": [1, 0]}, True),
        (f"{AEC_GAMES}:Nim", {"env.kwargs.stones": 1}, True),
        ("tests.support.games:Duel", {}, True),
        (f"{AEC_GAMES}:Nim", {"env.kwargs.prizes": [1, 1]}, False),
        (f"{AEC_GAMES}:Nim", {"env.kwargs.prizes": [0, 0]}, False),
        (f"{AEC_GAMES}:Nim", {"algo.opponents": "b"}, False),
        (f"{AEC_GAMES}:Nim", {"algo.self_play": False}, False),
        (f"{AEC_GAMES}:Script", {}, False),
        ("tests.support.games:Secret", {}, False),
    ],
)
def test_only_two_rivals_get_a_pool_by_default(game, settings, expected):
    plan = resolve(nested({"env.id": game, "algo.name": "ppo"} | settings))
    assert plan.config.algo.self_play is expected and (plan.config.eval.episodes > 10) is expected
