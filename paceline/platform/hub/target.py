"""The hub's target weights, and how much say an upload has in them."""

from paceline.core.data import State
from paceline.platform.hub.merging import Averaging
from paceline.platform.hub.wire import Arrays, Lineage, SyncHeader, pack

CLOSE_ROUNDS = 5.0
"""Weights that have trained apart for no more rounds than this are close enough to be merged as usual."""


class TargetWeights:
    """The hub's shared weights, into which the workers' uploads are merged one by one."""

    def __init__(
        self,
        arrays: Arrays,
        rule: Averaging,
        assignment: str | None = None,
        version: int = 0,
        updates: int = 0,
        lineage: State | None = None,
        inherited: bool = False,
    ) -> None:
        self.arrays = arrays
        self.version = version
        self.updates = updates
        self.inherited = inherited
        self.finished = False
        self._rule, self._assignment = rule, assignment
        self._lineage = Lineage(**lineage or {})
        self._packed: bytes | None = None
        rule.started(arrays, version)

    def state(self) -> State:
        """Returns the keyword arguments that restore these weights."""
        counters = {"version": self.version, "updates": self.updates, "lineage": self._lineage.model_dump()}
        return {"arrays": self.arrays, "inherited": self.inherited, **counters}

    def merge(self, worker: Arrays, header: SyncHeader) -> str | None:
        """Takes an upload. Returns a sentence for the activity list if it was too far off to be merged."""
        since, text = header.since, None
        # An upload from a machine that slept must not pull the target back to where it once was.
        missed = self._lineage.rounds - header.base.rounds if since else 0.0
        trust = CLOSE_ROUNDS / max(CLOSE_ROUNDS, missed)
        merged = self._rule.merge(self.arrays, self.version, worker, header, trust)
        if since is None:
            self.arrays = merged
        elif since.rounds + max(0.0, -missed) > CLOSE_ROUNDS:
            text = self._keep_the_further(worker, header, since)
        elif since.updates:  # Weights that have not trained would only undo the others' work.
            self.arrays, reached = merged, header.base.plus(since)
            self._lineage = Lineage(
                updates=max(self._lineage.updates, reached.updates),
                rounds=max(self._lineage.rounds, reached.rounds),
            )
        self.version += 1
        self.updates += header.updates
        self._packed = None
        return text

    def finish(self) -> None:
        """Makes later downloads ask their workers to stop."""
        self.finished, self._packed = True, None

    def download(self, steps: int) -> bytes:
        """`steps` is the count over all workers, which changes only with a merge."""
        self._rule.downloaded(self.arrays, self.version)
        header = SyncHeader(
            assignment=self._assignment,
            version=self.version,
            steps=steps,
            updates=self.updates,
            inherited=self.inherited,
            finished=self.finished,
            base=self._lineage,
        )
        self._packed = self._packed or pack(self.arrays, header)
        return self._packed

    def _keep_the_further(self, worker: Arrays, header: SyncHeader, since: Lineage) -> str:
        """Chooses between weights that trained apart for long, since their mix can play worse than either."""
        reached, apart = header.base.plus(since), f"{header.worker} made {since.updates:,} updates on its own"
        if reached.updates <= self._lineage.updates:
            return f"{apart}. The target has trained more, so they are left out."
        # Whoever still holds the replaced weights must count as far behind.
        rounds = max(self._lineage.rounds, header.base.rounds) + since.rounds
        self.arrays, self._lineage = worker, Lineage(updates=reached.updates, rounds=rounds)
        return f"{apart}. Its weights have trained more than the target, and replace it."
