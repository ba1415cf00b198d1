"""Recording Minari datasets, reading them, and training on them."""

import json
import warnings

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest

import paceline
from paceline.core.nesting import nested
from paceline.platform.cli import main
from paceline.platform.planning import recorded_data
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.inline import InlineRuntime
from tests.support.commands import checkpoint, events, rows, summary, train
from tests.support.own_problems import HERE, brake

PENDULUM = "env.id=Pendulum-v1"
OFFLINE = "actors.count=0", "run.steps=null", "run.updates=20"


def record(source, out, *arguments, episodes=2):
    return main(["record", str(source), "--out", str(out), "--episodes", str(episodes), *arguments])


def plan_of(**settings):
    return resolve(nested({key.replace("__", "."): value for key, value in settings.items()}))


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "my data"
    assert record(f"{HERE}:brake", folder, PENDULUM) == 0
    return folder


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    assert record(f"{HERE}:balance", folder, "env=cartpole", episodes=6) == 0
    return folder


def test_minari_reads_what_a_function_played(pendulum):
    dataset = minari.MinariDataset(pendulum / "data")
    assert (dataset.total_episodes, dataset.total_steps, dataset.spec.dataset_id) == (2, 400, "my-data-v0")
    first, second = dataset.iterate_episodes()
    assert first.observations[0, 0] != second.observations[0, 0]
    np.testing.assert_array_equal(first.actions, np.clip([brake(o) for o in first.observations[:-1]], -2, 2))
    assert first.truncations.tolist() == [False] * 199 + [True] and not first.terminations.any()


