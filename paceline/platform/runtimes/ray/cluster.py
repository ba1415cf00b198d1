"""Joins a Ray cluster, or starts a private one that listens only on the loopback address."""

import importlib.metadata
import logging
import os
import secrets
import signal
import site
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from paceline.core.errors import Stopped, UsageError
from paceline.platform.config.user_code import named_code
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.ray.home import REAL_HOME_VARIABLE
from paceline.platform.runtimes.ray.internals import in_submitted_job, loopback_only
from paceline.platform.runtimes.ray.shutdown import ending_children_of

# The process has a single token, because Ray remembers it and a sweep starts Ray several times in a row.
EMBEDDED_TOKEN = secrets.token_hex(32)


def on_cluster(address: str | None) -> bool:
    """Returns whether the run will use a Ray cluster that it does not start itself."""
    return _session_open() or _address(address) is not None


def _session_open() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _address(given: str | None) -> str | None:
    """Returns the given address, or else RAY_ADDRESS, in which `ray job submit` passes its cluster."""
    return given or os.environ.get("RAY_ADDRESS") or None


@contextmanager
def ray_session(*plans: Plan, jobs: int = 1) -> Iterator[None]:
    """Connects to Ray for the duration of the block. A session that is already open is left alone.

    With no cluster to join, this starts a private one with enough CPUs for `jobs` of these runs at once.
    """
    if _session_open():
        yield
        return
    address = _address(plans[0].config.runtime.address)
    # Without this, a process under `uv run` makes Ray upload the whole working directory.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    with tempfile.TemporaryDirectory(prefix="paceline-") as scratch:
        earlier = set(psutil.Process().children())
        services: set[psutil.Process] = set()
        try:
            with _keeping_sigterm_handler():
                if address is None:
                    cpus = max(plan.config.actors.count * plan.config.actors.cpus for plan in plans)
                    _start_embedded(jobs * cpus, Path(scratch))
                    services = set(psutil.Process().children()) - earlier
                else:
                    _join(plans, address)
            yield
        finally:
            with ending_children_of(services):
                ray.shutdown()


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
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


def _start_embedded(cpus: float, home: Path) -> None:
    import ray

    # A Ray head asks cloud metadata addresses which provider it runs on, unless this file is in its home.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {
        "HOME": str(home),
        REAL_HOME_VARIABLE: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": EMBEDDED_TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",  # There is no Ray dashboard to show the metrics.
    }
    with mock.patch.dict(os.environ, environment), loopback_only():
        ray.init(
            address="local",
            # These CPUs are logical, so every requested actor runs, however few cores the machine has.
            num_cpus=max(1, int(cpus + 0.999)),
            # Whoever installed torch's CPU build does not mean the learner to take this machine's GPU.
            num_gpus=0 if importlib.metadata.version("torch").endswith("+cpu") else None,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


def _join(plans: Sequence[Plan], address: str) -> None:
    import ray

    # Under `ray job submit` the working directory is already on its way to the workers.
    modules = [] if in_submitted_job() else sorted({path for plan in plans for path in _local_modules(plan)})
    try:
        ray.init(
            address, logging_level=logging.ERROR, runtime_env={"py_modules": modules} if modules else None
        )
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UsageError(
            f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0]} "
            "Check the address and the token, or unset runtime.address and RAY_ADDRESS to run here."
        ) from error


def _local_modules(plan: Plan) -> list[str]:
    """Returns the paths of the user's code that is not installed, and so would be missing on other nodes."""
    entry_point = plan.source.spec.entry_point
    defined_in = entry_point.partition(":")[0] if isinstance(entry_point, str) else entry_point.__module__
    modules = [defined_in, *(name.rpartition(":")[0] for _, name in named_code(plan.settings()))]
    names = {module.partition(".")[0] for module in modules}
    paths = []
    for name in sorted(names - {"", "__main__", "paceline"}):
        module = sys.modules.get(name)
        location = next(iter(getattr(module, "__path__", [])), None) or getattr(module, "__file__", None)
        if location and not {"site-packages", "dist-packages"} & set(Path(location).parts):
            paths.append(location)
    return paths
