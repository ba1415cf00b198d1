"""Evaluates a hub's target weights on a thread, while uploads go on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from paceline.core.data import Weights
from paceline.core.reports import Evaluated, Playing, Starts
from paceline.platform.runtimes.evaluator import Evaluator
from paceline.platform.runtimes.factories import EvaluationFactory

SLICE_SECONDS = 0.5


class TargetEvaluations:
    """The hub's implementation of `Evaluates`.

    A single thread makes, plays and closes the environments, because some environments require that.
    """

    def __init__(self, factory: EvaluationFactory, weights: Callable[[], Weights]) -> None:
        self._factory, self.weights = factory, weights
        self._progress: Playing | None = None
        self._thread, self._closing = ThreadPoolExecutor(1), threading.Event()
        self._evaluator: Evaluator | None = None
        self._result: Future[Evaluated | None] | None = None

    def evaluate(self, weights: Weights | None, starts: Starts) -> None:
        self._progress = None
        self._result = self._thread.submit(self._play, weights, starts)

    def take_report(self) -> Evaluated | Playing | None:
        """Returns the evaluation that has ended, or how far a slow one has come. Raises what it raised."""
        if not (self._result and self._result.done()):
            return self._progress if self._result else None
        result, self._result = self._result, None
        return result.result()

    def close(self) -> None:
        self._closing.set()
        self._thread.submit(lambda: self._evaluator.close() if self._evaluator else None)
        self._thread.shutdown()

    def _play(self, weights: Weights | None, starts: Starts) -> Evaluated | None:
        self._evaluator = self._evaluator or Evaluator(self._factory)
        self._evaluator.begin(weights, starts)
        while not self._closing.is_set():
            if played := self._evaluator.play(SLICE_SECONDS):
                return Evaluated(weights, *played)
            self._progress = self._evaluator.progress
        return None
