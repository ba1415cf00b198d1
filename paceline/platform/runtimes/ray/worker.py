"""The helpers and the base class that all workers on Ray share.

No call waits longer than about `MAX_WAIT_SECONDS` on another worker, so a silent worker is itself at fault.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import ray
from ray import ObjectRef
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline.platform.runtimes.base import Arguments, Result
from paceline.platform.runtimes.scheduling.contracts import Handle, Kind, Shared, Value

MAX_WAIT_SECONDS = 0.5


def call(
    worker: Handle[Kind], method: Callable[[Kind, *Arguments], Result], *arguments: *Arguments
) -> "ObjectRef[Result]":
    """Calls a method of a Ray actor, in a form whose arguments and result the type checker can follow."""
    return getattr(worker.address, method.__name__).remote(*arguments)


def share(value: Value) -> Shared[Value]:
    """Puts a value in the object store. The wrapper keeps Ray from fetching it for each call that gets it."""
    return Shared(ray.put(value))


def fetch(shared: Shared[Value], timeout: float | None = None) -> Value:
    return ray.get(cast("ObjectRef[Value]", shared.reference), timeout=timeout)


def finished(
    calls: "list[ObjectRef[Result]]", seconds: float, at_most: int | None = None
) -> "list[ObjectRef[Result]]":
    """Waits up to `seconds` for all of these calls, or `at_most` of them, and returns those that ended."""
    if not calls:
        return []
    ended, _ = ray.wait(list(calls), num_returns=at_most or len(calls), timeout=seconds)
    return cast("list[ObjectRef[Result]]", ended)


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    # Ray ignores a soft affinity for workers that reserve no CPU.
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


@contextmanager
def setting_up() -> Iterator[None]:
    """Pauses garbage collection while a worker starts, and exempts the objects made so far from it.

    Imported objects live for ever, and searching them for garbage takes a sixth of a worker's start-up time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class RayWorker:
    """The base class of every worker on Ray."""

    _failure: Exception | None = None

    def locate(self) -> str:
        return ray.util.get_node_ip_address()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    @contextmanager
    def remembering_failure(self) -> Iterator[None]:
        """Keeps any error of the block, so that `check` can raise it for the driver.

        Use this around calls from other workers, since those workers ignore errors.
        """
        try:
            yield
        except Exception as error:
            self._failure = error
            raise
