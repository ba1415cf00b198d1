import gc
import os
import signal

import pytest

# Before anything imports Ray or wandb. Tests that are about wandb turn it on themselves.
os.environ["WANDB_MODE"] = "disabled"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
os.environ.pop("RAY_ADDRESS", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("GOMP_SPINCOUNT", "0")  # A thread that spins takes the core of the test beside it.

# Under nohup, or in a shell's background, the commands that tests start would ignore these.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.browsers"]


@pytest.fixture(autouse=True, scope="session")
def factories_of_the_tests(tmp_path_factory):
    """Keeps the factories that tests train with out of the user's own cache."""
    from paceline.platform.config import known_factories

    known_factories.cache_folder = tmp_path_factory.mktemp("cache").joinpath


def pytest_addoption(parser):
    parser.addoption("--every-pair", action="store_true", help="tests/pairs: give each pair its own run")
    parser.addoption("--pair-seed", type=int, default=0, help="tests/pairs: the seed of the runs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `-n`: a file stays with its fixtures, and one Ray runs at a time, as two starve each other."""
    for item in items:
        starts_ray = item.path.parent.name == "ray" or item.name.startswith(
            ("test_the_example_learns", "test_on_ray")
        )
        item.add_marker(pytest.mark.xdist_group("ray" if starts_ray else item.path.stem))


def pytest_collection_finish():
    """Spares every later garbage collection a search through the objects of torch and the other imports."""
    gc.freeze()
    gc.set_threshold(50_000)  # Hydra and the ONNX exporter make many objects that soon go by themselves.
