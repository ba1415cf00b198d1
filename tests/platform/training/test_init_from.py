"""Which weights `run.init_from` takes, and how a stored policy meets spaces whose keys have changed."""

import shutil

import numpy as np
import pytest

import paceline
from paceline.platform.storage.checkpoints import Checkpoints
from tests.platform.training.test_inputs import QUICK, returns
from tests.support.commands import checkpoint, events, rows, train
from tests.support.input_envs import INPUTS, KNOWN

PANEL = f"env.id={INPUTS}:Panel", *QUICK
SWAPPED = "env.kwargs.observed=[other,cue]", "env.kwargs.acted=[denial,answer]"
UNTRAINED = "run.steps=8", "algo.batch_size=64", "actors.envs=2"


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    assert train(folder, *PANEL, "run.steps=2500") == 0
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        SWAPPED,
        ("env.kwargs.observed=[extra,other,cue]",),
        ("env.kwargs.observed=[cue]",),
        ("env.kwargs.observed=[extra,cue]",),
        ("env.kwargs.observed=[camera,cue]", "algo.convolutions=[[2,3,1]]"),
        ("env.frame_stack=2",),
    ],
)
def test_inputs_and_actions_are_matched_by_key(tmp_path, capsys, panel, changes):
    assert train(tmp_path, *PANEL, *changes, f"run.init_from={panel}", *UNTRAINED) == 0
    assert returns(capsys, tmp_path) == [10] * 10


def test_another_order_of_keys_changes_nothing_in_an_evaluation_or_a_resume(tmp_path, capsys, panel):
    assert returns(capsys, panel, *SWAPPED) == [10] * 10
    folder = shutil.copytree(panel, tmp_path / "run")
    before = len(rows(folder, "episodes"))
    assert train(folder, *PANEL, *SWAPPED, "run.resume=true", "run.steps=3000", "algo.lr=1e-5") == 0
    assert np.mean([episode["return"] for episode in rows(folder, "episodes")[before + 16 :]]) > 8
    assert returns(capsys, folder) == [10] * 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("env.kwargs.observed=[cue,other,extra]", "without the observation's extra"),
        ("env.kwargs.acted=[answer,veto]", "other observations or actions"),
    ],
)
def test_a_resume_refuses_other_keys(tmp_path, capsys, panel, change, words):
    assert train(shutil.copytree(panel, tmp_path / "run"), *PANEL, change, "run.resume=true") == 2
    assert words in capsys.readouterr().err


def test_an_image_keeps_its_layers_when_the_one_before_it_goes(tmp_path):
    old, new, settings = tmp_path / "old", tmp_path / "new", (*PANEL, "algo.convolutions=[[2,3,1]]")
    assert train(old, *settings, "env.kwargs.observed=[camera_a,camera_b,cue]", "run.steps=256") == 0
    assert (
        train(new, *settings, "env.kwargs.observed=[cue,camera_b]", f"run.init_from={old}", *UNTRAINED) == 0
    )
    before, after = (checkpoint(folder).read("policy")["arrays"] for folder in (old, new))
    np.testing.assert_array_equal(
        *(arrays[f"encoder.convolutions.image{i}.0.weight"] for arrays, i in ((before, 1), (after, 0)))
    )
    np.testing.assert_array_equal(after["policy.layers.0.weight"], before["policy.layers.0.weight"][:, 18:])
    assert "That run also observed camera_a" in events(new) and "did not fit" not in events(new)


def test_the_best_policy_is_taken_unless_the_latest_is_asked_for(tmp_path, capsys):
    old, settings = tmp_path / "old", (f"env.id={KNOWN}:Collapses", *QUICK)
    flip = "env.curriculum={flip:[[1500,0],[1501,1]]}"
    assert train(old, *settings, flip, "run.steps=6000", "eval.every=1000") == 0
    best, latest = Checkpoints(old, pytest.fail).best(), checkpoint(old)
    for name, bundle, words in [("best", best, "its best policy"), ("latest", latest, "its latest weights")]:
        new, weights = tmp_path / name, bundle.read("policy")
        assert (
            train(new, *settings, f"run.init_from={old}", f"run.init_latest={bundle is latest}", *UNTRAINED)
            == 0
        )
        taken = checkpoint(new).read("policy")["arrays"]
        np.testing.assert_equal({key: taken[key] for key in weights["arrays"]}, weights["arrays"])
        assert f"{words}, of step {weights['env_steps']:,}." in events(new)
    assert np.mean(returns(capsys, tmp_path / "latest")) < np.mean(returns(capsys, tmp_path / "best")) == 10


def test_the_best_policy_gets_copies_of_itself_and_the_latest_critics(tmp_path):
    old, new, settings = tmp_path / "old", tmp_path / "new", ("algo=td3", "env=pendulum")
    assert train(old, *settings, "eval.every=100") == 0
    shutil.copytree(old, tmp_path / "early")
    assert train(old, *settings, "eval.every=100", "run.resume=true", "run.steps=400") == 0
    for best in old.glob("checkpoints/best-*"):
        shutil.rmtree(best)
    for best in tmp_path.glob("early/checkpoints/best-*"):
        shutil.copytree(best, old / "checkpoints" / best.name)
    assert train(new, *settings, f"run.init_from={old}", "run.steps=8") == 0
    latest, taken = (checkpoint(folder).read("state")["learner"]["tensors"] for folder in (old, new))
    for name, array in Checkpoints(old, pytest.fail).best().read("policy")["arrays"].items():
        np.testing.assert_array_equal(taken[f"model.{name}"], array)
        if name.startswith("actor."):
            np.testing.assert_array_equal(taken[name.replace("actor", "target_actor.network")], array)
    assert not np.array_equal(taken["model.inputs.mean"], latest["model.inputs.mean"])
    np.testing.assert_array_equal(taken["critics.weights.0"], latest["critics.weights.0"])
    assert "Its critics are the latest, of step 400" in events(new)
    assert paceline.load(new).act([1, 0, 0]) == paceline.load(old).act([1, 0, 0])
