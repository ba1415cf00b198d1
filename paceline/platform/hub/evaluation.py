"""Evaluates a hub's target weights on a thread, while uploads go on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from paceline.core.data import Weights
from paceline.core.reports import Evaluated, Playing
from paceline.platform.runtimes.evaluator import Evaluator
from paceline.platform.runtimes.factories import EvaluationFactory

SLICE_SECONDS = 0.5


class TargetEvaluations:
    """The hub's implementation of `Evaluates`.

    A single thread makes, plays and closes the environments, because some environments require that.
    """

    def __init__(self, factory: EvaluationFactory, weights: Callable[[], Weights]) -> None:
        self.progress: Playing | None = None
        """How far the evaluation under way has come, once it has taken a while."""
        self._factory, self._weights = factory, weights
        self._thread, self._closing = ThreadPoolExecutor(1), threading.Event()
        self._evaluator: Evaluator | None = None
        self._result: Future[Evaluated | None] | None = None

    @property
    def evaluating(self) -> bool:
        return self._result is not None

    def weights(self) -> Weights:
        return self._weights()

    def evaluate(self, weights: Weights | None, seed: int) -> None:
        self.progress = None
        self._result = self._thread.submit(self._play, weights, seed)

    def take_result(self) -> Evaluated | None:
        """Returns the evaluation that has ended, if one has. Raises what its environment raised."""
        if not (self._result and self._result.done()):
            return None
        result, self._result = self._result, None
        return result.result()

    def close(self) -> None:
        self._closing.set()
        self._thread.submit(lambda: self._evaluator.close() if self._evaluator else None)
        self._thread.shutdown()

    def _play(self, weights: Weights | None, seed: int) -> Evaluated | None:
        self._evaluator = self._evaluator or Evaluator(self._factory)
        self._evaluator.begin(weights, seed)
        while not self._closing.is_set():
            if played := self._evaluator.play(SLICE_SECONDS):
                return Evaluated(weights, *played)
            self.progress = self._evaluator.progress
        return None
