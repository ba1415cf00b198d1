"""Recurrent runs from start to end: learning, resuming, loading and exporting."""

import numpy as np
import onnxruntime
import pytest

import paceline
from paceline.core.recurrence import Recurrence, recurrence_of
from paceline.platform.cli import main
from tests.support.commands import checkpoint, confirmed_return, events, rows, summary, train
from tests.support.own_code import Everything
from tests.support.plans import plan_for
from tests.support.recurrent import EVERYTHING

CUE = "env.id=tests.support.recurrent:Cue"
SMALL = "algo.memory_width=6", "algo.batch_size=32", "algo.sequence_length=8"


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_cue_is_recalled_four_steps_later_from_rollouts_and_from_replay(tmp_path, algo):
    """tests/pairs has every algorithm remember, with a GRU and for one step."""
    sizes = ["algo.batch_size=256"]
    if algo == "sac":
        sizes = [
            "algo.sequence_length=6",
            "algo.batch_size=96",
            "replay.ratio=24",
            "replay.warmup=300",
            "algo.hidden=[32]",
        ]
    limits = "run.steps=40000", "eval.every=1000", "eval.episodes=30", "run.target_return=0.9"
    settings = f"algo={algo}", "algo.recurrent=lstm", "algo.memory_width=16", *sizes, *limits
    env = CUE, f"env.kwargs.continuous={algo == 'sac'}"
    assert main(["train", "runtime=inline", f"run.dir={tmp_path}", *env, *settings]) == 0
    assert confirmed_return(tmp_path) >= 0.9


@pytest.mark.parametrize("algo", ["rainbow", "sac", "ppo"])
def test_a_resumed_run_gives_the_same_bits(tmp_path, algo):
    env = "Pendulum-v1" if algo == "sac" else "CartPole-v1"
    settings = f"algo={algo}", f"env.id={env}", "algo.recurrent=lstm", *SMALL, "checkpoint.replay=true"
    for folder, limits in (("whole", [416]), ("parts", [192, 416])):
        for steps in limits:
            assert train(tmp_path / folder, *settings, "run.resume=true", f"run.steps={steps}") == 0
    whole, parts = (checkpoint(tmp_path / folder).read("state")["learner"] for folder in ("whole", "parts"))
    np.testing.assert_equal(parts, whole)
    assert whole["updates"] > 10


def test_saved_sequences_load_into_other_shards_but_not_for_another_length(tmp_path):
    settings = "algo.recurrent=gru", *SMALL, "checkpoint.replay=true", "run.resume=true"
    assert train(tmp_path, *settings) == 0
    stored = rows(tmp_path)[-1]["replay/size"]
    assert train(tmp_path, *settings, "replay.shards=1", "algo.n_step=5", "run.steps=220") == 0
    assert f"Loaded {stored} transitions" in events(tmp_path)
    assert train(tmp_path, *settings, "algo.sequence_length=4", "run.steps=300") == 0
    assert "another sequence_length and burn_in, so it warms up again" in events(tmp_path)


def play(act, env, seed):
    """Returns the observations, rewards and actions of one episode."""
    (observation, _), reward, steps, ended = env.reset(seed=seed), 0.0, [], False
    while not ended:
        steps.append((observation, reward, act(observation, reward)))
        observation, reward, _, ended, _ = env.step(steps[-1][2])
    return steps


@pytest.mark.parametrize(
    ("algo", "cell", "actions", "stack"),
    [("ppo", "lstm", "multi", 1), ("rainbow", "gru", "discrete", 1), ("td3", "gru", "box", 2)],
)
def test_the_agent_and_the_onnx_file_keep_their_state_over_whole_episodes(
    tmp_path, algo, cell, actions, stack
):
    env_settings = EVERYTHING, f"env.kwargs.actions={actions}", f"env.frame_stack={stack}"
    assert train(tmp_path, f"algo={algo}", f"algo.recurrent={cell}", *SMALL, *env_settings) == 0
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "policy.onnx")]) == 0
    agent, session = paceline.load(tmp_path), onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    episodes, memories = [], []

    def act(observation, reward):
        action = agent.act(observation, reward=reward)
        memories.append(agent._state.policy["state"][0])
        return action

    for seed in range(3):
        agent.reset()
        episodes.append(play(act, Everything(actions), seed))
    agent.reset()
    state, history = np.zeros((3, session.get_inputs()[-1].shape[1]), np.float32), []
    for t, steps in enumerate(zip(*episodes, strict=True)):
        observations, rewards, expected = zip(*steps, strict=True)
        batch = {
            name: np.array([o[name] for o in observations]) for name in observations[0] if name != "rest"
        }
        batch["rest"] = tuple(np.array([o["rest"][i] for o in observations]) for i in range(3))
        np.testing.assert_allclose(agent.act(batch, reward=rewards), expected, atol=1e-5)
        arrays = {f"observation.{name}": array for name, array in batch.items() if name != "rest"}
        history.append(arrays | {f"observation.rest.{i}": array for i, array in enumerate(batch["rest"])})
        frames = [history[max(0, t - age)] for age in reversed(range(stack))]
        inputs = (
            {name: np.stack([f[name] for f in frames], 1) for name in frames[0]} if stack > 1 else frames[0]
        )
        action, state = session.run(
            ["action", "next_state"], inputs | {"reward": np.float32(rewards), "state": state}
        )
        np.testing.assert_allclose(action, expected, atol=1e-4)
        np.testing.assert_allclose(state[:, : len(memories[0])], memories[t::7], atol=1e-5)
    with pytest.raises(paceline.UsageError, match="one for each of the 3"):
        agent.act(batch, reward=[1, 2])
    with pytest.raises(paceline.UsageError, match=r"Call reset\(\) first"):
        agent.act(observations[0])