def test_minaris_own_collector_gives_exact_transitions_by_the_datasets_id(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, played = minari.DataCollector(gym.make("CartPole-v1")), []
    for seed in range(2):
        seen, over = [env.reset(seed=seed)[0]], False
        while not over:
            observation, _, over, _, _ = env.step(seed)
            seen.append(observation)
        played += [(seen, t, seed) for t in range(len(seen) - 1)]
    with warnings.catch_warnings(action="ignore"):
        env.create_dataset("ours/push-v0")

    batch = plan_of(
        data__path="ours/push-v0", algo__gamma=0.5, algo__n_step=2, env__frame_stack=2
    ).dataset.unpack()
    assert len(batch.reward) == len(played)
    for row, (seen, t, action) in enumerate(played):
        left = len(seen) - 1 - t
        assert batch.observation["vector"][row].tolist() == [*seen[max(0, t - 1)], *seen[t]]
        assert (batch.action[row], batch.reward[row]) == (action, 1.5 if left > 1 else 1)
        assert batch.discount[row] == (0.25 if left > 2 else 0)
        assert left <= 2 or batch.next_observation["vector"][row].tolist() == [*seen[t + 1], *seen[t + 2]]


def test_every_kind_of_space_comes_back_as_it_was_played(tmp_path):
    env = f"{HERE}:Panel"
    assert record(f"{HERE}:work_panel", tmp_path / "data", f"env.id={env}") == 0
    plan = plan_of(algo__name="sac", env__id=env, data__path=str(tmp_path / "data"), replay__compress=False)
    episode, batch = minari.MinariDataset(tmp_path / "data/data")[0], plan.dataset.unpack()
    np.testing.assert_equal(
        batch.observation["image0"][:3], episode.observations["camera"][:3].transpose(0, 3, 1, 2)
    )
    assert episode.actions["valve"].tolist() == [[15, 30]] * 3
    np.testing.assert_equal(plan.codec.actions.decode(batch.action[:3]), episode.actions)
    assert (
        train(tmp_path / "run", "algo=sac", f"env.id={env}", f"data.path={tmp_path / 'data'}", *OFFLINE) == 0
    )


def test_a_run_is_recorded_as_its_agent_acts(tmp_path):
    assert train(tmp_path / "run", "algo=td3", PENDULUM, "env.frame_stack=2", "algo.recurrent=gru") == 0
    assert record(tmp_path / "run", tmp_path / "data") == 0
    agent, episode = paceline.load(tmp_path / "run"), minari.MinariDataset(tmp_path / "data/data")[1]
    rewards = [None, *episode.rewards]
    np.testing.assert_equal(
        [agent.act(o, reward=r) for o, r in zip(episode.observations, rewards, strict=True)][:-1],
        list(episode.actions),
    )


def test_each_batch_has_its_share_of_the_data_and_only_replays_rows_get_priorities(cartpole):
    plan = plan_of(
        data={"path": str(cartpole), "share": 0.25},
        algo={"batch_size": 16, "n_step": 1},
        runtime__name="inline",
        replay={"warmup": 50, "capacity": 60, "shards": 1},
        learner__group=3,
        actors={"count": 1, "envs": 1},
    )
    recorded = {tuple(row) for row in plan.dataset.unpack().observation["vector"]}
    runtime = InlineRuntime(plan)
    runtime.start(None, 0)
    for _ in range(30):  # Replay is overwritten many times.
        runtime.advance(0, 1)
    feed = runtime._feed
    feed.fetch()
    group = feed.next_group(0, 0)
    is_recorded = [[tuple(row) in recorded for row in batch] for batch in group.observation["vector"]]
    assert is_recorded == [[False] * 12 + [True] * 4] * 3 and (group.weight[:, 12:] == 1).all()
    feed.return_priorities(np.where(is_recorded, 1e6, 1e4))
    assert runtime._shards[0]._replay.masses().max() == 100 and feed.take_usage().consumed == 48
    runtime.close()


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=td3",),
        ("algo=sac", "algo.recurrent=lstm"),
        ("algo=td7", *OFFLINE),
        ("algo=td3", "algo.recurrent=gru", *OFFLINE),
    ],
    ids=" ".join,
)
def test_a_run_with_data_resumes_to_the_same_weights(tmp_path, pendulum, overrides):
    settings = PENDULUM, f"data.path='{pendulum}'", "checkpoint.replay=true", "algo.batch_size=32", *overrides
    settings += ("algo.lr=[[0,1e-2],[200,1e-4]]",)
    assert train(tmp_path / "whole", *settings) == 0
    assert train(tmp_path / "halves", *settings, "run.updates=6") == 0
    assert summary(tmp_path / "halves")["updates"] == 6
    assert train(tmp_path / "halves", *settings, "run.resume=true") == 0
    np.testing.assert_equal(
        *(checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "halves"))
    )


@pytest.mark.parametrize("algo", ["td7", "rainbow"])
def test_offline_updates_set_the_priorities_of_the_dataset(tmp_path, pendulum, cartpole, algo):
    data = (PENDULUM, f"data.path='{pendulum}'") if algo == "td7" else (f"data.path={cartpole}",)
    assert train(tmp_path, f"algo={algo}", "algo.normalize_rewards=false", *data, *OFFLINE) == 0
    priorities = checkpoint(tmp_path).read("state")["learner"]["priorities"]["values"]
    assert 100 < np.count_nonzero(priorities != 1) <= 20 * 16


