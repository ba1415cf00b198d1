"""An agent that waits between its moves gives a learner the very data that it would give if it were alone."""

import numpy as np
import pytest

from paceline.actors import turns
from paceline.actors.evaluation import Evaluation, EvaluationLimit
from paceline.actors.rollout import RolloutActor
from paceline.actors.rollout_writer import RolloutWriter
from paceline.actors.sequences import SequenceWriter
from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.actors.transitions import TransitionWriter
from paceline.buffers.records import RowFormat
from paceline.buffers.storage import Storage
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Weights, concatenate, leaves_of, select
from paceline.core.errors import UsageError
from paceline.core.protocols import Decision, Policy
from paceline.core.recurrence import STATE, Recurrence
from paceline.core.task import PREVIOUS, VECTOR, Field, Task
from paceline.envs.codecs import CodecRules
from paceline.envs.source import find_env
from paceline.envs.vector import LoopedEnvs
from tests.support.known_games import LateBonus
from tests.support.turn_games import STYLES, Alone

TURNS, KNOWN = "tests.support.turn_games:Turns", "tests.support.known_games"
TASK = Task({VECTOR: Field((1,), "float32"), PREVIOUS: Field((4,), "float32")}, 3, True, 2)
RECURRENCE = Recurrence("gru", 1, 2, 1)


class Counter(Policy):
    """Counts its moves in its state, and takes the next action in each."""

    def __init__(self, actions=3):
        self.actions, self.states = actions, []

    def load(self, weights):
        pass

    def initial_state(self, envs):
        return {STATE: np.zeros((envs, 1), np.float32)}

    def decide(self, observation, state, first, explorer):
        before = np.where(first[:, None], np.float32(0), state[STATE])
        self.states += zip(observation[VECTOR][:, -1], before[:, 0], strict=True)
        return Decision((before[:, 0].astype(int) + 1) % self.actions, {STATE: before}, {STATE: before + 1})


def stream_of(env_id, **kwargs):
    games = CodecRules(0, {}, None).loop_over([find_env(env_id, kwargs).make()])
    return StepStream(games, [0, 0], 2, "the test", previous=TASK.fields[PREVIOUS])


def solo_stream():
    envs = LoopedEnvs([Alone("a"), Alone("b")])
    return StepStream(envs, [0, 0], 2, "the test", previous=TASK.fields[PREVIOUS])


