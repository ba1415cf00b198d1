from contextlib import ExitStack, closing

import pytest

from paceline.platform.runtimes.ray.cluster import ray_session
from tests.platform.runtimes.ray.driving import Drive, plan_for, workers
from tests.support.commands import wait_until

KINDS = "ActorWorker", "ShardWorker", "LearnerWorker", "ServerWorker"


@pytest.fixture(scope="module")
def cluster():
    """One embedded Ray for a module's tests, with four logical CPUs and a 100 MB object store."""
    from ray._private import ray_constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_constants, "DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", 100_000_000)
        with ray_session(plan_for("actors.count=4")):
            yield


@pytest.fixture
def drive(cluster):
    from paceline.platform.runtimes.ray.runtime import RayRuntime

    # Tests pick their victims by process name, and an earlier test's workers take up to 5 s to exit.
    wait_until(lambda: not any(map(workers, KINDS)))
    with ExitStack() as stack:
        yield lambda *overrides: Drive(stack.enter_context(closing(RayRuntime(plan_for(*overrides)))))
