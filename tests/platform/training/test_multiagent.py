"""PettingZoo's parallel environments, from their steps to each exported policy."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from scipy.stats import ttest_1samp

import paceline
from paceline.core.data import Weights, select
from paceline.core.nesting import dotted, nested, under
from paceline.core.pool import OpponentPool
from paceline.core.seeding import derive_seed
from paceline.core.task import Field
from paceline.learners.common.teams import learner_for
from paceline.learners.execution.trainer import Trainer
from paceline.platform.cli import main
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.assembly import actor_factory
from tests.support.commands import checkpoint, events, rows, summary, train
from tests.support.games import GAMES, Crew, Cues, Duel

SHIFTS, CREW, DUEL, CUES = (f"env.id={GAMES}:{name}" for name in ("parallel_env", "Crew", "Duel", "Cues"))
SEQUENCES = "algo.recurrent=gru", "algo.sequence_length=2", "algo.memory_width=4"
INLINE = {"runtime": "inline", "eval.every": 10**6, "eval.episodes": 30}


def first_chunk(game, **settings):
    sizes = {
        "actors": {"count": 1, "envs": 1, "rollout": 8},
        "runtime.name": "inline",
        "env.id": f"{GAMES}:{game}",
    }
    plan = resolve(nested(sizes | settings))
    factory, learner = actor_factory(plan), learner_for(plan.config.algo, plan.task, 0, "cpu")
    actor = factory.make_actor(0, factory.make_envs())
    actor.load(Weights(learner.acting_arrays(), 0))
    return plan, learner, *actor.collect()


def test_each_agents_steps_run_from_its_arrival_to_its_departure():
    _, _, chunk, report = first_chunk("Shifts", algo={"n_step": 2, "gamma": 0.5})
    batch = chunk.data.unpack()
    found = zip(batch.observation["vector"][:, 0], batch.reward, batch.discount, strict=True)
    expected = [(0, 1.5, 0), (1, 1, 0), (11, 3, 0.25), (12, 3, 0), (13, 2, 0)]
    expected += [(20, 4.5, 0.25), (21, 4.5, 0.25), (22, 4.5, 0), (23, 3, 0)]
    assert sorted(found) == sorted(2 * expected) and report.steps == 18
    going_on = batch.discount > 0
    assert (batch.next_observation["vector"] - batch.observation["vector"])[going_on].tolist() == [[2]] * 6
    assert [(e.score, e.length, e.stats) for e in report.episodes] == [
        ((2 + 6 + 12) / 3, 4, {"number": 1})
    ] * 2


def test_a_time_limit_bootstraps_from_the_last_observation_and_keeps_the_statistics():
    _, _, chunk, report = first_chunk("Shifts", algo={"n_step": 1}, **{"env.kwargs.max_episode_steps": 3})
    batch = chunk.data.unpack()
    last = batch.observation["vector"][:, 0] == 22
    assert batch.next_observation["vector"][last].tolist() == [[23]] * 2 and batch.discount[last].all()
    assert report.episodes[0].stats == {"number": 1}


def test_an_opponent_that_comes_late_still_takes_each_set_of_the_pool_in_turn():
    _, _, chunk, _ = first_chunk("Shifts", algo={"name": "ppo", "opponents": "1", "batch_size": 24})
    assert chunk.data.observation["role"][..., 1].T.tolist() == [[0] * 8, [1] * 4 + [2] * 4, [0] * 8]
    assert (chunk.data.episode_step[:, 1] == -1).all()


def test_self_play_starts_from_a_plain_run_and_the_other_way_round(tmp_path):
    assert train(tmp_path / "0", DUEL, "algo=ppo") == 0
    for number, opponents in ((1, "blue"), (2, "null")):
        source = f"run.init_from={tmp_path / str(number - 1)}"
        assert train(tmp_path / str(number), DUEL, "algo=ppo", f"algo.opponents={opponents}", source) == 0
        assert "Starting from" in (text := events(tmp_path / str(number))) and "did not fit" not in text


def test_a_team_trains_each_policy_on_its_sequences_as_it_would_be_trained_alone():
    algo = {"name": "sac", "recurrent": "lstm", "sequence_length": 2, "burn_in": 1, "hidden": [8]}
    plan, team, chunk, _ = first_chunk("Cues", algo=algo, **{"env.kwargs.continuous": True})
    batch, algo = chunk.data.unpack(), plan.config.algo
    priorities = Trainer(team, "cpu").train(select(batch, None), 0)[0]
    for index, (name, task) in enumerate(plan.task.members.items()):
        own = select(batch, rows := batch.observation["role"][:, 0] == index)
        # Alone, a policy's previous step has no room for the other's wider action.
        previous = own.observation["previous"].reshape(len(own.end), -1, 6)[
            ..., [*range(task.actions), 3, 4, 5]
        ]
        seen = under(name, own.observation) | {"previous": previous.reshape(len(own.end), -1)}
        task = replace(task, fields=task.fields | {"previous": Field((task.actions + 3,), "float32")})
        alone = algo.make_learner(task, derive_seed(0, "member", name), "cpu")
        own = select(own._replace(observation=seen, action=own.action[..., : task.actions]), None)
        expected = Trainer(alone, "cpu").train(own, 0)[0]
        np.testing.assert_allclose(priorities[rows], expected, rtol=1e-5)
        for key, array in alone.acting_arrays().items():
            np.testing.assert_allclose(team.acting_arrays()[f"{name}/{key}"], array, atol=1e-6)


def test_a_team_trains_each_policy_as_it_would_be_trained_alone():
    plan, team, chunk, _ = first_chunk("Crew", algo={"name": "ppo", "batch_size": 24})
    Trainer(team, "cpu").train(select(chunk.data, None), 0)
    for name, columns in (("picker", [0, 1]), ("mixer", [2])):
        own = select(chunk.data, np.s_[:, columns])
        seen, following = under(name, own.observation), under(name, own.next_observation)
        own = own._replace(
            observation=seen, next_observation=following, action=own.action[..., 0].astype(int)
        )
        alone = plan.config.algo.make_learner(plan.task.members[name], derive_seed(0, "member", name), "cpu")
        Trainer(alone, "cpu").train(select(own, None), 0)
        for key, array in alone.acting_arrays().items():
            np.testing.assert_allclose(team.acting_arrays()[f"{name}/{key}"], array, atol=1e-6)


@pytest.mark.parametrize("algo", ["ppo", "rainbow"])
def test_policies_with_their_own_spaces_learn_load_and_export(tmp_path, capsys, algo):
    run, file = tmp_path / "run", tmp_path / "mixer.onnx"
    # PPO keeps its default learning rate. At Rainbow's, single updates undo a cue that it has learned.
    pace = {"run.steps": 20_000} if algo == "ppo" else {"run.steps": 2500, "algo.lr": 5e-3}
    settings = {"algo": algo, "algo.gamma": 0} | pace
    assert paceline.train(Crew, INLINE | settings | {"run.dir": run}).eval_return == 3
    capsys.readouterr()
    assert main(["eval", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["stats"] == {"return.picker": 3, "return.mixer": 3}
    assert paceline.load(run, policy="picker_1").act(np.arange(3)).tolist() == [0, 1, 2]
    assert main(["export", str(run), "--out", str(file)]) == 2
    assert "policies picker, mixer" in capsys.readouterr().err
    assert main(["export", str(run), "--out", str(file), "--policy", "mixer"]) == 0
    (actions,) = onnxruntime.InferenceSession(file).run(
        ["action"], {"observation": np.int8([[0, 0], [1, 0], [1, 1]])}
    )
    assert actions.tolist() == [5, 6, 8]


@pytest.mark.parametrize("algo", ["ppo", "rainbow"])
def test_each_policy_remembers_its_own_cue_in_training_and_loaded_and_exported(tmp_path, capsys, algo):
    run, file, game = tmp_path / "run", tmp_path / "pilot.onnx", Cues()
    own = {"name": algo, "recurrent": "gru", "memory_width": 16, "gamma": 0}
    if algo == "ppo":  # With little entropy, a policy may settle before it tells all its cues apart.
        own |= {"batch_size": 192, "minibatches": 1, "epochs": 4, "lr": 5e-3, "entropy_weight": 0.2}
        settings = {"run.steps": 11_000, "actors.rollout": 3, "actors.envs": 32}
    else:  # Plain Q-learning needs the fewest updates.
        own |= dict.fromkeys(["categorical", "noisy", "normalize_rewards"], False)
        own |= {"batch_size": 128, "sequence_length": 4, "burn_in": 0, "hidden": [32], "lr": 1e-2}
        settings = {"run.steps": 2500, "replay.ratio": 16, "replay.warmup": 500}
    settings |= dotted({"algo": own})
    assert paceline.train(Cues, INLINE | settings | {"run.dir": run}).eval_return == 1
    capsys.readouterr()
    assert main(["eval", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["stats"] == {"return.scout": 1, "return.pilot": 1}

    def episodes(player):
        """Returns the observations [time, cue, ...] of one episode for each of the player's cues."""
        cues = range(game.action_space(player).n)
        return np.array([[game.shown(player, cue, time) for cue in cues] for time in range(3)])

    for player, expected in (("scout", [0, 1]), ("pilot", [0, 1, 2])):
        agent = paceline.load(run, policy=player)
        assert [agent.act(seen, reward=0) for seen in episodes(player)][-1].tolist() == expected
    assert main(["export", str(run), "--out", str(file), "--policy", "pilot"]) == 0
    session = onnxruntime.InferenceSession(file)
    state = np.zeros((3, session.get_inputs()[-1].shape[1]), np.float32)
    for seen in episodes("pilot"):
        inputs = {"observation": seen, "reward": np.zeros(3, np.float32), "state": state}
        actions, state = session.run(["action", "next_state"], inputs)
    assert actions.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "overrides",
    [
        (SHIFTS, "algo=rainbow", "env.frame_stack=2", "env.curriculum={bonus:[[0,0],[300,1]]}"),
        (SHIFTS, "algo=ppo", "algo.recurrent=gru", "algo.central_critic=true"),
        (SHIFTS, "algo=a3c", "algo.policies={early:'0',rest:*}", "algo.central_critic=true"),
        (CREW, "algo=rainbow", "algo.actor_priorities=true"),
        (DUEL, "algo=sac", "algo.opponents=blue"),
        (DUEL, "algo=a3c", "algo.opponents=blue", "algo.recurrent=lstm"),
        (
            SHIFTS,
            "algo=rainbow",
            "algo.policies={early:'0',rest:*}",
            *SEQUENCES,
            "algo.actor_priorities=true",
        ),
        (CUES, "algo=td3", "env.kwargs.continuous=true", "env.frame_stack=2", *SEQUENCES),
    ],
    ids=lambda overrides: " ".join(overrides[1:]),
)
def test_a_resumed_game_ends_with_the_same_weights(tmp_path, overrides):
    settings = (
        *overrides,
        "checkpoint.replay=true",
        "actors.rollout=5",
        "algo.batch_size=20",
        "eval.every=1000",
    )
    assert train(tmp_path / "whole", *settings, "run.steps=300") == 0
    for steps in (130, 300):
        assert train(tmp_path / "halves", *settings, f"run.steps={steps}", "run.resume=true") == 0
    assert summary(tmp_path / "whole")["updates"] and rows(tmp_path / "whole", "episodes") == rows(
        tmp_path / "halves", "episodes"
    )
    np.testing.assert_equal(
        *(checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "halves"))
    )
    assert train(tmp_path / "next", *settings, f"run.init_from={tmp_path / 'whole'}") == 0
    assert "did not fit" not in events(tmp_path / "next") and "no place" not in events(tmp_path / "next")


