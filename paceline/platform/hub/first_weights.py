"""The weights that a new hub starts from, and the rule that merges others into them."""

from contextlib import closing
from dataclasses import asdict

from torch import nn

from paceline.core.algorithm import Algorithm
from paceline.core.data import INHERITED, State
from paceline.core.errors import Stopped, UsageError
from paceline.core.reports import Trained
from paceline.core.task import Task
from paceline.learners.common.learner import TorchLearner
from paceline.platform.hub.assignment import describe_assignment, worker_plan
from paceline.platform.hub.merging import Adding, Averaging
from paceline.platform.hub.scales import Scales
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.inline import InlineRuntime
from paceline.platform.training.signals import StopRequest

CALIBRATION_STEPS = 500


def first_target(plan: Plan, start: State | None = None, stop: StopRequest | None = None) -> State:
    """Returns the state of a new hub's `TargetWeights`. `start` is the state that `run.init_from` gave.

    All workers must share one normalisation. Unless it comes with a whole policy, one update on a short
    random warm-up fits it.
    """
    inherited = bool(start and INHERITED in start["learner"])
    learner = (start if start and inherited else _calibrated(plan, start, stop))["learner"]
    arrays = {name: learner["tensors"][name] for name in shared_names(plan.config.algo, plan.task)}
    return {"arrays": arrays, "inherited": inherited}


def shared_names(algo: Algorithm, task: Task) -> list[str]:
    """Returns the names of the tensors in a learner's state that a hub merges."""
    return list(algo.make_learner(task, 0, "cpu").shared_arrays())


def _calibrated(plan: Plan, start: State | None, stop: StopRequest | None) -> State:
    config = plan.config
    overrides = {
        "algo": asdict(config.algo),
        "env": asdict(config.env) | {"native_vector": False},
        "seed": config.seed,
        "replay": {"warmup": CALIBRATION_STEPS, "capacity": 2 * CALIBRATION_STEPS},
        "learner": {"group": 1, "device": "cpu"},
    }
    with closing(InlineRuntime(worker_plan(describe_assignment(plan, ""), overrides, "hub"))) as runtime:
        runtime.start(start, 0)
        while not any(isinstance(report, Trained) and report.updates for report in runtime.advance(0, 1)):
            if stop and stop.signal_number:
                raise Stopped(stop.signal_number)
        return runtime.snapshot()[0]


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
