"""Sets and graphs, from training to the loaded agent, the exported file and the server."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import paceline
from paceline.platform.cli import main
from tests.support.callers import Caller, hosting
from tests.support.commands import checkpoint, events, train
from tests.support.known_goals import Hop
from tests.support.set_tasks import Crowd, Depot, Largest

TASKS = "env.id=tests.support.set_tasks"
JOBS = "env.id=tests.support.known_answers:Jobs"
DEPOT = f"{TASKS}:Depot", "algo.picks=roads", "algo.item_width=8", "algo.item_layers=1", "run.steps=96"
QUICK = "algo.hidden=[32]", "algo.lr=5e-3", "algo.gamma=0", "algo.batch_size=64", "actors.envs=8"
FROM_REPLAY = "replay.ratio=8", "replay.warmup=128", "replay.capacity=2000"


@pytest.mark.parametrize(
    "settings",
    [
        ("algo=ppo", "algo.epochs=2", "algo.minibatches=1"),
        ("algo=rainbow", "algo.categorical=false", *FROM_REPLAY),
    ],
    ids=["ppo", "rainbow"],
)
def test_picking_is_learned_with_a_mask_and_holds_for_more_items(tmp_path, settings):
    assert (
        train(tmp_path, f"{TASKS}:Largest", "algo.picks=observation", *QUICK, *settings, "run.steps=1500")
        == 0
    )
    episodes = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert min(episode["return"] for episode in episodes) == 0
    agent, env, rewards = paceline.load(tmp_path), Largest(most=40), []
    for seed in range(50):
        items, info = env.reset(seed=seed)
        rewards.append(env.step(agent.act(items, info=info))[1])
    assert np.mean(rewards) > 0.9  # A guess earns 0.1.
    stacked = {"size": [70, 5, 90], "colour": [0, 1, 0]}
    assert agent.act(stacked, info={"action_mask": [1, 1, 0] + [1] * 37}) == 0


def test_sac_counts_items_that_all_look_alike(tmp_path):
    settings = "algo=sac", "algo.item_width=8", "algo.hidden=[32,32]", "replay.ratio=16"
    assert train(tmp_path, f"{TASKS}:Crowd", *QUICK, *FROM_REPLAY[1:], *settings, "run.steps=1200") == 0
    answers = paceline.load(tmp_path).act([np.ones((count, 1)) for count in range(4)])
    assert np.square(answers[:, 0] - range(4)).mean() < 0.8  # No constant answer gets below 1.25.


class CriticsCrowd(gym.Wrapper):
    def __init__(self):
        super().__init__(Crowd())
        self.observation_space = spaces.Dict(
            critic=self.env.observation_space, seen=self.env.observation_space
        )

    def reset(self, **arguments):
        people, info = self.env.reset(**arguments)
        return {"critic": people, "seen": people[:1]}, info

    def step(self, action):
        people, *outcome = self.env.step(action)
        return {"critic": people, "seen": people[:1]}, *outcome


@pytest.mark.parametrize("algo", ["a3c", "td3", "td7", "flashsac"])
def test_the_other_algorithms_take_sets_of_which_one_is_the_critics(tmp_path, algo):
    assert train(tmp_path, f"env.id={__name__}:CriticsCrowd", f"algo={algo}", "run.steps=64") == 0
    assert checkpoint(tmp_path).read("state")["learner"]["updates"] > 0
    assert -1 <= paceline.load(tmp_path).act({"seen": [[1]]}) <= 4


class HopPast(Hop):
    observation_space = spaces.Dict(
        {**Hop.observation_space.spaces, "passed": spaces.Sequence(spaces.Discrete(2))}
    )

    def seen(self):
        return super().seen() | {"passed": (1,) * self.t}


def test_hindsight_keeps_a_set_and_a_discrete_action_gets_a_hint(tmp_path):
    assert train(tmp_path, f"env.id={__name__}:HopPast", "replay.hindsight=true", "run.steps=96") == 0
    assert checkpoint(tmp_path).read("state")["learner"]["updates"] > 0
    assert "set algo.picks=passed" in events(tmp_path)


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depot")
    assert train(folder, *DEPOT, "algo.item_heads=1", "algo.actor_priorities=true") == 0
    return folder


def test_a_resumed_run_with_recorded_updates_is_the_plain_one_bit_for_bit(depot, tmp_path):
    settings = *DEPOT, "algo.item_heads=1", "algo.actor_priorities=true", "learner.graph=true"
    assert train(tmp_path, *settings, "run.steps=64") == train(tmp_path, *settings, "run.resume=true") == 0
    assert "cannot be restored" not in events(tmp_path) and "plainly" not in events(tmp_path)
    whole, resumed = (checkpoint(folder).read("policy")["arrays"] for folder in (depot, tmp_path))
    for name, array in whole.items():
        np.testing.assert_array_equal(resumed[name], array, name)


def observations(count):
    (env := Depot()).reset(seed=1)
    return [env.observe(nodes) for nodes in np.resize([12, 1, 4, 7], count)]


def onnx_inputs(batch, spare):
    """Pads every set to `spare` more rows than the largest has, with values that must be ignored."""
    inputs = {
        f"observation.{name}": np.array([one[name] for one in batch]) for name in ("bays", "action_mask")
    }

    def add(name, rows, shape, dtype, count=None):
        array = np.full(
            (len(rows), max(map(len, rows)) + spare, *shape), 99 if dtype is int else np.nan, dtype
        )
        for row, own in zip(array, rows, strict=True):
            row[: len(own)] = own
        inputs[f"observation.{name}"] = array
        if count:
            inputs[f"count.{count}"] = np.array([*map(len, rows)])

    nodes, edges, links = zip(*(one["roads"] for one in batch), strict=True)
    add("roads.nodes", nodes, (2,), np.float32, "roads.nodes")
    add("roads.edges", edges, (), int, "roads.edges")
    add("roads.edge_links", links, (2,), int)
    add("loads.due", [[load["due"] for load in one["loads"]] for one in batch], (), float, "loads")
    add("loads.cold", [[load["cold"] for load in one["loads"]] for one in batch], (), int)
    return inputs


def test_the_exported_file_acts_as_the_agent_does_with_any_padding(depot):
    assert main(["export", str(depot), "--out", str(depot / "policy.onnx")]) == 0
    session, agent = onnxruntime.InferenceSession(depot / "policy.onnx"), paceline.load(depot)
    batch = observations(24)
    batch[0] |= {"loads": (), "roads": (batch[0]["roads"].nodes, np.zeros(0, int), np.zeros((0, 2), int))}
    expected = [agent.act(one) for one in batch]
    assert len(set(expected)) > 3
    for rows, spare in [(24, 0), (24, 30), (1, 0)]:
        actions, valid = session.run(None, onnx_inputs(batch[:rows], spare))
        assert actions.tolist() == expected[:rows] and valid.all()

    inputs = onnx_inputs(batch[4:10], 2)
    inputs["observation.roads.nodes"][0, 0, 0] = np.nan
    inputs["observation.action_mask"][1, 0] = 0  # Its graph has only that node.
    inputs["count.roads.edges"][2], inputs["observation.roads.edge_links"][2] = 1, 4
    inputs["count.loads"][3] = 99
    inputs["observation.roads.nodes"][4], inputs["count.roads.nodes"][4] = 0, 13
    actions, valid = session.run(None, inputs)
    assert valid.tolist() == [False] * 5 + [True] and actions.max() < 12


def test_the_server_acts_as_the_agent_does_and_names_a_bad_item(depot):
    agent = paceline.load(depot)
    with hosting(paceline.policy_app(depot)) as port:

        def ask(one):
            return Caller(port).post(one | {"roads": one["roads"]._asdict()})[1]

        for one in observations(8):
            assert ask(one) == {"action": agent.act(one)}
        assert "'loads.1.cold' is 2" in str(ask(one | {"loads": [{"due": 1, "cold": c} for c in (0, 2)]}))
        assert "the limit is 4,096" in str(ask(one | {"loads": [{"due": 1, "cold": 0}] * 4097}))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ((JOBS, "env.frame_stack=2"), "'Sequence or Graph' with 'frame stacks'"),
        ((JOBS, "algo.recurrent=gru"), "'Sequence or Graph' with 'recurrence'"),
        ((JOBS, "data.path=data"), "'Sequence or Graph' with 'dataset'"),
        ((JOBS, "algo.picks=jobs", "algo.encoder=torch.nn:Identity"), "'picks' with 'own encoder'"),
        ((JOBS, "algo.picks=jobs", "env.kwargs.most=500"), "only the 50 of the action space"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, capsys, settings, words):
    assert train(tmp_path, *settings) == 2
    assert words in capsys.readouterr().err


def test_a_recording_must_name_the_set_that_it_would_lack(tmp_path, capsys):
    command = [
        "record",
        "tests.support.set_tasks:densest_job",
        JOBS,
        "--episodes=1",
        f"--out={tmp_path}/data",
    ]
    assert main(command) == 2 and "env.leave_out" in capsys.readouterr().err
    assert main([*command, "env.leave_out=[jobs]"]) == 0


def test_a_rule_is_compared_on_the_same_sets(tmp_path, capsys):
    assert train(tmp_path, JOBS, "algo=ppo", "algo.picks=jobs", "run.steps=32", "eval.every=32") == 0
    capsys.readouterr()
    rule = "--baseline=tests.support.set_tasks:densest_job"
    assert main(["eval", str(tmp_path), rule, "--json", "env.kwargs.most=30"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert all(np.greater(result["baseline"]["returns"], result["returns"]))