def test_only_a_centralised_critic_predicts_what_the_other_agent_sees(tmp_path):
    def value_loss(central):
        settings = {"algo": "ppo", "algo.gamma": 0, "algo.central_critic": central, "run.steps": 8000}
        paceline.train(f"{GAMES}:Secret", INLINE | settings | {"run.dir": tmp_path / str(central)})
        return [
            row["learner/value_loss"] for row in rows(tmp_path / str(central)) if "learner/value_loss" in row
        ][-1]

    assert value_loss(True) < 0.5 * value_loss(False)
    assert paceline.load(tmp_path / "True").act([0.5]).shape == (1,)


def test_the_usual_batch_grows_until_each_learner_has_sequences_of_every_policy():
    algo = {"name": "ppo", "recurrent": "gru"}
    given = {"env.id": f"{GAMES}:Crew", "algo": algo, "learner.count": 3, "actors.count": 1}
    config = resolve(nested(given)).config
    assert config.algo.batch_size // config.actors.rollout >= config.algo.minibatches * 3 * 3


def test_the_pool_spans_the_whole_run_evenly():
    pool = OpponentPool()
    for updates in range(100):
        if pool.is_due(updates):
            pool.add(updates)
    assert pool.weights == [0, 16, 32, 48, 64, 80, 96]


