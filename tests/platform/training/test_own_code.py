"""A user's wrappers, masks, encoders and algorithms, named on the command line."""

import json
import shutil

import numpy as np
import pytest

import paceline
from paceline.core.errors import UsageError
from paceline.platform.cli import main
from paceline.platform.hub.assignment import PROTOCOL, worker_plan
from paceline.platform.hub.first_weights import first_target
from tests.platform.runtimes.ray.driving import plan_for
from tests.support.commands import ROOT, checkpoint, rows, summary, train

OWN = "tests.support.own_code"
WAREHOUSE = "env.id=examples.warehouse:Warehouse", "algo.encoder=examples.warehouse:FloorEncoder"
MASKS = "env.wrappers=[paceline.envs.wrappers:ActionMask]"


@pytest.mark.parametrize(
    "settings",
    [
        ("algo=rainbow", "env.frame_stack=2", "algo.actor_priorities=true"),
        ("algo=a3c", "env.kwargs.actions=multi"),
        ("algo=ppo",),
    ],
)
def test_no_masked_action_reaches_the_environment(tmp_path, settings):
    assert train(tmp_path, f"env.id={OWN}:Everything", "eval.every=100", *settings) == 0
    assert summary(tmp_path)["updates"] and not any(
        row.get("learner/skipped_updates") for row in rows(tmp_path)
    )


def test_a_mask_that_allows_nothing_ends_the_run(tmp_path, capsys):
    assert train(tmp_path, f"env.id={OWN}:Everything", "env.kwargs.dead_end=true") == 1
    assert "allows no action" in capsys.readouterr().err


def test_taxis_mask_in_info_rules_out_its_penalty(tmp_path):
    assert train(tmp_path, "env.id=Taxi", MASKS, "run.steps=900") == 0
    assert min(episode["return"] for episode in rows(tmp_path, "episodes")) == -200


def test_training_wrappers_leave_evaluation_alone(tmp_path):
    wrappers = f"env.wrappers=[{OWN}:Bonus]", f"env.training_wrappers=[{{name:{OWN}:Bonus,amount:5}}]"
    assert train(tmp_path, *wrappers, "eval.every=200") == 0
    assert {episode["return"] / episode["length"] for episode in rows(tmp_path, "episodes")} == {7}
    assert {row["eval/return"] / row["eval/length"] for row in rows(tmp_path) if "eval/return" in row} == {2}


def test_eval_takes_wrappers_as_train_does(tmp_path, capsys):
    assert train(tmp_path) == 0
    assert (
        main(["eval", str(tmp_path), "eval.max_steps=1", f"env.wrappers=[{{name:{OWN}:Bonus,amount:5}}]"])
        == 0
    )
    assert "Mean return 6 " in capsys.readouterr().out


def test_a_hub_starts_with_its_owners_code():
    plan = plan_for(*WAREHOUSE, f"env.training_wrappers=[{OWN}:Bonus]")
    assert any("custom.module.mix" in name for name in first_target(plan)["arrays"])


def test_a_run_may_share_its_name_with_the_module_beside_it(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/warehouse.py", tmp_path / "depot.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert train(tmp_path / "depot", "env.id=depot:Warehouse", "algo.encoder=depot:FloorEncoder") == 0
    assert main(["eval", str(tmp_path / "depot")]) == 0


def test_a_users_algorithm_comes_from_a_config_file_and_resumes_exactly(tmp_path):
    (tmp_path / "mine.yaml").write_text("algo:\n  name: examples.munchausen:Munchausen\n  bonus: 0.5\n")
    own = (
        f"--config-dir={tmp_path}",
        "--config-name=mine",
        "checkpoint.replay=true",
        "run.resume=true",
        *WAREHOUSE,
    )
    for folder, steps in (("whole", 400), ("halves", 192), ("halves", 400)):
        assert train(tmp_path / folder, *own, f"run.steps={steps}") == 0
    whole, halves = (checkpoint(tmp_path / folder) for folder in ("whole", "halves"))
    assert whole.manifest["config"]["algo"]["bonus"] == 0.5
    np.testing.assert_equal(halves.read("policy"), whole.read("policy"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["env.wrappers=[os:system]"], "no Wrapper class named 'system'"),
        (["env.wrappers=[TimeLimit]"], "as module:Class"),
        ([f"env.wrappers=[{{name:{OWN}:Bonus,amont:5}}]"], "'amont'"),
        ([MASKS, "env.native_vector=true"], "ordinary environments"),
        (["env.training_wrappers=[gymnasium.wrappers:TimeAwareObservation]"], "Use env.wrappers"),
        (["env.id=os:system"], "Python's own library"),
        (["algo.encoder=nowhere:Encoder"], "Cannot import 'nowhere'"),
        (["algo.encoder=examples.warehouse:FloorEncoder"], "shapes is {'observation': (4,)}"),
        (["algo.encoder=torch.nn:Identity"], "should return one tensor"),
        (["algo=examples.munchausen:Model"], "no Algorithm class"),
        (["algo=examples.munchausen:Munchausen", "algo.bonnus=1"], "Did you mean algo.bonus"),
        (
            [f"env.id={OWN}:Everything", "env.kwargs.actions=multi", "algo=rainbow"],
            "Use algo=a3c or algo=ppo",
        ),
        ([f"env.id={OWN}:Everything", "algo.convolutions=[[4,9,1]]"], "leave nothing of a 6x7 image"),
        (
            ["algo=paceline.kit:Algorithm"],
            "Define its buffer, defaults, make_learner, make_policy, action_kinds",
        ),
        ([WAREHOUSE[0], "env.eval_kwargs.size=8"], "env.eval_kwargs change the observations"),
        (["algo=ppo", "actors.envs=3"], "made of whole chunks"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, capsys, settings, message):
    assert train(tmp_path / "run", *settings) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_a_run_cannot_bring_its_own_encoder_but_its_owner_can_name_it_again(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/warehouse.py", tmp_path / "smuggled.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert train(tmp_path, WAREHOUSE[0], "algo.encoder=smuggled:FloorEncoder") == 0
    with pytest.raises(UsageError, match="inside the run's own folder"):
        paceline.load(tmp_path)
    moved = WAREHOUSE[1]
    assert main(["eval", str(tmp_path), moved]) == 0
    assert isinstance(paceline.load(tmp_path, settings=dict([moved.split("=")])), paceline.Agent)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": {"name": "trap:Algorithm"}},
        {"algo": {"encoder": "trap:Encoder"}},
        {"env": {"wrappers": ["trap:Wrapper"]}},
        {"env": {"training_wrappers": [{"name": "trap:Wrapper"}]}},
    ],
    ids=json.dumps,
)
def test_a_hub_cannot_make_a_worker_import_code(tmp_path, monkeypatch, settings):
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UsageError, match="If you trust it"):
        worker_plan({"protocol": PROTOCOL, "settings": settings}, {}, "worker")
