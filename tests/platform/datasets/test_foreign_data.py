"""Datasets with unusual keys, flags, types and versions are read rightly, or refused with the cause."""

from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from minari import MinariDataset
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import paceline
from paceline.core.errors import UsageError
from paceline.platform.cli import main
from paceline.platform.planning.resolve import resolve
from tests.support.commands import ROOT, train
from tests.support.known_answers import OneStep, Sign, SlashKey, write_overrun
from tests.support.known_data import HERE, Boxed

KNOWN, STORED = "tests.support.known_answers", ROOT / "tests/fixtures/minari-0.5"


def batch_of(folder, env, **kwargs):
    settings = {"env": {"id": env, "kwargs": kwargs}, "algo": {"name": "rainbow", "gamma": 0.5, "n_step": 1}}
    return resolve(settings | {"data": {"path": str(folder)}, "replay": {"compress": False}}).dataset.unpack()


def write(folder, env, observations, **columns):
    """Writes one episode of two steps with Minari itself."""
    steps = {
        "actions": [0, 1],
        "rewards": [1.0, 2.0],
        "terminations": [False] * 2,
        "truncations": [False] * 2,
    }
    storage = MinariStorage.new(folder, env.observation_space, env.action_space)
    storage.update_episodes([EpisodeBuffer(observations=observations, **steps | columns)])
    return folder


def test_an_episode_ends_at_its_first_termination(tmp_path, capsys):
    write_overrun(tmp_path)
    batch = batch_of(tmp_path, f"{KNOWN}:OneStep")
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1] * 20, [0] * 20)
    assert "40 of the 60 steps of data.path" in capsys.readouterr().err


def test_an_episode_ends_at_its_first_truncation_whatever_follows(tmp_path):
    flags = {"truncations": [1, 0], "terminations": [0, 1]}
    batch = batch_of(write(tmp_path, OneStep, np.float32([[0], [1], [np.nan]]), **flags), f"{KNOWN}:OneStep")
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1], [0.5])


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"actions": [1, 2]}, r"takes the action 2, which is not in Discrete\(2\)"),
        ({"actions": [0.5, 1]}, "takes the action 0.5"),
        ({"actions": [0, 1, 0]}, "has 2 rewards, so it needs as many actions"),
    ],
)
def test_actions_that_cannot_have_been_taken_are_refused(tmp_path, columns, words):
    with pytest.raises(UsageError, match=words):
        batch_of(write(tmp_path, OneStep, np.zeros((3, 1)), **columns), f"{KNOWN}:OneStep")


def test_a_recording_of_bytes_is_refused_for_floats(tmp_path, capsys):
    env, data = f"env.id={KNOWN}:Picture", tmp_path / "data"
    assert main(["record", f"{KNOWN}:read_picture", env, "--out", str(data)]) == 0
    assert train(tmp_path / "run", env, "env.kwargs.floats=true", f"data.path={data}") == 2
    assert "uint8" in (message := capsys.readouterr().err) and "float32" in message


@pytest.mark.parametrize(
    ("shape", "recorded", "wanted", "fits"),
    [
        ([6, 6, 1], (1, "float32"), (255, "uint8"), False),
        ([6, 6, 1], (1, "float32"), (255, "float32"), False),
        ([6, 6, 1], (1, "uint8"), (255, "uint8"), False),
        ([2], (360, "float32"), (6.3, "float32"), False),
        ([6, 6, 1], (255, "uint8"), (255, "float32"), True),
        ([2], (9, "float64"), (9, "float32"), True),
        ([2], (9, "float32"), (np.inf, "float32"), True),
        ([2], (9, "float32"), (8, "float32"), True),
    ],
)
def test_other_types_and_bounds_fit_unless_they_mean_other_units(tmp_path, shape, recorded, wanted, fits):
    write(tmp_path, Boxed(shape, *recorded), np.full((3, *shape), *recorded))
    kwargs = {"shape": shape, "high": wanted[0], "dtype": wanted[1]}
    if fits:
        assert all(
            (part == recorded[0]).all() for part in batch_of(tmp_path, f"{HERE}:Boxed", **kwargs)[0].values()
        )
    else:
        with pytest.raises(UsageError, match="does not fit the environment"):
            batch_of(tmp_path, f"{HERE}:Boxed", **kwargs)


def test_a_key_with_a_slash_is_recorded_and_learned_from(tmp_path):
    env, data = f"{KNOWN}:SlashKey", tmp_path / "data"
    assert main(["record", f"{KNOWN}:read_angle", f"env.id={env}", "--out", str(data), "--episodes=30"]) == 0
    settings = {"actors.count": 0, "data.path": data, "run.updates": 150, "run.dir": tmp_path / "run"}
    assert paceline.train(env, settings | {"runtime": "inline", "algo.hidden": [16]}).eval_return == 1


