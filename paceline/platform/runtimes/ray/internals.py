"""Uses of names and habits which Ray does not document. Nothing fails if one of them is gone."""

import os
import pkgutil
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

from paceline.core.errors import Stopped

CLUSTER_SWITCH = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
# Short of another process, only Ray's key-value store lets a busy actor tell its driver anything.
KEY_VALUE_STORE = "ray.experimental.internal_kv:_internal_kv_"
# The releases of Ray with which `without_monitoring` is tested. Any other starts all its services.
KNOWN_RELEASES = ("2.61.",)
# The raylet needs an agent and ends with it, so one that only reads a pipe from the raylet stands in.
# Like the other services, it must outlast a stop signal that is sent to every process.
NO_DASHBOARD_AGENT = [
    "--dashboard_agent_command=sh -c \"trap '' HUP INT TERM; exec cat\"",
    "--dashboard_agent_listen_port=-1",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
]


@contextmanager
def without_monitoring() -> Iterator[None]:
    """Starts Ray without its autoscaler and its dashboard's processes, which take seconds to import."""
    import ray

    if not ray.__version__.startswith(KNOWN_RELEASES):
        yield
        return
    from ray._private import node, services

    start, find_node = services.start_ray_process, services.get_node

    def start_process(command: list[str], kind: str, *arguments: Any, **options: Any) -> Any:
        return start(command + NO_DASHBOARD_AGENT * (kind == "raylet"), kind, *arguments, **options)

    def find_node_patiently(*arguments: Any) -> Any:
        time.sleep(0.02)  # Ray asks without a pause, which takes a core from the services that it waits for.
        return find_node(*arguments)

    def skip(self: Any, **_: object) -> None:
        self._webui_url = None

    with (
        mock.patch.dict(os.environ, RAY_enable_pipe_based_agent_to_parent_health_check="1"),
        mock.patch.multiple(node.Node, start_monitor=skip, start_api_server=skip),
        mock.patch.multiple(services, start_ray_process=start_process, get_node=find_node_patiently),
    ):
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keeps a Ray that starts within this block off the network.

    Ray reads the environment variable once, on import. This process has already imported Ray, so Ray's copy
    of the value is changed too.
    """
    with mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"), ExitStack() as stack:
        with suppress(AttributeError, ImportError):
            stack.enter_context(mock.patch(CLUSTER_SWITCH, False))
        yield


@contextmanager
def keeping_sigterm_handler() -> Iterator[None]:
    """Restores the SIGTERM handler, which `ray.init` replaces with one that exits without saving."""
    handler = signal.getsignal(signal.SIGTERM)
    terminated = False
    try:
        yield
    except SystemExit:
        terminated = True
    finally:
        if signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)
    if terminated:
        raise Stopped(signal.SIGTERM)


def in_submitted_job() -> bool:
    """Returns whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def write_pulse(beats: int | None) -> None:
    """Publishes the pulse of the actor that this process is, or with None takes it back."""
    import ray

    actor = ray.get_runtime_context().get_actor_id()
    if beats is None:
        _key_value("del", actor)
    else:
        _key_value("put", actor, str(beats))


def read_pulse(actor: object) -> int | None:
    """Returns the pulse that the actor with this handle has published, if any."""
    identity = getattr(actor, "_actor_id", None)
    value = _key_value("get", identity.hex()) if identity else None
    return int(value) if value else None


def _key_value(action: str, actor: str | None, *value: str) -> Any:
    with suppress(Exception):  # Without a pulse, a worker is judged by its answers alone.
        return pkgutil.resolve_name(KEY_VALUE_STORE + action)(f"pulse-{actor}", *value, namespace="paceline")