def test_offline_training_reaches_the_recorded_return_and_needs_no_dataset_afterwards(
    tmp_path, cartpole, capsys
):
    (link := tmp_path / "link").symlink_to(cartpole)
    settings = {
        "actors.count": 0,
        "data.path": link,
        "run.updates": 1500,
        "eval.every": 500,
        "eval.episodes": 4,
    }
    result = paceline.train("CartPole-v1", settings | {"runtime": "inline", "run.dir": tmp_path / "run"})
    assert (result.env_steps, result.updates) == (0, 1504) and result.eval_return >= 475
    steps = [row["eval/weights_env_steps"] for row in rows(tmp_path / "run") if "eval/return" in row]
    assert steps[:2] == [512, 1024] and "Finished after 1,504 updates" in events(tmp_path / "run")
    link.unlink()
    capsys.readouterr()
    assert (
        main(
            ["eval", str(tmp_path / "run"), "--checkpoint", "1504", "--json", "--baseline", f"{HERE}:balance"]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["baseline"]["mean_return"] == 500


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["algo=td3", "env.id=MountainCarContinuous-v0"], "its observation space is Box("),
        (
            [
                "algo=td3",
                PENDULUM,
                "env.wrappers=[{name:gymnasium.wrappers:RescaleAction,min_action:0,max_action:1}]",
            ],
            "its action space is Box(-2.0",
        ),
        (["algo=sac", f"env.id={HERE}:Panel"], "observation 'camera'"),
        (["algo=ppo", PENDULUM], "learns only from its own fresh steps"),
        (["algo=td3", PENDULUM, "data.share=1"], "set actors.count=0"),
        (["algo=td3", PENDULUM, "algo.cloning_weight=1"], "would also clone"),
        (["algo=td3", PENDULUM, "data.path=nowhere"], "neither a Minari dataset's folder nor the id"),
        (["actors.count=0", "data.path=null"], "nothing to learn from"),
        (["algo=td3", PENDULUM, "actors.count=0", "run.episodes=4"], "run.episodes needs actors"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, pendulum, capsys, overrides, words):
    assert train(tmp_path / "run", f"data.path='{pendulum}'", *overrides) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_an_action_that_the_mask_forbids_is_refused(tmp_path, capsys):
    data, env = tmp_path / "data", f"env.id={HERE}:Locked"
    assert record(f"{HERE}:never_push", data, env) == 0
    assert train(tmp_path / "run", env, f"data.path={data}") == 2
    assert "Episode 0 of data.path takes an action that its action_mask forbids" in capsys.readouterr().err


def test_a_run_without_actors_is_not_resumed_with_them(tmp_path, pendulum, capsys):
    settings = "algo=td3", PENDULUM, f"data.path={pendulum}", "run.resume=true"
    assert (train(tmp_path, *settings, *OFFLINE), train(tmp_path, *settings)) == (0, 2)
    assert "give this one as run.init_from" in capsys.readouterr().err


def test_a_damaged_or_oversized_dataset_is_named(tmp_path, capsys, monkeypatch):
    data = tmp_path / "data"
    assert record(f"{HERE}:brake", data, PENDULUM) == 0

    def refusal():
        assert train(tmp_path / "run", "algo=td3", PENDULUM, f"data.path={data}") == 2
        return capsys.readouterr().err

    with h5py.File(data / "data/main_data.hdf5", "a") as file:
        file["episode_1/rewards"][5] = np.nan
    assert "Episode 1 of data.path" in (message := refusal()) and "in its reward" in message
    (data / "data/main_data.hdf5").write_bytes(b"cut short")
    assert "Cannot read data.path" in refusal()
    monkeypatch.setattr(recorded_data, "machine_memory", lambda: 1000)
    assert "The 400 steps of data.path need" in refusal()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([f"{HERE}:nonsense", "env=cartpole"], 2, "returned 7, which is no action"),
        ([f"{HERE}:broken", "env=cartpole"], 1, "broken raised IndexError"),
        ([f"{HERE}:absent", "env=cartpole"], 2, "no function named 'absent'"),
        ([f"{HERE}:balance"], 2, "Say which environment"),
        ([f"{HERE}:balance", "env=cartpole", "algo.lr=1"], 2, "cannot be changed here"),
        ([f"{HERE}:balance", "env=cartpole", "env.curriculum={gravity:1}"], 2, "Use env.kwargs"),
        (["runs/typo"], 2, "has no checkpoint"),
    ],
)
def test_a_recording_that_fails_leaves_nothing(tmp_path, capsys, arguments, status, words):
    assert record(arguments[0], tmp_path / "data", *arguments[1:]) == status
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_dataset_is_never_overwritten(pendulum, capsys):
    assert record(f"{HERE}:brake", pendulum, PENDULUM) == 2
    assert "already holds something" in capsys.readouterr().err
