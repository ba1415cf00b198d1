"""ONNX files against `paceline.load`, run by onnxruntime where neither Paceline nor torch can be imported."""

import subprocess
import sys

import numpy as np
import pytest

import paceline
from paceline.platform.cli import main
from tests.support.commands import ROOT, train
from tests.support.own_code import Everything

EVERYTHING = "env.id=tests.support.own_code:Everything", "algo.normalize_observations=true", "algo.lr=0.003"
RUN_ALONE = """
import sys
sys.modules["torch"] = sys.modules["paceline"] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
numpy.save("actions.npy", session.run(["action"], dict(numpy.load("inputs.npz")))[0])
"""


def exported_actions(folder, inputs):
    assert main(["export", str(folder), "--out", str(folder / "policy.onnx")]) == 0
    assert str(ROOT).encode() not in (folder / "policy.onnx").read_bytes()
    np.savez(folder / "inputs.npz", **inputs)
    subprocess.run([sys.executable, "-c", RUN_ALONE], cwd=folder, check=True)
    return np.load(folder / "actions.npy")


def by_input_name(observations):
    flat = [{**o, **{f"rest.{i}": part for i, part in enumerate(o.get("rest", ()))}} for o in observations]
    return {f"observation.{key}": np.array([o[key] for o in flat]) for key in flat[0] if key != "rest"}


@pytest.mark.parametrize(
    ("algo", "actions"),
    [
        ("rainbow", "discrete"),
        ("td3", "box"),
        ("td7", "box"),
        ("sac", "box"),
        ("a3c", "box"),
        ("ppo", "multi"),
    ],
)
def test_every_algorithm_exports_the_actions_that_load_gives(tmp_path, algo, actions):
    assert train(tmp_path, f"algo={algo}", *EVERYTHING, f"env.kwargs.actions={actions}") == 0
    env, agent = Everything(actions), paceline.load(tmp_path)
    observations = [env.reset(seed=seed)[0] for seed in range(50)]
    expected = np.array([agent.act(observation) for observation in observations])
    got = exported_actions(tmp_path, by_input_name(observations))
    assert len(np.unique(expected, axis=0)) > 2
    assert (got.dtype, got.shape) == (env.action_space.dtype, (50, *env.action_space.shape))
    np.testing.assert_allclose(got, expected, atol=1e-3)


def test_stacked_frames_are_an_axis_of_the_input(tmp_path):
    assert train(tmp_path, "algo=td3", "env=pendulum", "env.frame_stack=3") == 0
    frames, agent = np.random.default_rng(0).normal(size=(4, 3)).astype("f4"), paceline.load(tmp_path)
    expected = [agent.act(frame) for frame in frames]
    agent.reset()
    assert agent.act(frames[0]) == expected[0]
    stacks = frames[np.array([[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]])]
    np.testing.assert_allclose(exported_actions(tmp_path, {"observation": stacks}), expected, atol=1e-5)


def test_a_users_encoder_and_algorithm_go_into_the_file(tmp_path):
    from examples.warehouse import Warehouse

    own = "env.id=examples.warehouse:Warehouse", "algo.encoder=examples.warehouse:FloorEncoder"
    assert train(tmp_path, "algo=examples.munchausen:Munchausen", "algo.encoder_kwargs.width=5", *own) == 0
    observations = [Warehouse().reset(seed=seed)[0] for seed in range(50)]
    inputs = by_input_name(observations)
    batch = {name.removeprefix("observation."): array for name, array in inputs.items()}
    np.testing.assert_array_equal(exported_actions(tmp_path, inputs), paceline.load(tmp_path).act(batch))


def test_a_folder_without_a_run_or_a_place_to_write_is_refused(tmp_path, capsys):
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "policy.onnx")]) == 2
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "missing/policy.onnx")]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "no checkpoint" in first and "Cannot write" in second


@pytest.mark.parametrize(("algo", "actions"), [("ppo", "mixed"), ("a3c", "integers"), ("td3", "count")])
def test_each_part_of_an_action_is_an_output(tmp_path, algo, actions):
    import onnxruntime

    assert (
        train(tmp_path, f"algo={algo}", "env.id=tests.support.habits:Aims", f"env.kwargs.actions={actions}")
        == 0
    )
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "policy.onnx")]) == 0
    session, batch = (
        onnxruntime.InferenceSession(tmp_path / "policy.onnx"),
        np.linspace(-3, 3, 40, dtype="f4")[:, None],
    )
    got = dict(
        zip(
            [output.name for output in session.get_outputs()],
            session.run(None, {"observation": batch}),
            strict=True,
        )
    )
    assert got.pop("valid").all()
    action = paceline.load(tmp_path).act(batch)
    expected = {"action": action}
    if actions == "mixed":
        expected = {
            "action.gear": action["gear"],
            "action.pedals.0": action["pedals"][0],
            "action.pedals.1": action["pedals"][1],
        }
    assert {name: part.dtype for name, part in got.items()} == {
        name: part.dtype for name, part in expected.items()
    }
    for name, part in expected.items():
        np.testing.assert_allclose(got[name], part, atol=1e-4)
