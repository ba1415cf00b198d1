"""The weights that a new hub starts from."""

from contextlib import closing
from dataclasses import asdict
from typing import Any

from paceline.core.algorithm import Algorithm
from paceline.core.reports import Trained
from paceline.core.task import Task
from paceline.platform.hub.assignment import describe_assignment, worker_plan
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.inline import InlineRuntime
from paceline.web.wire import Arrays

CALIBRATION_STEPS = 500


def initial_weights(plan: Plan) -> Arrays:
    """After one update on a short random warm-up, so that all workers share the scales fitted to it."""
    config = plan.config
    own = {
        "algo": asdict(config.algo),
        "env": asdict(config.env) | {"native_vector": False},
        "seed": config.seed,
        "replay": {"warmup": CALIBRATION_STEPS, "capacity": 2 * CALIBRATION_STEPS},
        "learner": {"group": 1, "device": "cpu"},
    }
    with closing(InlineRuntime(worker_plan(describe_assignment(plan), own, "hub"))) as runtime:
        runtime.start(None, 0)
        while not any(isinstance(report, Trained) and report.updates for report in runtime.advance(0, 1)):
            pass
        return runtime.shared_arrays()


def learned_names(algo: Algorithm, task: Task) -> set[str]:
    """Returns the names of the networks' weights, as against the statistics that travel with them."""
    learner: Any = algo.make_learner(task, 0, "cpu")
    return {
        name for name, _ in learner.named_parameters(remove_duplicate=False)
    } & learner.shared_arrays().keys()
