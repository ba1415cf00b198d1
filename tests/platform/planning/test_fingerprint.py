import importlib
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from omegaconf import OmegaConf

from paceline.core.naming import name_of
from paceline.platform.config.validation import parse_config
from paceline.platform.planning.fingerprint import code_fingerprint
from tests.support.commands import ROOT
from tests.support.known_answers import Sign

PLANT = '''
import gymnasium as gym
from .physics import GAIN

class Plant(gym.Env):
    """A plant."""
    def step(self, action):
        from plant_tables import LOSS
        return GAIN * action - LOSS

class Shaped(gym.Wrapper):
    pass

gym.register("Plant-v0", entry_point="own_plant.sim:Plant")

if __name__ == "__main__":
    import plant_training
    seed = 0
'''
FILES = {
    "own_plant/__init__.py": "",
    "own_plant/sim.py": PLANT,
    "own_plant/physics.py": "GAIN = 2",
    "plant_tables.py": "LOSS = 1",
    "plant_training.py": "STEPS = 100",
}
SCRIPT = """
import argparse, random
from pathlib import Path
import gymnasium as gym
from tests.platform.planning.test_fingerprint import fingerprint

args = argparse.Namespace(seed=0, gain=2)
TABLE, KINDS, rng, log = Path(__file__).parent / "table.csv", {"a", "b", "c"}, random.Random(), []

def reward(action):
    return action * 3

class Plant(gym.Env):
    made, limit = 0, 5

    def __init__(self, gain):
        Plant.made += 1
        log.append(gain)
        self.parts = TABLE, KINDS, rng, reward

for _ in range(2):
    print(fingerprint(lambda: Plant(args.gain)))
    Plant(1)
"""


def fingerprint(env, **settings):
    env_id = env if isinstance(env, str) else name_of(env)
    config = parse_config({"algo": {"name": "ppo"}, "env": {"id": env_id, **settings}})
    return code_fingerprint(SimpleNamespace(config=config))


@pytest.fixture
def fingerprint_of_files(tmp_path_factory, monkeypatch):
    def of(env="own_plant.sim:Plant", edit=("", ""), **settings):
        folder = tmp_path_factory.mktemp("code")
        (folder / "own_plant").mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(*edit))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            importlib.import_module("own_plant.sim")
            try:
                return fingerprint(env, **settings)
            finally:
                del gym.registry["Plant-v0"]
                for name in [name for name in sys.modules if name.startswith("own_plant")]:
                    del sys.modules[name]

    return of


def test_libraries_are_not_the_users_code():
    assert fingerprint("CartPole-v1", wrappers=["gymnasium.wrappers:TimeAwareObservation"]) is None
    assert fingerprint("gymnasium.envs.classic_control:CartPoleEnv") is None


@pytest.mark.parametrize(
    "naming",
    [{}, {"env": "Plant-v0"}, {"env": "CartPole-v1", "wrappers": [{"name": "own_plant.sim:Shaped"}]}],
)
def test_a_module_counts_with_all_that_it_imports(fingerprint_of_files, naming):
    edits = [("", ""), ("* action", "/ action"), ("GAIN = 2", "GAIN = 3"), ("LOSS = 1", "LOSS = 0")]
    assert len({fingerprint_of_files(edit=edit, **naming) for edit in edits}) == len(edits)


def test_folders_comments_and_training_code_do_not_count(fingerprint_of_files):
    edits = [("", ""), ("A plant.", "A mill."), ("= 2", "= 2  # V"), ("seed = 0", "seed = 1"), ("100", "200")]
    [same] = {fingerprint_of_files(edit=edit) for edit in edits}
    assert len(same) == 12


def test_a_factory_counts_with_the_values_that_it_holds():
    def closing_over(value):
        return lambda: Sign(pay=value)

    def factories():
        values = 1, 100, np.zeros(2000), np.eye(2000)[1000], SimpleNamespace(a=1), SimpleNamespace(a=2)
        yield from map(closing_over, (*values, threading.Lock()))
        yield from (lambda pay=pay: Sign(pay=pay) for pay in (1, 100))
        yield from (partial(gym.make, "Pendulum-v1", g=g) for g in (1, 100))
        yield from (lambda: Sign(pay=1), lambda: Sign(pay=100), lambda: Sign(offset=100))

    found = [fingerprint(factory) for factory in factories()]
    assert len(set(found)) == len(found)
    assert [fingerprint(factory) for factory in factories()] == found


def test_only_the_part_of_a_config_that_a_factory_reads_counts():
    def of(seed, pay):
        config = OmegaConf.create({"seed": seed, "env": {"pay": pay}})
        plain = OmegaConf.to_container(config)
        return fingerprint(lambda: Sign(**config.env)), fingerprint(lambda: Sign(**plain["env"]))

    assert of(0, 1) == of(1, 1) and set(of(0, 1)).isdisjoint(of(0, 2))


def test_a_script_counts_only_as_far_as_its_environment_reads_it(tmp_path):
    def started(folder, *edits):
        (tmp_path / folder).mkdir()
        text = SCRIPT
        for edit in edits:
            text = text.replace(*edit)
        (tmp_path / folder / "train.py").write_text(text)
        return [sys.executable, tmp_path / folder / "train.py"]

    def printed(command):
        return subprocess.check_output(command, env={"PYTHONPATH": str(ROOT)}, text=True).split()

    first, again = printed(started("a"))
    assert first == again
    assert printed(started("b", ("seed=0", "seed=1"), ("def reward", "# Pays.\ndef reward"))) == [first] * 2
    for edit in ("gain=2", "gain=3"), ("* 3", "* 4"), ("0, 5", "0, 6"):
        assert printed(started(edit[1], edit))[0] != first