def test_self_play_beats_its_earlier_weights(tmp_path, capsys):
    settings = {
        "algo": "ppo",
        "algo.gamma": 0,
        "algo.opponents": "blue",
        "algo.initial_std": 0.3,
        "run.steps": 12_000,
    }
    paceline.train(Duel, INLINE | settings | {"run.dir": tmp_path})
    capsys.readouterr()
    assert main(["eval", str(tmp_path), "--json", "--episodes", "400"]) == 0
    assert ttest_1samp(json.loads(capsys.readouterr().out)["returns"], 0, alternative="greater").pvalue < 1e-4
    assert {name.partition("/")[0] for name in checkpoint(tmp_path).read("policy")["arrays"]} >= {
        "shared",
        "pool4",
    }


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([CREW, "algo.policies={all:*}"], "picker_0 and mixer_0 differ in their spaces"),
        ([CREW, "algo.policies={some:picker*}"], "No pattern in algo.policies matches mixer_0"),
        ([CREW, "algo.policies={a:p*,b:m*,c:x*}"], "algo.policies.c=x* takes no agent"),
        ([CREW, "algo.opponents=mixer_0"], "leave every policy one to train"),
        ([CREW, "algo=td3"], "discrete actions, which td3 cannot take"),
        ([CREW, "data.path=data"], "needs an environment with one agent"),
        (["algo.policies={all:*}"], "need a multi-agent environment"),
        (["algo=ppo", "algo.central_critic=true"], "needs a multi-agent environment"),
        ([CREW, "algo.self_play=true"], "one policy that plays every seat"),
        (["algo.self_play=true"], "needs a multi-agent environment"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, capsys, overrides, words):
    assert train(tmp_path / "run", *overrides) == 2
    assert words in capsys.readouterr().err
