"""An evaluation of `env=remote`, which is played in the next episodes that the simulators begin."""

import math

import numpy as np

from paceline.actors.acting import Acting
from paceline.actors.callers import Stepped
from paceline.actors.central.wire import ServerAddress
from paceline.actors.remote.answerer import Answerer
from paceline.actors.remote.wire import Evaluating, Turn
from paceline.core.protocols import Explorer
from paceline.core.reports import Episode, Playing
from paceline.envs.actions import ActionCodec


class CalledEvaluation(Answerer):
    """Waits for all the episodes that it was given, since taking the first to end would favour short ones."""

    def __init__(
        self,
        gateway: ServerAddress,
        acting: Acting,
        actions: ActionCodec,
        episodes: int,
        rng: np.random.Generator | None,
    ) -> None:
        """With `rng`, the policy samples its actions."""
        super().__init__(acting, actions)
        self._episodes, self._rng, self._steps = episodes, rng, 0
        self._connect(gateway, Evaluating(episodes))

    @property
    def progress(self) -> Playing:
        return Playing(len(self._results), self._steps)

    def play(self, seconds: float = math.inf) -> list[Episode] | None:
        """Returns all the episodes, or None if `seconds` pass first. They go on between calls too."""
        with self._changed:
            return self._results if self._wait_until_ready(min(seconds, 3600)) else None

    def _is_ready(self) -> bool:
        return len(self._results) == self._episodes

    def _explorer(self, turns: list[Turn]) -> Explorer | None:
        return Explorer.mildest(self._rng, len(turns)) if self._rng else None

    def _took(self, turns: list[Turn], stepped: Stepped, usable: list[bool]) -> None:
        self._steps += len(turns)
