"""Decides whether a policy keeps `algo.limits`, from more episodes than an evaluation has.

A few episodes say little about a mean cost, and nothing about a rare one. The best of many candidates would
also be one that had been lucky with its costs.
"""

import math
from collections.abc import Generator
from statistics import fmean

from paceline.core.data import Weights
from paceline.core.reports import Episode, Evaluated, Starts
from paceline.core.seeding import derive_seed
from paceline.platform.training.criterion import DOUBT, Criterion, Standing
from paceline.platform.training.limit_keeper import Episodes
from paceline.platform.training.session import Session

SETS, MOST_SETS, MOST_STEPS = 32, 128, 20_000
"""A check plays `SETS` times `eval.episodes`, or more while in doubt, and ends sooner at `MOST_STEPS`."""
PROPOSED_SHARE = 0.25  # The candidates that probes propose take at most this share of training's steps.
TOPIC = "limits"


class LimitChecks:
    """The part of choosing and scoring a policy that only a run with limits has."""

    def __init__(self, criterion: Criterion, seed: int, episodes: int, session: Session) -> None:
        self._criterion, self._seed, self._episodes, self._session = criterion, seed, episodes, session

    def proposes(self, probed: list[Episode]) -> bool:
        """A policy hovers about its limits, so one that does well in a probe is a candidate out of turn."""
        progress, criterion = self._session.progress, self._criterion
        allowed = PROPOSED_SHARE * (progress.env_steps - progress.evaluated_at)
        if allowed < self._episodes * progress.probe_length or criterion.excess(probed):
            return False
        return self._would_lead(criterion.standing(probed))

    def judge(
        self, weights: Weights, common: list[Episode], matters: bool
    ) -> Generator[tuple[Weights, Starts], Evaluated, Standing]:
        """Checks a candidate on fresh starts, if it may keep its limits and would then lead, or `matters`."""
        criterion, standing = self._criterion, self._criterion.standing(common)
        if criterion.excess(common, -DOUBT):
            return standing
        if not (matters or self._would_lead(standing)):
            return standing._replace(excess=math.inf)
        seed = derive_seed(self._seed, "check", weights.version)
        played = yield from self.extended(weights, common, seed, is_check=True)
        return standing._replace(excess=criterion.excess(played, DOUBT))

    def extended(self, weights: Weights, first: list[Episode], seed: int, is_check: bool = False) -> Episodes:
        """Doubles the number of episodes again and again. A check randomizes them, and ends once it fails."""
        criterion, more = self._criterion, list[Episode]()
        while (count := len(played := first + more)) < MOST_SETS * len(first):
            room = max(len(first), int(MOST_STEPS / fmean(episode.length for episode in played))) - len(more)
            is_clear = count >= SETS * len(first) and not criterion.excess(played, DOUBT)
            if room <= 0 or is_clear or (is_check and more and criterion.excess(more)):
                break
            more += (yield weights, Starts(derive_seed(seed, count), min(count, room), is_check)).episodes
        return played

    def tell(self) -> None:
        """Warns if the chosen policy has not kept its limits."""
        best = self._session.best or {}
        overruns = best.get("score") and self._criterion.describe_overruns(best["score"]["stats"])
        if best.get("excess") and overruns:
            cause = (
                f"no policy kept algo.limits in evaluation. The chosen one is the nearest, with {overruns}"
            )
        elif best.get("excess"):
            cause = "no policy clearly kept algo.limits on fresh starts. The chosen one is the nearest"
        elif overruns:
            cause = f"the chosen policy kept algo.limits when it was chosen, but its score has {overruns}"
        else:
            return
        self._session.tracker.warn(TOPIC, f"{cause}. Raise run.steps, and check that the budget can be kept")

    def _would_lead(self, standing: Standing) -> bool:
        """Returns whether a policy would stand above the best if it kept its limits."""
        best = self._session.best
        return not (best and Standing.of(best).matches(standing._replace(excess=0.0)))
