"""Makes `eval.best_by`, within `algo.limits`, the objective of an Optuna sweep."""

import math
from dataclasses import dataclass, field
from typing import Any

from paceline.core.errors import UsageError
from paceline.core.limits import score_excess
from paceline.platform.planning.pairings import check_pairings
from paceline.platform.planning.plan import Plan

STUDY_KEY = "paceline"
BEYOND_LIMITS = 1e30  # Optuna takes one number, so a job that broke a limit gets one worse than any measure.


@dataclass(frozen=True)
class Objective:
    """The mean of `eval.best_by` for each job's chosen policy, and the direction in which Optuna seeks."""

    best_by: str
    direction: str
    budgets: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.direction not in ("maximize", natural_direction(self.best_by)):
            raise UsageError(
                f"hydra.sweeper.direction={self.direction} contradicts eval.best_by={self.best_by}, which "
                "chooses each job's policy. Leave it out, and write eval.best_by=-NAME for the lowest."
            )

    def check(self, plan: Plan) -> None:
        check_pairings(plan, "Optuna")
        if plan.config.eval.best_by != self.best_by:
            raise UsageError("Optuna compares all jobs by one measure. Give eval.best_by one value.")
        if plan.config.algo.limits != self.budgets:
            raise UsageError("Optuna compares all jobs within the same limits. Give algo.limits one value.")

    def value(self, summary: dict[str, Any]) -> float:
        """A job whose episodes did not report the measure ranks last, as such a candidate does."""
        worse = -1 if self.direction == "maximize" else 1
        if excess := score_excess(summary.get("eval_stats") or {}, self.budgets, summary.get("kept_limits")):
            return worse * BEYOND_LIMITS * (1 + excess)
        if (measure := summary["eval_measure"]) is None:
            return worse * (BEYOND_LIMITS if self.budgets else math.inf)
        return -measure if self._negated else measure

    def check_best(self, value: float) -> None:
        if abs(value) in (math.inf, BEYOND_LIMITS):
            raise UsageError(
                f"No job's episodes gave a number for eval.best_by={self.best_by}, so Optuna has no best. "
                "Name a measure that the environment reports."
            )

    def describe(self, best: float = 0.0) -> str:
        if self.budgets and abs(best) > BEYOND_LIMITS:
            return "No job kept algo.limits, so Optuna's best is the nearest, and its value is no score."
        name = self.best_by if self._negated else self.best_by.removeprefix("-")
        verb = "maximises" if self.direction == "maximize" else "minimises"
        within = ", among those that kept algo.limits" if self.budgets else ""
        return f"Optuna {verb} the mean of {name} for each job's chosen policy{within}."

    def study_name(self, storage: str, name: str, code: str) -> str:
        """Returns the name of a stored study in which every trial has this objective and this code.

        That is `name`, unless the study of that name holds other trials, which are then left as they are.
        """
        import optuna

        terms = f"{self.direction},best_by={self.best_by},code={code}"
        terms += "".join(f",{cost}<={budget}" for cost, budget in sorted(self.budgets.items()))
        study = optuna.create_study(
            storage=storage, study_name=name, direction=self.direction, load_if_exists=True
        )
        if not study.trials and study.direction.name.lower() == self.direction:
            study.set_user_attr(STUDY_KEY, terms)
            return name
        return name if study.user_attrs.get(STUDY_KEY) == terms else f"{name},{terms}"

    @property
    def _negated(self) -> bool:
        """Whether the user asked to maximise `-NAME`, which has the same winner as minimising NAME."""
        return self.direction != natural_direction(self.best_by)


def natural_direction(best_by: str) -> str:
    return "minimize" if best_by.startswith("-") else "maximize"
