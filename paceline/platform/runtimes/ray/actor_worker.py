"""The rollout actor as a Ray actor."""

import time
from contextlib import suppress
from functools import partial

from ray.exceptions import RayError

from paceline.actors.central.client import PolicyClient
from paceline.actors.remote.actor import CalledActor
from paceline.actors.rollout import RolloutActor
from paceline.core.data import Weights
from paceline.platform.runtimes.actor_factory import ActorFactory
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.runtimes.ray.outbox import Outbox
from paceline.platform.runtimes.ray.pulse_sender import PulseSender
from paceline.platform.runtimes.ray.worker import MAX_WAIT_SECONDS, RayWorker, fetch, setting_up
from paceline.platform.runtimes.resources import limit_threads
from paceline.platform.runtimes.scheduling.contracts import Grant, GrantResult, Publication, Shared


class ActorWorker(RayWorker):
    """Collects the chunks that the scheduler grants, and sends each one straight to a store."""

    _actor: RolloutActor | CalledActor

    @setting_up()
    def setup(self, factory: Shared[ActorFactory], index: int, generation: int, env_steps: int) -> None:
        restore_home()
        actor_factory = fetch(factory)
        self._curriculum = actor_factory.curriculum
        self._curriculum.env_steps = env_steps
        self._client = None if actor_factory.algo else PolicyClient()
        self._pulse = PulseSender()
        with self._pulse.sending():
            if self._client:
                self._actor = actor_factory.make_light_actor(index, self._client, generation)
            else:
                limit_threads(1)
                self._actor = (
                    actor_factory.make_called_actor(index, generation)
                    if actor_factory.gateway
                    else actor_factory.make_actor(index, actor_factory.make_envs(), generation)
                )
        self._outbox = Outbox(partial(actor_factory.store_number, index))

    def collect(self, grant: Grant) -> GrantResult:
        actor, outbox = self._actor, self._outbox
        deadline, busy_seconds = time.monotonic() + grant.seconds, 0.0
        self._curriculum.env_steps = grant.env_steps
        if self._client:
            self._client.use(grant.server)
        if grant.stores:
            outbox.connect(fetch(grant.stores))
        has_room = outbox.wait_for_room(grant.seconds)
        for _ in range(grant.chunks if has_room else 0):
            self._update_weights(grant.publication)
            if actor.version is None:
                break
            with self._pulse.sending():
                chunk, report = actor.collect(max(1e-9, deadline - time.monotonic()), grant.pace)
            if chunk is None:
                busy_seconds = report.busy_seconds
                break
            outbox.send(chunk, report)
            if time.monotonic() >= deadline or not outbox.wait_for_room(MAX_WAIT_SECONDS):
                break
        return GrantResult(
            outbox.take_delivered(), actor.version, busy_seconds, actor.mid_rollout, outbox.blocked
        )

    def _update_weights(self, publication: Publication | None) -> None:
        if not (publication and self._actor.wants(publication.version)):
            return
        if self._client:
            self._actor.load(Weights({}, publication.version))
        else:
            # The weights may have been lost with their learner, whose replacement will publish new ones.
            with suppress(RayError):
                self._actor.load(fetch(publication.weights, timeout=10 * MAX_WAIT_SECONDS))
