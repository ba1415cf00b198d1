"""What one run has achieved, and what went wrong in it, as both the dashboard and the report quote it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from paceline.core.limits import score_excess
from paceline.core.reports import format_return
from paceline.web.evaluations import EvaluationLog
from paceline.web.folders import read_status, read_text
from paceline.web.run_settings import Criterion, RunSettings, read_settings


class Estimate(NamedTuple):
    """A mean, and its 95% interval if it has one."""

    mean: float
    interval: list[float] | None = None

    def describe_interval(self) -> str:
        return " to ".join(map(format_return, self.interval or []))

    def __str__(self) -> str:
        varies = self.interval and self.interval[0] < self.interval[1]
        return format_return(self.mean) + (f" ({self.describe_interval()})" if varies else "")


@dataclass
class RunResult:
    """One run, as its files describe it at one moment."""

    name: str
    folder: Path
    report: dict[str, Any]
    """The run's status.json and summary.json."""
    settings: RunSettings | None
    evaluations: EvaluationLog
    sweep: str = ""
    """The folder under which the run was found, when several folders are compared."""

    @classmethod
    def read(cls, name: str, folder: Path, log: EvaluationLog | None = None, sweep: str = "") -> "RunResult":
        """Keeps the `log` of an earlier call if it is still right. The caller makes the log catch up."""
        report, settings = read_status(folder), read_settings(folder)
        criterion = settings.criterion if settings else Criterion()
        if log is None or log.criterion != criterion or log.outdated:
            log = EvaluationLog(folder, criterion)
        return cls(name, folder, report, settings, log, sweep)

    @property
    def title(self) -> str:
        return f"{self.sweep}/{self.name}" if self.sweep else self.name

    @property
    def status(self) -> str:
        return self.report["status"]

    @property
    def steps(self) -> float:
        return self.report.get("env_steps") or self.report.get("updates") or 0

    @property
    def reason(self) -> str:
        """The first line of why the run ended badly, or an empty string if it did not."""
        return str(self.report["error"] or "").strip().partition("\n")[0]

    @property
    def warnings(self) -> list[str]:
        return [str(text) for text in self.report.get("warnings") or []]

    @cached_property
    def code(self) -> str:
        """The fingerprint of the user's code, or an empty string if the run has recorded none."""
        return self.report.get("code") or read_text(self.folder / "code.txt").strip()

    @property
    def held_out(self) -> bool:
        """Whether the run has scored its chosen policy on starts that did not choose it."""
        return "eval_interval" in self.report and self.report.get("eval_return") is not None

    @property
    def excess(self) -> float:
        """How far the score is from keeping the run's limits, which is 0 if it keeps them."""
        means = {name: estimate.mean for name, estimate in self.score.items()}
        return score_excess(means, self.evaluations.criterion.budgets, self.report.get("kept_limits"))

    @property
    def score(self) -> dict[str, Estimate]:
        """The held-out means by name, or else the latest evaluation's, or else nothing.

        The best evaluation is never quoted, because it is also the luckiest.
        """
        report, log = self.report, self.evaluations
        if not self.held_out:
            return {name: Estimate(mean) for name, mean in log.latest.items()} if log.complete else {}
        intervals = {
            log.criterion.measure: report.get("eval_measure_interval"),
            "return": report["eval_interval"],
        }
        means = (report.get("eval_stats") or {}) | {"return": report["eval_return"]}
        return {name: Estimate(mean, intervals.get(name)) for name, mean in means.items() if mean is not None}
