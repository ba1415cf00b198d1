"""The steps that reach a store from simulators that come, go, stall and restart, with no learner."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest

from paceline.actors.central.wire import ServerAddress
from paceline.actors.remote import tapes
from paceline.core.reports import CUT_EPISODES, Episode, Starts
from paceline.platform.runtimes.assembly import actor_factory, evaluation_factory, learner_factory
from paceline.platform.runtimes.called import gateway_settings
from paceline.platform.runtimes.evaluator import evaluator_for
from paceline.platform.serving import app, sessions, switchboard
from paceline.web.server import listen
from tests.support.callers import REMOTE, Caller, hosting
from tests.support.commands import wait_until
from tests.support.plans import plan_for

SMALL = "algo.hidden=[8]", "algo.gamma=0.5", "actors.envs=2", "actors.rollout=4", "env.kwargs.idle_seconds=10"
REPLAY = "algo=rainbow", "algo.n_step=2"
ROLLOUTS = "algo=ppo", "algo.batch_size=8", "algo.minibatches=1"


class Rig:
    """A gateway on a thread, with a clock that the test moves, and workers that the test starts."""

    def __init__(self, stack, overrides):
        self.stack, self.plan, self.now, self.notices = stack, plan_for(*REMOTE, *SMALL, *overrides), 0, []
        listener, key = stack.enter_context(listen("127.0.0.1", 0)), secrets.token_bytes(32)
        self.address = ServerAddress(*listener.getsockname(), key)
        self.board = switchboard.Switchboard(gateway_settings(self.plan), listener, key, self.notices.append)
        self.port = stack.enter_context(hosting(app.ProtocolApp(self.board, None)))
        self.weights = learner_factory(self.plan).make_trainer().weights(0)

    def actor(self, index=0):
        factory = actor_factory(self.plan, self.address)
        actor = self.stack.enter_context(closing(factory.make_called_actor(index)))
        actor.load(self.weights)
        wait_until(lambda: any(link.greeting == (index,) for link in self.board._actors()))
        return actor

    def evaluator(self, episodes):
        evaluator = self.stack.enter_context(
            closing(evaluator_for(evaluation_factory(self.plan, self.address)))
        )
        evaluator.begin(self.weights, Starts(0, episodes))
        wait_until(lambda: self.board._episodes_wanted)
        return evaluator

    def caller(self, name):
        return Caller(self.port, name)


@pytest.fixture
def rig(monkeypatch):
    with ExitStack() as stack:

        def make(*overrides):
            made = Rig(stack, overrides)
            monkeypatch.setattr(sessions, "monotonic", lambda: made.now)
            return made

        monkeypatch.setattr(tapes, "FLUSH_SECONDS", 0)
        yield make


def walk(caller, first, steps, **last):
    """Observes first, first + 1 and so on, and is paid what it observes."""
    actions = [caller.act([first])]
    for step in range(1, steps + 1):
        actions.append(caller.act([first + step], reward=first + step, **(last if step == steps else {})))
    return actions


def delivered(actor, episodes):
    """Returns the transitions as (observation, reward, discount, next observation), and the episodes."""
    rows, ended = [], []
    while len(ended) < episodes or actor._tapes.rows:
        chunk, report = actor.collect()
        ended += report.episodes
        if chunk and chunk.size:
            batch = chunk.data.unpack()
            before, after = batch.observation["vector"], batch.next_observation["vector"]
            rows += zip(map(tuple, before), batch.reward, batch.discount, map(tuple, after), strict=True)
    return sorted(rows), ended


@pytest.mark.parametrize("going", ["lapses", "restarts", "is refused"])
def test_a_session_that_goes_is_truncated_with_no_made_up_transition(rig, going):
    rig = rig(*REPLAY, "env.frame_stack=2")
    actor, caller = rig.actor(), rig.caller("a")
    walk(caller, 1, 3)
    if going == "lapses":
        rig.now += 11
        wait_until(lambda: not rig.board._sessions)
    elif going == "is refused":
        assert caller.post([np.nan], reward=5)[0] == 422
    caller.act([20], **({} if going == "restarts" else {"reward": 20}))
    assert caller.act([21], reward=21, terminated=True, info={"cost": 3, "fuel": 7}) is None
    wait_until(lambda: not actor._episodes)
    rows, episodes = delivered(actor, 1)
    assert rows == [
        ((1, 1), 2 + 3 / 2, 0.25, (2, 3)),
        ((1, 2), 3 + 4 / 2, 0.25, (3, 4)),
        ((2, 3), 4, 0.5, (3, 4)),
        ((20, 20), 21, 0, (20, 20)),
    ]
    # What goes on with a reward has begun unseen, and its return is not an episode's.
    whole = [Episode(21, 1, {"total.cost": 3, "fuel": 7})] if going == "restarts" else []
    assert episodes == [Episode(9, 3), *whole]


@pytest.mark.parametrize("settings", [REPLAY, ROLLOUTS], ids=["replay", "rollouts"])
def test_every_step_of_more_sessions_than_columns_arrives_once_beside_one_that_stalls(rig, settings):
    rig, seen = rig(*settings, *["algo.n_step=1"] * (settings is REPLAY)), {}
    actor, chosen = rig.actor(), {}
    rig.caller("stalled").act([-1])

    def play(number):
        for first in range(1000 * number, 1000 * number + 80, 10):
            actions = walk(rig.caller(str(number)), first, 1 + number, truncated=True)
            chosen.update(zip(range(first, first + 10), actions[:-1], strict=False))

    with ThreadPoolExecutor(5) as pool:
        playing = [pool.submit(play, number) for number in range(5)]
        while not all(future.done() for future in playing) or len(actor._episodes) > 1 or actor._is_ready():
            if chunk := actor.collect()[0]:
                data = chunk.data.unpack() if settings is REPLAY else chunk.data
                real = data.weight > 0 if settings is REPLAY else data.episode_step >= 0
                before, after = (side["vector"][..., 0] for side in (data.observation, data.next_observation))
                assert (after == before + 1)[real].all() and (data.reward == after)[real].all()
                assert seen.keys().isdisjoint(before[real].tolist())
                seen |= zip(before[real].tolist(), data.action[real].tolist(), strict=True)
                if settings is ROLLOUTS:  # An advantage runs down a column until a flag or padding stops it.
                    joined = real[1:] & real[:-1] & ~data.truncated[:-1]
                    assert before.shape == (4, 2) and (before[1:] == after[:-1])[joined].all()
    assert [future.result() for future in playing] and len(chosen) == 120 and seen.items() <= chosen.items()
    assert len(seen) + actor._tapes.rows == 120 and actor._tapes.rows < 8


def test_a_caller_that_is_held_back_or_between_actors_is_not_taken_for_dead(rig):
    rig = rig(*REPLAY, "algo.n_step=1")
    first, caller = rig.actor(), rig.caller("a")
    playing = threading.Thread(target=walk, args=(caller, 0, 14), kwargs={"terminated": True})
    playing.start()
    wait_until(lambda: first._tapes.rows == 10 and rig.board._sessions.get("a").waiting)  # Nobody collects.
    first.close()
    other = rig.caller("b")
    wait_until(lambda: other.request("/health")[0] == 503)
    rig.now += 60
    assert rig.board._sessions.take_lapsed() == []
    rows, episodes = delivered(rig.actor(), 1)
    playing.join()
    assert [row[0] for row in rows] == [(11,), (12,), (13,)] and episodes == [Episode(105, 14)]


def test_a_caller_that_hangs_up_before_its_answer_is_not_taken_to_have_acted(rig, monkeypatch):
    monkeypatch.setattr(app, "SLOW_ANSWER_SECONDS", 0)
    rig = rig(*REPLAY)
    impatient = rig.caller("a")
    impatient.link.request("POST", "/act", '{"session": "a", "observation": [0]}')
    wait_until(lambda: rig.board._sessions.get("a"))
    impatient.link.close()
    actor = rig.actor()
    wait_until(lambda: not rig.board._sessions)
    walk(rig.caller("a"), 5, 1, terminated=True)
    assert delivered(actor, 1)[0] == [((5,), 6, 0, (5,))]


def test_episodes_spread_over_the_actors_up_to_the_limit(rig):
    rig = rig(*REPLAY, "env.kwargs.sessions=4")
    rig.actor(0), rig.actor(1)
    assert [rig.caller(name).post([0])[0] for name in "abcde"] == [200] * 4 + [429]
    assert rig.caller("").request("/health")[1] == {"sessions": [2, 2]}


def test_an_evaluation_takes_the_next_whole_episodes_and_waits_for_the_long_one(rig):
    rig = rig(*REPLAY, "eval.max_steps=5")
    actor, early, long, gone, quick = rig.actor(), *map(rig.caller, "abcd")
    walk(early, 0, 1)
    evaluator = rig.evaluator(2)
    early.act([2], reward=2, terminated=True)
    walk(long, 10, 2), walk(gone, 20, 1), walk(quick, 30, 1, terminated=True)
    gone.post("nonsense")
    gone.act([22], reward=22), gone.act([23], reward=23, terminated=True)
    walk(quick, 40, 1, terminated=True)
    assert evaluator.play(0) is None
    for step in (13, 14, 15, 16):
        long.act([step], reward=step, terminated=step == 16)
    assert evaluator.play(60).episodes == [Episode(41, 1), Episode(65, 5, {CUT_EPISODES: 1})]
    wait_until(lambda: actor._tapes.rows == 5)
    rows, episodes = delivered(actor, 2)
    assert [row[0][0] for row in rows] == [0, 1, 15, 22, 30] and episodes == [Episode(3, 2), Episode(31, 1)]


def test_a_simulator_whose_episode_never_ends_is_evaluated_in_stretches_after_training(rig):
    rig = rig(*REPLAY, "eval.max_steps=20")
    rig.actor()
    rig.board.loop.result().call_soon_threadsafe(rig.board.end_training)
    rig.caller("a").act([0])
    evaluator, caller = rig.evaluator(2), rig.caller("a")
    for _ in range(60):
        caller.act([0], reward=1)
    assert evaluator.play(60).episodes == [Episode(20, 20, {CUT_EPISODES: 1})] * 2
