"""Stored runs of formats 1 and 2, for the rules that the fixtures do not show."""

import json

import numpy as np
import pytest
import torch
import yaml

import paceline
from paceline.core.task import Field, Task
from paceline.learners.common.inputs import Inputs
from paceline.learners.common.tensors import to_tensors
from paceline.platform.cli import main
from paceline.platform.planning.resolve import resolve
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.migrations import upgraded_manifest, upgraded_state
from tests.support.commands import ROOT, checkpoint, summary, train
from tests.support.input_envs import KNOWN

FIXTURES = ROOT / "tests/fixtures"
ADDED = "precise_observations", "normalize_images", "mask_actions", "bounded_critic"


def first_manifest(run):
    return json.loads(next((FIXTURES / run).glob("checkpoints/state-*/manifest.json")).read_text())


def as_format_2(folder):
    """Takes out of a run that does not normalise what format 2 lacked."""
    for path in folder.glob("checkpoints/*/manifest.json"):
        manifest = json.loads(path.read_text()) | {"format": 2}
        if config := manifest.get("config"):
            config["algo"] = {key: value for key, value in config["algo"].items() if key not in ADDED}
            config["algo"]["revision"] = manifest["task"]["revision"] = 2
            del config["env"]["leave_out"], manifest["task"]["raw_images"]
            for part in manifest["spaces"][0].get("parts", ()):
                part[1] = {"kind": "Unused"} if part[1]["kind"] == "Sequence" else part[1]
        path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("floor", [None, np.float32([1e-30, 1e-30, 1e-30, 4e-14])])
def test_old_statistics_standardise_as_they_did_and_go_on_learning(floor):
    """The third input is a code that was never set, and the fourth a load that never varied."""
    mean, variance = np.float32([3, 0.25, 0, 1]), np.float32([1e-9, 0.1875, 0, 0])
    old = {"count": np.array(100.0), "mean": mean, "variance": variance} | (
        {} if floor is None else {"floor": floor}
    )
    state = upgraded_state({"arrays": {f"inputs.{name}": array for name, array in old.items()}}, 2)
    model = torch.nn.ModuleDict(
        {"inputs": Inputs(Task({"vector": Field((4,), "float32")}, 2, True, codes=((1, 2),)), True)}
    )
    assert {name: (a.dtype, a.shape) for name, a in to_tensors(state["arrays"]).items()} == {
        name: (a.dtype, a.shape) for name, a in model.state_dict().items()
    }
    model.load_state_dict(to_tensors(state["arrays"]))
    seen = np.float32([[3.0001, 1, 0, 1], [9, 0, 0, 1]])
    expected = ((seen - mean) / np.sqrt(variance + (1e-8 if floor is None else floor))).clip(-10, 10)
    probe = {"vector": torch.from_numpy(seen + np.float32([0, 0, 1, 1e-4]))}
    np.testing.assert_allclose(model["inputs"](probe)["vector"], expected, rtol=1e-5)
    model["inputs"].observe(probe)
    assert (model["inputs"](probe)["vector"][:, 2:] > 0).all()


def test_the_first_rules_become_settings_only_where_they_mattered():
    plain, unusual = first_manifest("format-1/a3c"), first_manifest("format-1/a3c")
    unusual["task"]["fields"]["image0"] = {"shape": [1, 5, 5], "dtype": "float32", "scale": 1.0}
    unusual["config"]["algo"] |= {"revision": 1, "normalize_rewards": True}
    for manifest, expected in ((plain, [False, True, True]), (unusual, [True, False, False])):
        upgraded = upgraded_manifest(manifest, pytest.fail)
        algo = upgraded["config"]["algo"]
        assert [
            algo[name] for name in ("normalize_rewards", "normalize_images", "bounded_critic")
        ] == expected
        assert "revision" not in algo and upgraded["task"]["raw_images"] is not algo["normalize_images"]


@pytest.mark.parametrize("own", [{}, {"stack_num": 2, "episodic_life": True}])
def test_an_envpool_atari_run_keeps_the_game_that_it_was_trained_on(own):
    """Format 2 left a pool with EnvPool's defaults, where a new run gets those of `ALE/`."""
    manifest = first_manifest("format-2/rainbow")
    manifest["config"]["env"] |= {"id": "EnvPool/Pong-v5", "kwargs": own}
    config = upgraded_manifest(manifest, pytest.fail)["config"]
    first = {"stack_num": 4, "repeat_action_probability": 0.0, "use_fire_reset": True}
    assert config["env"]["kwargs"] == first | own
    old, new = resolve(config), resolve({"env": {"id": "EnvPool/Pong-v5"}})
    assert (old.spaces[0].shape[0], old.task.frame_stack) == (own.get("stack_num", 4), 1)
    assert (new.spaces[0].shape[0], new.task.frame_stack) == (1, 4)
    manifest["config"]["env"]["id"] = "EnvPool/CartPole-v1"
    assert upgraded_manifest(manifest, pytest.fail)["config"]["env"]["kwargs"] == own


@pytest.mark.parametrize("run", ["format-1/td3", "format-2/td3"])
def test_an_old_best_policy_knows_its_step(run):
    best = Checkpoints(FIXTURES / run, pytest.fail).best()
    assert best.manifest["step"] == best.read("policy")["env_steps"] > 0


@pytest.mark.parametrize(
    ("env", "blind", "observation"),
    [(f"{KNOWN}:Jobs", "env.leave_out=[jobs]", {"left": [7]}), ("Taxi", "algo.mask_actions=false", 3)],
)
def test_a_run_that_missed_a_part_or_a_mask_still_opens(tmp_path, env, blind, observation):
    settings = f"env.id={env}", "algo=ppo", "algo.normalize_observations=false"
    assert train(tmp_path, *settings, blind) == 0
    action = paceline.load(tmp_path).act(observation)
    as_format_2(tmp_path)
    assert paceline.load(tmp_path).act(observation) == action
    assert (
        main(["eval", str(tmp_path)]) == train(tmp_path, *settings, "run.resume=true", "run.steps=300") == 0
    )
    assert summary(tmp_path)["env_steps"] >= 300


@pytest.mark.parametrize("stored", ["format-1/rainbow", "format-2/rainbow"])
def test_a_new_run_from_an_old_config_file_has_todays_rules(tmp_path, stored):
    assert train(tmp_path, f"--config-dir={FIXTURES / stored}", "--config-name=config", "run.steps=50") == 0
    algo = yaml.safe_load((tmp_path / "config.yaml").read_text())["algo"]
    assert (algo["normalize_rewards"], algo["precise_observations"], algo["noisy_epsilon"]) == (
        True,
        True,
        0.05,
    )
    assert "revision" not in algo and checkpoint(tmp_path).manifest["format"] == 3


def test_asking_for_the_first_rules_is_refused(tmp_path, capsys):
    assert train(tmp_path, "algo.revision=1") == 2
    assert "Unknown setting 'algo.revision'" in capsys.readouterr().err


def test_a_stored_team_whose_members_predate_unbounded_actions_resumes(tmp_path):
    team = "env.id=tests.support.games:Duel", "algo=ppo", "algo.policies={r:red,b:blue}"
    assert train(tmp_path, *team) == 0
    for path in tmp_path.glob("checkpoints/state-*/manifest.json"):
        manifest = json.loads(path.read_text())
        for task in (manifest["task"], *manifest["task"]["members"].values()):
            del task["unbounded"]
        path.write_text(json.dumps(manifest))
    assert train(tmp_path, *team, "run.resume=true", "run.steps=400") == 0
    assert summary(tmp_path)["env_steps"] >= 400
