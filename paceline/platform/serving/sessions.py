"""The sessions whose episodes are under way, within the limits on their number and their silence."""

from collections import OrderedDict
from collections.abc import Iterator
from time import monotonic
from typing import Generic, TypeVar

from starlette.exceptions import HTTPException

from paceline.platform.serving.limits import Limits

Kept = TypeVar("Kept")


class Sessions(Generic[Kept]):
    """What is kept for each session, by its name. Its owner calls `take_lapsed` from time to time."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._kept: dict[str, Kept] = {}
        self._silent_since: OrderedDict[str, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._kept)

    def __iter__(self) -> Iterator[Kept]:
        return iter(list(self._kept.values()))

    def get(self, name: str) -> Kept | None:
        return self._kept.get(name)

    def hear(self, name: str, kept: Kept) -> None:
        """Notes a call. Until it is `answered`, the session is waiting and not silent."""
        if name not in self._kept and len(self._kept) >= self._limits.sessions:
            raise HTTPException(
                429,
                f"The limit of {self._limits.sessions:,} sessions is reached. One is free again when its "
                f"episode ends, or after {self._limits.idle_seconds:g} s of silence.",
                {"Retry-After": "1"},
            )
        self._kept[name] = kept
        self._silent_since.pop(name, None)

    def answered(self, name: str) -> None:
        if name in self._kept:
            self._silent_since[name] = monotonic()
            self._silent_since.move_to_end(name)

    def pop(self, name: str) -> Kept | None:
        self._silent_since.pop(name, None)
        return self._kept.pop(name, None)

    def take_lapsed(self) -> list[Kept]:
        """Removes the sessions that have been silent for too long, and returns what was kept for them."""
        cutoff, lapsed = monotonic() - self._limits.idle_seconds, []
        while self._silent_since and next(iter(self._silent_since.values())) < cutoff:
            lapsed.append(self._kept.pop(self._silent_since.popitem(last=False)[0]))
        return lapsed
