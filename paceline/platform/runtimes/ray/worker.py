"""What all workers on Ray have in common.

No call waits longer than about `PATIENCE` seconds on another worker, so a silent worker is itself at fault.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline.platform.runtimes.scheduling.contracts import Shared

PATIENCE = 0.5


class Reference(NamedTuple):
    """Wraps an object's reference, which Ray would otherwise fetch before any call that it is passed to."""

    target: "ray.ObjectRef[Any]"


def share(value: object) -> Shared:
    return Shared(Reference(ray.put(value)))


def fetch(shared: Shared, timeout: float | None = None) -> Any:
    return ray.get(cast(Reference, shared).target, timeout=timeout)


def finished(calls: list[Any], seconds: float, at_most: int | None = None) -> list[Any]:
    """Waits up to `seconds` for all of these calls, or `at_most` of them, and returns those that ended."""
    return ray.wait(calls, num_returns=at_most or len(calls), timeout=seconds)[0] if calls else []


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    # Ray ignores a soft affinity for workers that reserve no CPU.
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


@contextmanager
def setting_up() -> Iterator[None]:
    """What imports make lives for ever, and searching it for garbage takes a sixth of a worker's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class RayWorker:
    """The base of every worker on Ray."""

    _failure: Exception | None = None

    def locate(self) -> str:
        return ray.util.get_node_ip_address()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    @contextmanager
    def remembering_failure(self) -> Iterator[None]:
        """Goes around calls from other workers, which ignore errors, so that `check` can tell the driver."""
        try:
            yield
        except Exception as error:
            self._failure = error
            raise
