"""Joins a Ray cluster, or starts a private one that listens only on the loopback address."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from paceline.core.errors import UsageError
from paceline.platform.config.user_code import named_code
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.ray.embedded import embedded_ray
from paceline.platform.runtimes.ray.import_paths import job_config
from paceline.platform.runtimes.ray.internals import in_submitted_job, keeping_sigterm_handler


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

    if address is None:
        with embedded_ray(jobs * max(plan.config.actors.count * plan.config.actors.cpus for plan in plans)):
            yield
        return
    try:
        with keeping_sigterm_handler():
            _join(plans, address)
        yield
    finally:
        ray.shutdown()


def _join(plans: Sequence[Plan], address: str) -> None:
    import ray

    # Under `ray job submit` the working directory is already on its way to the workers.
    modules = [] if in_submitted_job() else sorted({path for plan in plans for path in _local_modules(plan)})
    try:
        ray.init(
            address,
            job_config=job_config(private=False),  # type: ignore[arg-type]  # Ray takes None too.
            logging_level=logging.ERROR,
            runtime_env={"py_modules": modules} if modules else None,
        )
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UsageError(
            f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0]} "
            "Check the address and the token, or unset runtime.address and RAY_ADDRESS to run here."
        ) from error


def _local_modules(plan: Plan) -> list[str]:
    """Returns the paths of Paceline and of the user's code that is not installed, which nodes may lack."""
    entry_point = plan.source.spec.entry_point or plan.source.spec.vector_entry_point
    defined_in = entry_point.partition(":")[0] if isinstance(entry_point, str) else entry_point.__module__
    modules = [defined_in, *(name.rpartition(":")[0] for _, name in named_code(plan.settings()))]
    names = {module.partition(".")[0] for module in modules}
    paths = []
    for name in sorted(names - {"", "__main__", "paceline"}):
        module = sys.modules.get(name)
        location = next(iter(getattr(module, "__path__", [])), None) or getattr(module, "__file__", None)
        if location and not {"site-packages", "dist-packages"} & set(Path(location).parts):
            paths.append(location)
    return [*paths, str(Path(__file__).parents[3])]  # A node may have another version installed.
