"""Actors and a real policy server, on threads of one process."""

import socket
import threading
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import numpy as np
import pytest

from paceline.actors.central.client import PolicyClient
from paceline.actors.central.server import PolicyServer
from paceline.actors.central.wire import StepRequest
from paceline.core.data import Weights, concatenate
from paceline.core.protocols import Decision, Policy
from paceline.core.task import MASK, VECTOR
from paceline.learners.common.tensors import to_tensors
from paceline.platform.runtimes.assembly import actor_factory, learner_factory, server_factory
from tests.platform.runtimes.ray.driving import plan_for
from tests.support.commands import wait_until


class Counting(Policy):
    """Counts each episode's steps in its state, and shows that, the rank and the version in its extras."""

    version = 0

    def load(self, weights):
        self.version = weights.version

    def initial_state(self, envs):
        return {"count": np.zeros(envs, int)}

    def decide(self, observation, state, first, explorer):
        count = np.where(first, 0, state["count"] + 1)
        extras = {"count": count, "rank": explorer.ranks, "version": np.full(len(first), self.version)}
        return Decision(count % 2, extras, {"count": count})


def serving(server):
    def serve():
        while True:
            server.answer_batch()

    threading.Thread(target=serve, daemon=True).start()
    return server


def counting_server(max_wait=0.0):
    return PolicyServer(Counting(), np.random.default_rng(0), "127.0.0.1", max_wait)


def light_actor(plan, server, index=0, version=0):
    client = PolicyClient()
    client.use(server and server.address)
    actor = actor_factory(plan).make_light_actor(index, client)
    actor.load(Weights({}, version))
    return actor, client


def central(*overrides):
    return plan_for("actors.inference=central", *overrides)


def request(envs=1):
    return StepRequest({VECTOR: np.zeros((envs, 1))}, None, np.ones(envs, bool), np.zeros(envs))


@pytest.mark.parametrize("envs", [1, 5])
def test_rollouts_equal_those_of_an_actor_with_its_own_policy(envs, monkeypatch):
    sizes = "algo=a3c", f"actors.envs={envs}", "actors.count=3", "env.frame_stack=2"
    local_plan = plan_for(*sizes)
    monkeypatch.setattr(local_plan.config.algo, "make_policy", lambda task: Counting())
    factory = actor_factory(local_plan)
    local = factory.make_actor(2, factory.make_envs())
    local.load(Weights({}, 0))
    light, _ = light_actor(central(*sizes), serving(counting_server()), index=2)
    episodes = 0
    for _ in range(10):
        (expected, its_report), (chunk, report) = local.collect(), light.collect()
        np.testing.assert_equal(chunk, expected)
        assert sorted(e.length for e in report.episodes) == sorted(e.length for e in its_report.episodes)
        episodes += len(report.episodes)
    assert episodes


def test_a_server_that_is_lost_in_mid_row_costs_no_step_and_no_state():
    first, plan = counting_server(), central("algo=a3c", "actors.envs=4")
    actor, client = light_actor(plan, first)
    expected = light_actor(plan, serving(counting_server()))[0].collect()[0]
    assert actor.collect(0.05)[0] is None
    assert actor.mid_rollout and not actor.wants(1)
    for _ in range(3):  # One request at a time is answered, so the first half gets a step ahead.
        wait_until(lambda: first._requests.qsize() == 2)
        first._next_batch = lambda: [first._requests.get()]
        first.answer_batch()
        actor.collect(0.1)
    assert len(actor.stepper._row) == 1
    client.use(None)
    assert actor.collect(0.05)[0] is None
    client.use(serving(counting_server()).address)
    np.testing.assert_equal(actor.collect()[0], expected)


