"""Times bare updates, on random batches that are already in place, with nothing else running."""

import json
import sys
import time

import numpy as np

from benchmarks.measurement import Result
from paceline.core.data import Batch
from paceline.platform.runtimes.assembly import learner_factory
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads
from tests.support.plans import plan_for

BATCHES = 32


def measure(overrides: list[str], seconds: float) -> Result:
    """The overrides must be those of a compiled run with continuous actions."""
    plan = plan_for(*overrides)
    factory, rng = learner_factory(plan), np.random.default_rng(0)
    limit_threads(factory.choose_threads())
    keep_freed_memory()
    from paceline.learners.execution.batch_upload import BatchUploader

    def draw(*shape: int, dtype: np.typing.DTypeLike = np.float32) -> np.ndarray:
        return rng.uniform(-1, 1, (BATCHES, plan.config.algo.batch_size, *shape)).astype(dtype)

    now, then = ({n: draw(*f.shape, dtype=f.dtype) for n, f in plan.task.fields.items()} for _ in range(2))
    ones = np.ones_like(draw())
    group, trainer = (
        Batch(now, draw(plan.task.actions), draw(), 0.99 * ones, then, ones),
        factory.make_trainer(),
    )
    while not trainer.executor.compiled:
        trainer.train(group, 0)
        if warnings := trainer.report(0).warnings:
            sys.exit(str(warnings))
    for _ in range(10):  # The first compiled updates are checked against plain ones.
        trainer.train(group, 0)
    batches, first = list(BatchUploader("cpu").upload(group)[1]), trainer.learner.updates
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        for _ in trainer.executor.run(batches, 0):
            trainer.learner.updates += 1
    return {"rate": (trainer.learner.updates - first) * plan.config.algo.batch_size / elapsed}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
