"""The evaluator as a Ray actor."""

from paceline.core.data import Weights
from paceline.core.reports import Played, Playing, Starts
from paceline.platform.runtimes.evaluator import evaluator_for
from paceline.platform.runtimes.factories import EvaluationFactory
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.runtimes.ray.pulse_sender import PulseSender
from paceline.platform.runtimes.ray.worker import MAX_WAIT_SECONDS, RayWorker, fetch, setting_up
from paceline.platform.runtimes.resources import limit_threads
from paceline.platform.runtimes.scheduling.contracts import Shared


class EvaluatorWorker(RayWorker):
    """Plays evaluations in slices of time, so that the driver can tell a long one from a hang."""

    @setting_up()
    def setup(self, factory: Shared[EvaluationFactory]) -> None:
        restore_home()
        limit_threads(1)
        self._evaluator, self._pulse = evaluator_for(fetch(factory)), PulseSender()

    def begin(self, weights: Weights | None, starts: Starts) -> Played | Playing:
        with self._pulse.sending():
            self._evaluator.begin(weights, starts)
        return self.play()

    def play(self) -> Played | Playing:
        with self._pulse.sending():
            return self._evaluator.play(MAX_WAIT_SECONDS) or self._evaluator.progress
