"""The weights that a new hub starts from."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Protocol, runtime_checkable

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.reports import Trained
from paceline.core.task import Task
from paceline.platform.hub.assignment import describe_assignment, worker_plan
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.inline import InlineRuntime
from paceline.web.wire import Arrays

CALIBRATION_STEPS = 500


@runtime_checkable
class _HasParameters(Protocol):
    """A learner that lists its parameters as a torch module does."""

    def named_parameters(self, *, remove_duplicate: bool) -> Iterator[tuple[str, object]]: ...


def initial_weights(plan: Plan) -> Arrays:
    """Returns the weights after one update on a short random warm-up.

    All workers then share the normalisation that was fitted to that warm-up.
    """
    config = plan.config
    overrides = {
        "algo": asdict(config.algo),
        "env": asdict(config.env) | {"native_vector": False},
        "seed": config.seed,
        "replay": {"warmup": CALIBRATION_STEPS, "capacity": 2 * CALIBRATION_STEPS},
        "learner": {"group": 1, "device": "cpu"},
    }
    with closing(InlineRuntime(worker_plan(describe_assignment(plan), overrides, "hub"))) as runtime:
        runtime.start(None, 0)
        while not any(isinstance(report, Trained) and report.updates for report in runtime.advance(0, 1)):
            pass
        return runtime.shared_arrays()


def learned_names(algo: Algorithm, task: Task) -> set[str]:
    """Returns the names of the shared arrays that are network parameters, and not running statistics."""
    learner = algo.make_learner(task, 0, "cpu")
    if not isinstance(learner, _HasParameters):
        raise UsageError("--merge add needs a learner that is a torch module. Use --merge average.")
    parameters = {name for name, _ in learner.named_parameters(remove_duplicate=False)}
    return parameters & learner.shared_arrays().keys()