def test_a_key_with_a_slash_is_read_as_minari_wrote_it(tmp_path):
    write(tmp_path, SlashKey, {"arm/angle": np.float32([[0], [1], [0]])})
    assert batch_of(tmp_path, f"{KNOWN}:SlashKey").observation["vector"].tolist() == [[0], [1]]


@pytest.mark.parametrize("keys", ["numbers", "paths"])
def test_any_keys_come_back_in_their_places(tmp_path, keys):
    env = f"env.id={HERE}:Keyed", f"env.kwargs.keys={keys}"
    assert main(["record", f"{HERE}:repeat_first", *env, "--out", str(tmp_path)]) == 0
    batch = batch_of(tmp_path, f"{HERE}:Keyed", keys=keys)
    seen = batch.observation["vector"]
    np.testing.assert_array_equal(seen, batch.action[:, None] + np.arange(seen.shape[1]))
    assert batch.reward.tolist() == [1] * 10 and set(batch.action) == {0, 1}
    assert len(MinariDataset(tmp_path / "data")[0].observations) == seen.shape[1]


def test_keys_that_would_share_a_name_are_refused(tmp_path, capsys):
    env = f"env.id={HERE}:Keyed", "env.kwargs.keys=alike"
    assert main(["record", f"{HERE}:repeat_first", *env, "--out", str(tmp_path)]) == 2
    assert "stored under one name" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["0.5.2-raw", "0.5.3-jpeg"])
def test_the_pictures_of_minari_0_5_are_read(name):
    batch = batch_of(STORED / name, f"{HERE}:Boxed", shape=[32, 32])
    for seen, greys in ((batch.observation, [40, 120]), (batch.next_observation, [120, 200])):
        assert [np.unique(picture).item() for picture in seen["image0"]] == greys


def test_a_grid_that_minari_damaged_as_jpeg_is_refused():
    with pytest.raises(UsageError, match="as JPEG, although it is no picture"):
        batch_of(STORED / "0.5.3-grid", f"{HERE}:Boxed", shape=[7, 7])


def test_pictures_of_unequal_jpeg_sizes_are_read(tmp_path):
    pictures = np.zeros((3, 32, 32, 3), np.uint8)
    pictures[1, :16] = 200
    env = Boxed([32, 32, 3])
    seen = batch_of(write(tmp_path, env, pictures), f"{HERE}:Boxed", shape=[32, 32, 3]).observation["image0"]
    np.testing.assert_allclose(seen, pictures[:2].transpose(0, 3, 1, 2), atol=2)


def test_a_mask_from_info_is_recorded_and_data_fits_with_or_without_it(tmp_path):
    env, masked, plain = f"{HERE}:MaskInInfo", tmp_path / "masked", tmp_path / "plain"
    assert main(["record", f"{KNOWN}:read_sign", f"env.id={env}", "--out", str(masked), "--episodes=1"]) == 0
    batch = batch_of(masked, env)
    np.testing.assert_array_equal(batch.observation["mask"], np.eye(2)[batch.action])
    np.testing.assert_equal(
        batch_of(masked, f"{KNOWN}:Sign").observation, {"vector": batch.observation["vector"]}
    )
    batch = batch_of(write(plain, Sign(), np.array([[-1.0], [2], [3]])), env)
    np.testing.assert_equal(batch.observation, {"vector": [[-1], [2]], "mask": np.ones((2, 2))})


def test_a_part_that_is_left_out_need_not_be_in_the_data(tmp_path):
    env = SimpleNamespace(
        observation_space=spaces.Dict(cue=spaces.Box(0, 1, (1,))), action_space=spaces.Discrete(2)
    )
    data = {"path": str(write(tmp_path, env, {"cue": np.float32([[0], [1], [0]])}))}
    plan = resolve({"env": {"id": f"{KNOWN}:KeyOrder", "leave_out": ["other"]}, "data": data})
    assert plan.dataset.unpack().observation["vector"].tolist() == [[0], [1]]


def test_a_large_offset_keeps_its_last_digits(tmp_path):
    readings = 1.7e9 + np.array([[-1.0], [2], [3]])
    batch = batch_of(write(tmp_path, Sign(), readings), f"{KNOWN}:Sign")
    np.testing.assert_array_equal(batch.observation["vector"], readings[:2])


def test_a_recurrent_policy_observes_the_recorded_rewards_from_before_their_shaping(tmp_path):
    env = f"env.id={KNOWN}:Sign", f"env.training_wrappers=[{KNOWN}:StepCost]"
    assert main(["record", f"{KNOWN}:read_sign", *env, "--out", str(tmp_path), "--episodes=1"]) == 0
    settings = {"env": {"id": f"{KNOWN}:Sign"}, "algo": {"name": "rainbow", "recurrent": "gru"}}
    dataset = resolve(settings | {"data": {"path": str(tmp_path)}}).dataset
    _, observed, known, _ = dataset.frames["previous"].T
    assert not dataset.rows.reward.any() and set(observed[known == 1]) == {1}
    assert MinariDataset(tmp_path / "data")[0].infos["unshaped_reward"].tolist() == [0] + [1] * 10
