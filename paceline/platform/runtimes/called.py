"""Builds the parts of a run whose simulators call in: its gateway and its evaluator."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from paceline.actors.acting import Acting
from paceline.actors.central.wire import ServerAddress
from paceline.actors.remote.evaluation import CalledEvaluation
from paceline.core.data import Weights
from paceline.core.reports import Played, Playing, Starts
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.factories import EvaluationFactory

if TYPE_CHECKING:
    from paceline.platform.serving.gateway import Gateway, GatewaySettings


@contextmanager
def open_gateway(plan: Plan, workers_host: str) -> Iterator["Gateway | None"]:
    """Runs the gateway, if the plan has `env=remote`. Other runs import no web server."""
    if not plan.remote:
        yield None
        return
    from paceline.platform.serving.gateway import Gateway

    with closing(Gateway(gateway_settings(plan), workers_host)) as gateway:
        yield gateway


def gateway_settings(plan: Plan) -> "GatewaySettings":
    from paceline.platform.serving.calls import Contract
    from paceline.platform.serving.gateway import GatewaySettings

    assert plan.remote
    algo = plan.config.algo
    contract = Contract(plan.spaces, plan.agent_codec, algo.clips_inputs)
    return GatewaySettings(plan.remote, contract, plan.source.totals, algo.costs, plan.config.eval.max_steps)


class CalledEvaluator:
    """Does what `Evaluator` does. The simulators choose the starts, so a seed decides only the actions."""

    def __init__(self, factory: EvaluationFactory, gateway: ServerAddress) -> None:
        self._factory, self._gateway = factory, gateway
        self._actions = factory.rules.actions
        self._evaluation: CalledEvaluation | None = None

    def begin(self, weights: Weights | None, starts: Starts) -> None:
        self.close()
        factory, (policy, rng) = self._factory, self._factory.make_policy(weights, starts.seed)
        episodes = starts.episodes or factory.settings.episodes
        self._evaluation = CalledEvaluation(
            self._gateway, Acting(policy, factory.task), self._actions, episodes, rng
        )

    @property
    def progress(self) -> Playing:
        assert self._evaluation
        return self._evaluation.progress

    def play(self, seconds: float) -> Played | None:
        assert self._evaluation
        episodes = self._evaluation.play(seconds)
        return Played(episodes) if episodes else None

    def close(self) -> None:
        if self._evaluation:
            self._evaluation.close()
