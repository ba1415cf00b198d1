import contextlib
import importlib.util
import os
import shutil
import warnings

import gymnasium as gym
import pytest

import paceline.envs  # noqa: F401
from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.install import PREFIX_VARIABLE, find_install
from tests.envs.torcs.support import RunningServer
from tests.support.commands import ROOT, require


@pytest.fixture(autouse=True)
def no_unexpected_recovery():
    """The environment survives a simulator crash with a warning, so tests make that warning an error."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*TORCS", RuntimeWarning)
        yield


@pytest.fixture(scope="session")
def install():
    try:
        return find_install()
    except UsageError:
        require(False, "TORCS")


@pytest.fixture
def xvfb():
    require(shutil.which("Xvfb"), "Xvfb")


@pytest.fixture
def gym_torcs_package(install):
    require(importlib.util.find_spec("gym_torcs"), "the gym-torcs package")


@pytest.fixture
def closing():
    """Returns a function whose argument is closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def make(install, closing):
    return lambda **keywords: closing(gym.make("paceline/Torcs-v0", **keywords))


@pytest.fixture
def serve(install, closing):
    return lambda *arguments: closing(RunningServer(*arguments))


@pytest.fixture
def probes_importable(monkeypatch):
    """Lets a simulator process host the classes in probes.py."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


@pytest.fixture
def altered_car(install, tmp_path, monkeypatch):
    """Switches to a TORCS whose car1-trb1 is described by `change(its real description)`."""

    def alter(change):
        (tmp_path / "lib").mkdir()
        (tmp_path / "lib/torcs").symlink_to(install.libraries)
        data = tmp_path / "share/games/torcs"
        car = data / "cars/car1-trb1/car1-trb1.xml"
        car.parent.mkdir(parents=True)
        car.write_bytes(change(install.car_file("car1-trb1").read_bytes()))
        for folder in ("tracks", "categories", "data"):
            (data / folder).symlink_to(install.data / folder)
        monkeypatch.setenv(PREFIX_VARIABLE, str(tmp_path))

    return alter