def collect(stream, writer, length, steps, actions=3):
    actor = RolloutActor(0, "a", LocalStepper(stream, Counter(actions), None), length, writer)
    actor.load(Weights({}, 0))
    return [actor.collect()[0].data for _ in range(steps // length)]


def stored(chunks, recurrence=None):
    """Returns each row as a shard gives it back, which it only can if the frames' ids are right."""
    storage = Storage(TASK, 10_000, rows=RowFormat(recurrence))
    for chunk in (chunk for chunk in chunks if chunk.size):
        storage.append(chunk, "a")
    return storage.gather(np.arange(storage.size))


def as_rows(data):
    return [tuple(row) for row in np.column_stack([a.reshape(len(a), -1) for a in leaves_of(data)]).tolist()]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("length", [1, 3, 7, 30])
@pytest.mark.parametrize("lag", [0, turns.MAX_CLOCK_LAG], ids=["catching up", "lagging"])
def test_replay_holds_the_transitions_of_the_agents_alone(style, length, lag, monkeypatch):
    monkeypatch.setattr(turns, "MAX_CLOCK_LAG", lag + TASK.frame_stack)
    game, solo = (
        as_rows(stored(collect(stream, TransitionWriter(ReplayNeeds(3), 0.5, 2), length, 210)))
        for stream in (stream_of(TURNS, style=style), solo_stream())
    )
    assert len(set(solo)) == 10 and sorted(game) == sorted(21 * list(set(solo)))


@pytest.mark.parametrize("length", [1, 3, 7, 30])
def test_replay_holds_the_sequences_and_states_of_the_agents_alone(length):
    def sequences(stream):
        batch = stored(collect(stream, SequenceWriter(RECURRENCE, 0.5, 2), length, 210), RECURRENCE)
        return as_rows(batch)

    solo = set(sequences(solo_stream()))
    assert len(solo) == 10 and sorted(sequences(stream_of(TURNS))) == sorted(21 * list(solo))


@pytest.mark.parametrize("length", [3, 10])
def test_a_rollout_holds_each_agents_moves_without_gaps(length):
    game, solo = (collect(s, RolloutWriter(TASK), length, 30) for s in (stream_of(TURNS), solo_stream()))
    for rollout in game:
        steps = rollout.episode_step
        assert steps.min() >= -1 and ((steps[1:] <= 0) | (steps[1:] == steps[:-1] + 1)).all()
    for column, moves in enumerate((18, 12)):
        own, alone = (select(concatenate(rollouts), np.s_[:, column]) for rollouts in (game, solo))
        assert as_rows(select(own, own.episode_step >= 0)) == as_rows(select(alone, np.s_[:moves]))


def test_an_evaluation_keeps_the_memory_of_an_agent_that_waits():
    policy = Counter()
    (episode,) = Evaluation(stream_of(TURNS), policy, 1, agents=2).play()
    assert (episode.score, episode.length) == ((55 + 5500) / 2, 10)
    assert {(seen, state) for seen, state in policy.states if seen} == {
        *((n, n) for n in range(1, 6)), *((100 + n, n) for n in range(4))
    }  # fmt: skip


def moves_of(stream, steps):
    """Returns (observation, reward, discount, next observation) for each move, with γ = 0.5."""
    batch = stored(collect(stream, TransitionWriter(ReplayNeeds(1), 0.5, 2), 1, steps, actions=2))
    following = np.where(batch.discount > 0, batch.next_observation[VECTOR][:, -1], -1)
    return sorted(zip(batch.observation[VECTOR][:, -1], batch.reward, batch.discount, following, strict=True))


@pytest.mark.parametrize(
    ("game", "length", "score", "moves"),
    [
        ("Waits", 4, 4, [(0, -1, 0.5, 2), (1, -1, 0.5, 3), (2, 5, 0, -1), (3, 5, 0, -1)]),
        ("MoverOnly", 4, 2, [(0, 1, 0.5, 2), (1, 1, 0.5, 3), (2, 1, 0, -1), (3, 1, 0, -1)]),
        ("LateBonus", 3, 10, [(0, 10, 0, -1), (0, 0, 0.5, 1), (1, 0, 0.5, 2), (2, 10, 0, -1)]),
    ],
)
def test_each_move_is_paid_what_comes_until_the_next(game, length, score, moves):
    assert moves_of(stream_of(f"{KNOWN}:{game}"), 3 * length) == sorted(3 * moves)
    episodes = Evaluation(stream_of(f"{KNOWN}:{game}"), Counter(2), 3, agents=2).play()
    assert [(episode.score, episode.length) for episode in episodes] == [(score, length)] * 3


@pytest.mark.parametrize(("style", "last"), [("listed", 101), ("observed", 100)])
def test_a_time_limit_truncates_an_agent_that_waits_at_what_it_saw_last(style, last):
    moves = moves_of(stream_of(TURNS, order="abaaaa", style=style, max_episode_steps=3), 3)
    assert moves == [(0, 1 + 2, 0.5, 1), (1, 3, 0.5, 2), (100, 200 + 300, 0.5, last)]


def test_an_evaluation_that_cuts_a_game_counts_what_waiting_agents_were_paid():
    games = CodecRules(0, {}, None).loop_over([EvaluationLimit(find_env(TURNS, {}).make(), 1)])
    (episode,) = Evaluation(StepStream(games, [0, 0], 1, "the test"), Counter(), 1, agents=2).play()
    assert (episode.score, episode.stats) == ((1 + 100) / 2, {"cut_episodes": 1})


def test_a_game_that_rests_is_left_alone():
    stream = stream_of(TURNS, order="ab")
    rows = [stream.step(np.zeros(2, int), {}) for _ in range(2)]
    stream.envs.rest(0)
    rows += [stream.step(np.zeros(2, int), {}) for _ in range(3)]
    assert [row.episode_step.tolist() for row in rows[1:]] == [[0, 0]] + [[-1, -1]] * 3
    assert (len(stream.episodes), stream.faults) == (1, [])


class NoBonus(LateBonus):
    def outcome(self, shown, rewards, ended):
        return super().outcome(shown, dict.fromkeys(rewards, 0.0), ended)


def test_a_game_that_never_pays_late_has_last_moves_learned_from_at_once():
    stream = stream_of(f"{__name__}:NoBonus")
    rows = [stream.step(np.zeros(2, int), {}) for _ in range(9)]
    assert [t for t, row in enumerate(rows) if row.terminated[0]] == [2, 3, 6]


class Gives(LateBonus):
    def __init__(self, part, value):
        self.part, self.value = part, value

    def step(self, actions):
        return tuple(self.value if i == self.part else own for i, own in enumerate(super().step(actions)))


@pytest.mark.parametrize(
    ("part", "value", "words"),
    [
        (1, {"p_1": [1, 2]}, "rewards['p_1'] = [1, 2]"),
        (1, 1.0, "rewards = 1.0"),
        (1, {"p1": 1.0}, "'p1' is not among possible_agents"),
        (2, {"p_0": [False, False]}, "terminations['p_0'] = [False, False]"),
        (3, False, "truncations = False"),
    ],
)
def test_a_games_rewards_and_flags_of_the_wrong_shape_are_refused_by_name(part, value, words):
    with pytest.raises(UsageError) as refusal:
        stream_of(f"{__name__}:Gives", part=part, value=value).step(np.zeros(2, int), {})
    assert words in str(refusal.value)