def test_one_half_steps_while_the_other_halfs_request_is_with_the_server():
    server = counting_server()
    actor, _ = light_actor(central("algo=a3c"), server)
    halves = actor.stepper.streams
    actor.collect(0.05)
    wait_until(lambda: server._requests.qsize() == 2)
    held_back = [server._requests.get(), server._requests.get()]
    server._requests.put(held_back[0])
    server.answer_batch()
    actor.collect(0.2)
    assert [stream.first.tolist() for stream in halves] == [[False], [True]]
    wait_until(lambda: server._requests.qsize() == 1)  # The first half has already asked for its next action.


def test_no_action_is_chosen_ahead_of_a_new_rollout():
    server = serving(counting_server())
    actor, _ = light_actor(central("algo=ppo"), server)
    for version in range(3):
        server.load(Weights({}, version))
        assert actor.wants(version + 1)
        actor.load(Weights({}, version))
        chunk, _ = actor.collect()
        assert {chunk.version, *chunk.data.extras["version"].ravel()} == {version}


def test_requests_are_batched_until_all_actors_have_asked_or_the_wait_is_over():
    server, clients = counting_server(max_wait=0.3), [PolicyClient() for _ in range(3)]
    for client in clients:
        client.use(server.address)
        client.receive(-1, 0)  # This connects.
    wait_until(lambda: len(server._actors) == 3)
    serving(server)
    for asking, server._max_wait in ((3, 200), (2, 0.3)):
        started = time.monotonic()
        tickets = [client.submit(request(i + 1)) for i, client in enumerate(clients[:asking])]
        sizes = [
            len(client.receive(ticket, 60).action) for client, ticket in zip(clients, tickets, strict=False)
        ]
        report = server.take_report()
        assert (sizes, report.batches, report.actions) == ([1, 2, 3][:asking], 1, sum(sizes))
    assert time.monotonic() - started >= 0.3


def test_a_caller_without_the_key_is_turned_away_and_a_silent_one_holds_nobody_up():
    server, client = serving(counting_server()), PolicyClient()
    with socket.create_connection(server.address[:2]):
        with pytest.raises(AuthenticationError):
            Client(server.address[:2], authkey=b"wrong")
        client.use(server.address)
        assert client.receive(client.submit(request()), 60).action.tolist() == [0]


def real_server(plan, version=1):
    trainer = learner_factory(plan).make_trainer()
    seen = np.random.default_rng(0).normal(0, 50, (9, *plan.task.fields[VECTOR].shape)).astype(np.float32)
    trainer.learner.model.inputs.observe(to_tensors({VECTOR: seen}))
    server, _ = server_factory(plan).make_server(0, 0, "127.0.0.1", "cpu")
    server.load(trainer.weights(0)._replace(version=version))
    return serving(server), trainer


def test_masks_hold_and_log_probabilities_are_the_learners():
    plan = central(
        "algo=ppo", "env.id=tests.support.own_code:Everything", "actors.envs=4", "algo.batch_size=32"
    )
    server, trainer = real_server(plan)
    actor, _ = light_actor(plan, server)
    steps = concatenate([actor.collect()[0].data for _ in range(5)])
    allowed = steps.observation[MASK]
    assert not allowed.all() and np.take_along_axis(allowed, steps.action[..., None], -1).all()
    observation = to_tensors(
        {name: array.reshape(160, *array.shape[2:]) for name, array in steps.observation.items()}
    )
    current = trainer.learner.model.assess(observation, to_tensors(steps).action.flatten())
    np.testing.assert_allclose(current.log_prob.detach(), steps.extras["log_prob"].ravel(), atol=1e-6)


def test_first_priorities_come_from_the_server_or_else_are_left_open():
    plan = central("algo.actor_priorities=true")
    server, trainer = real_server(plan)
    actor, client = light_actor(plan, server)
    transitions = actor.collect()[0].data
    policy = plan.config.algo.make_policy(plan.task)
    policy.load(trainer.weights(0)._replace(version=1))
    np.testing.assert_allclose(transitions.rows.priority, policy.prioritize(transitions.unpack()))
    assert np.isfinite(transitions.rows.priority).all()
    client.use(None)
    assert np.isnan(client.prioritize(transitions.unpack())).all()
