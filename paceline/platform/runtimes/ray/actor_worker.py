"""The rollout actor and the evaluator as Ray actors."""

import time
from contextlib import suppress
from functools import partial

from ray.exceptions import RayError

from paceline.core.data import Weights
from paceline.core.reports import Played
from paceline.platform.runtimes.evaluator import Evaluator
from paceline.platform.runtimes.factories import ActorFactory, EvaluationFactory
from paceline.platform.runtimes.ray.cluster import restore_home
from paceline.platform.runtimes.ray.outbox import Outbox
from paceline.platform.runtimes.ray.worker import MAX_WAIT_SECONDS, RayWorker, fetch, setting_up
from paceline.platform.runtimes.resources import limit_threads
from paceline.platform.runtimes.scheduling.contracts import Grant, GrantResult, Publication, Shared


class ActorWorker(RayWorker):
    """Collects the chunks that the scheduler grants, and sends each one straight to a store."""

    @setting_up()
    def setup(self, factory: Shared[ActorFactory], index: int, generation: int) -> None:
        restore_home()
        limit_threads(1)
        actor_factory = fetch(factory)
        self._actor = actor_factory.make_actor(index, actor_factory.make_envs(), generation)
        self._outbox = Outbox(partial(actor_factory.path.store_number, index))

    def collect(self, grant: Grant) -> GrantResult:
        actor, outbox = self._actor, self._outbox
        deadline, busy_seconds = time.monotonic() + grant.seconds, 0.0
        if grant.stores:
            outbox.connect(fetch(grant.stores))
        has_room = outbox.wait_for_room(grant.seconds)
        for _ in range(grant.chunks if has_room else 0):
            self._update_weights(grant.publication)
            if actor.version is None:
                break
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
        if publication and self._actor.wants(publication.version):
            # The weights may have been lost with their learner, whose replacement will publish new ones.
            with suppress(RayError):
                self._actor.load(fetch(publication.weights, timeout=10 * MAX_WAIT_SECONDS))


class EvaluatorWorker(RayWorker):
    """Plays evaluations in slices of time, so that the driver can tell a long one from a hang."""

    @setting_up()
    def setup(self, factory: Shared[EvaluationFactory]) -> None:
        restore_home()
        limit_threads(1)
        self._evaluator = Evaluator(fetch(factory))

    def begin(self, weights: Weights | None, seed: int) -> Played | None:
        self._evaluator.begin(weights, seed)
        return self.play()

    def play(self) -> Played | None:
        return self._evaluator.play(MAX_WAIT_SECONDS)