def test_an_agent_that_is_told_no_reward_assumes_the_usual_one(tmp_path):
    assert train(tmp_path, "algo.recurrent=gru", "env.id=tests.support.faulty_envs:Plain-v0", *SMALL) == 0
    usual = float(checkpoint(tmp_path).read("policy")["arrays"]["inputs.previous.mean"][-1])
    assert 0.2 < usual < 0.9  # Each step pays 0 or 1.
    states = []
    for reward in (None, usual, 0):
        agent = paceline.load(tmp_path)
        for _ in range(3):
            agent.act([0, 0.1], reward=reward)
        states.append(agent._state.policy["state"].tolist())
    assert states[0] == states[1] != states[2]


def test_rows_of_a_batch_are_reset_on_their_own(tmp_path):
    assert train(tmp_path, "algo.recurrent=lstm", *SMALL, "env.frame_stack=2") == 0
    batched, going_on, restarted = (paceline.load(tmp_path) for _ in range(3))
    for t, observations in enumerate(np.random.default_rng(0).normal(0, 0.1, (6, 2, 4))):
        batched.reset([False, t == 3])
        if t == 3:
            restarted.reset()
        batched.act(observations)
        going_on.act(observations[0])
        restarted.act(observations[1])
        expected = np.concatenate([going_on._state.policy["state"], restarted._state.policy["state"]])
        np.testing.assert_allclose(batched._state.policy["state"], expected, atol=1e-6)
    with pytest.raises(paceline.UsageError, match="batch of 2"):
        batched.reset([2])


def test_an_outside_algorithm_becomes_recurrent_by_a_setting(tmp_path):
    settings = "algo=examples.munchausen:Munchausen", CUE, "algo.recurrent=gru", "algo.memory_width=16"
    sizes = "algo.sequence_length=6", "algo.batch_size=96", "replay.ratio=24", "replay.warmup=300"
    limits = "run.steps=40000", "eval.every=1000", "eval.episodes=30", "run.target_return=0.9"
    assert main(["train", "runtime=inline", f"run.dir={tmp_path}", *settings, *sizes, *limits]) == 0
    assert confirmed_return(tmp_path) >= 0.9


def test_r2d2s_preset_has_the_papers_sizes_and_trains(tmp_path):
    plan = plan_for("experiment=r2d2_atari")
    assert recurrence_of(plan.config.algo) == Recurrence("lstm", 512, 80, 40)
    assert (sum(plan.data_path.shards.capacities), plan.config.algo.batch_size // 80) == (100_000, 64)
    small = (
        "algo.sequence_length=4",
        "algo.burn_in=2",
        "algo.memory_width=8",
        "actors.count=1",
        "replay.shards=2",
    )
    assert train(tmp_path, "experiment=r2d2_atari", *small, "run.steps=64") == 0
    assert summary(tmp_path)["updates"] > 0


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("algo.sequence_length=5", "must be a multiple of algo.sequence_length (5)"),
        ("algo.whole_episodes=true algo.sequence_length=4", "Set algo.whole_episodes=false"),
        ("algo.value_rescaling=true", "Set algo.categorical=false"),
        ("algo=a3c algo.burn_in=2", "Leave out algo.burn_in"),
        ("algo=a3c algo.sequence_length=4", "either algo.sequence_length or actors.rollout"),
        ("algo=ppo", "A learner gets 2 sequences of each batch, which cannot fill algo.minibatches=4"),
        ("algo=ppo algo.batch_size=32 learner.count=2 runtime=ray", "A learner gets 2 sequences"),
        ("algo=td7 env=pendulum", "TD7 has no recurrent form"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, capsys, overrides, expected):
    assert train(tmp_path, "algo.recurrent=gru", *overrides.split()) == 2
    assert expected in capsys.readouterr().err
