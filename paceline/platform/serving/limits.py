"""The limits on sessions. They stand apart so that code can name them without importing a web server."""

from typing import NamedTuple


class Limits(NamedTuple):
    """How many sessions may be in an episode at once, and how long each may be silent."""

    sessions: int
    idle_seconds: float


SERVING_LIMITS = Limits(sessions=10_000, idle_seconds=3600)
