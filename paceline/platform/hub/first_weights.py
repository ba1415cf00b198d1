"""The weights that a new hub starts from, and the rule that merges others into them."""

from contextlib import closing
from dataclasses import asdict

from torch import nn

from paceline.core.algorithm import Algorithm
from paceline.core.errors import Stopped, UsageError
from paceline.core.reports import Trained
from paceline.core.task import Task
from paceline.learners.common.learner import TorchLearner
from paceline.platform.hub.assignment import describe_assignment, worker_plan
from paceline.platform.hub.merging import Adding, Averaging
from paceline.platform.hub.scales import Scales
from paceline.platform.hub.wire import Arrays
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.inline import InlineRuntime
from paceline.platform.training.signals import StopRequest

CALIBRATION_STEPS = 500


def initial_weights(plan: Plan, stop: StopRequest | None = None) -> Arrays:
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
    with closing(InlineRuntime(worker_plan(describe_assignment(plan, ""), overrides, "hub"))) as runtime:
        runtime.start(None, 0)
        while not any(isinstance(report, Trained) and report.updates for report in runtime.advance(0, 1)):
            if stop and stop.signal_number:
                raise Stopped(stop.signal_number)
        return runtime.shared_arrays()


def merging_rule(name: str, tau: float, algo: Algorithm, task: Task) -> Averaging:
    """Returns the rule that `--merge` names, for the arrays of the algorithm's learner."""
    learner = algo.make_learner(task, 0, "cpu")
    scales = Scales.of(learner) if isinstance(learner, TorchLearner) else Scales()
    if name == "average":
        return Averaging(tau, scales)
    if not isinstance(learner, nn.Module):
        raise UsageError("--merge add needs a learner that is a torch module. Use --merge average.")
    parameters = {name for name, _ in learner.named_parameters(remove_duplicate=False)}
    return Adding(tau, scales, parameters & learner.shared_arrays().keys())
