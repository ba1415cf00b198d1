"""A setting without effect is named, and one with an effect never is."""

import ast
import sys
from dataclasses import asdict, dataclass

import numpy as np
import pytest

from paceline.platform.config.composition import preset_values
from paceline.platform.planning.reachable import Module, Program
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.unread import _package_sources, changed_keys, unread_settings
from tests.support.commands import ROOT, TINY, checkpoint, train
from tests.support.plans import plan_for

OFFLINE = "actors.count=0 data.path=unused"
REPLAY = "replay.shards=3 replay.capacity=5000 replay.warmup=7 replay.ratio=4 replay.growth=0.5"
PRIORITIES = "algo.priority_exponent=0.9 algo.beta_start=0.1 algo.beta_steps=5"
RAY_ONLY = (
    "actors.timeout=5 actors.cpus=2 actors.inference=central actors.servers=2 actors.max_wait=0.1 "
    "learner.count=3 runtime.address=elsewhere runtime.wait=5 runtime.timeout=5 runtime.max_restarts=1"
)
OWN = """
from dataclasses import dataclass
from paceline import kit

@dataclass
class Own(kit.Algorithm):
    action_kinds = ("discrete",)
    annealed: bool = False
    patience: int = 5
    late: int = 1
    forgotten: int = 2

    def defaults(self, task): return {}
    def buffer(self): return kit.QueueNeeds(None)
    def make_policy(self, task): return kit.TorchPolicy(kit.MLP([1, 1]))
    def make_learner(self, task, seed, device):
        from own_learner import learn
        return learn(self)
"""
OWN_LEARNER = "def learn(config):\n    return config.patience if config.annealed else config.late\n"


def named(plan):
    return set(unread_settings(plan, changed_keys(plan)))


def keys_of(line):
    return {setting.partition("=")[0] for setting in line.split()}


def every_key(plan):
    groups = {name: group for name, group in asdict(plan.config).items() if name != "seed"}
    return [f"{name}.{key}" for name, group in groups.items() for key in group if key != "name"]


@pytest.mark.parametrize(
    ("read", "unread"),
    [
        ("algo=ppo algo.gae_lambda=0.5", f"{REPLAY} learner.group=3 algo.initial_std=2 algo.memory_width=5"),
        ("algo=a3c algo.estimator=nstep algo.lr=[[0,1],[9,0]]", f"{REPLAY} algo.gae_lambda=0.5"),
        ("algo=a3c algo.lr=[[0,1],[9,0]]", "algo.lr_decay_steps=5 algo.encoder_kwargs.width=5"),
        ("runtime=inline", RAY_ONLY),
        (RAY_ONLY.replace("=3", "=2"), "runtime.jobs=2 data.share=0.1 run.init_latest=true"),
        (f"{REPLAY} {PRIORITIES} algo.atoms=11", "algo.epsilon_steps=5 actors.servers=2"),
        ("algo.prioritized=false", f"{PRIORITIES} algo.actor_priorities=true algo.convolutions=[[4,3,1]]"),
        (
            "algo.categorical=false algo.noisy=false",
            "algo.atoms=3 algo.v_min=0 algo.v_max=1 algo.noise_sigma=1",
        ),
        ("algo=td3 env=pendulum", PRIORITIES),
        (f"algo=td3 env=pendulum algo.prioritized=true {PRIORITIES}", "algo.burn_in=3"),
        (f"{OFFLINE} run.updates=10 {PRIORITIES}", f"{REPLAY} run.steps=200 data.share=0.1"),
    ],
)
def test_just_the_settings_that_nothing_reads_are_named(read, unread):
    wanted = {key.removesuffix(".width") for key in keys_of(unread)}
    assert named(plan_for(*read.split(), *unread.split())) == wanted


@pytest.mark.parametrize(
    ("learner", "annealed", "unread"),
    [
        (OWN_LEARNER, False, {"algo.patience", "algo.forgotten"}),
        (OWN_LEARNER, True, {"algo.late", "algo.forgotten"}),
        ("def learn(config):\n    return vars(config)\n", False, set()),
        ("from yaml import dump as learn\n", False, set()),
    ],
)
def test_a_users_algorithm_is_judged_by_its_own_code(tmp_path, monkeypatch, learner, annealed, unread):
    (tmp_path / "own_algorithm.py").write_text(OWN)
    (tmp_path / "own_learner.py").write_text(learner)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_algorithm", raising=False)
    own = {"name": "own_algorithm:Own", "annealed": annealed, "patience": 9, "late": 9, "forgotten": 9}
    assert named(resolve({"algo": own, "replay": {"ratio": 4}})) == unread | {"replay.ratio"}


def test_a_new_setting_needs_no_entry_anywhere():
    @dataclass
    class Future:
        eager: bool

    code = "def main():\n    if config.eager:\n        start()\n\ndef start():\n    return config.haste\n"
    for eager in (False, True):
        program = Program([Module(code, {"algo": None, "config": Future(eager)})], {})
        assert program.reads("haste", ["config"]) is eager


def test_each_piece_of_the_package_can_be_parsed_alone():
    for name, text in _package_sources():
        assert isinstance(ast.parse(text, name), ast.Module)


def test_every_setting_is_read_in_some_run():
    """This finds a setting that is read under a name by which it cannot be recognised."""
    switches = "actors.inference=central data.path=unused run.init_from=other algo.recurrent=gru"
    lines = [
        f"{switches} algo.noisy=false",
        "algo=rainbow",
        *(f"algo={name} env=pendulum" for name in ("td7", "flashsac")),
        *(f"algo={name} env=pendulum algo.prioritized=true" for name in ("td3", "sac")),
        *(f"algo={name} env=pendulum" for name in ("a3c", "ppo")),
    ]
    plans = [plan_for(*line.split()) for line in lines]
    unread = {key for plan in plans for key in every_key(plan)}
    for plan in plans:
        candidates = unread & set(every_key(plan))
        unread -= candidates - set(unread_settings(plan, list(candidates), in_sweep=True))

    assert unread == {"algo.encoder_kwargs"}  # No run here has an encoder.


@pytest.mark.parametrize("path", sorted(ROOT.glob("paceline/conf/e[xn]*/*.yaml")), ids=lambda path: path.stem)
def test_no_preset_has_a_setting_without_effect(path):
    values = preset_values({path.parent.name: path.stem})
    algo = values["algo"]
    # A stand-in saves starting and installing a simulator, unless the network is built for its observations.
    if not (algo["convolutions"] or algo["picks"] or algo["encoder"]):
        values["env"] = {"id": "CartPole-v1" if algo["name"] == "rainbow" else "Pendulum-v1"}
        values["replay"]["hindsight"] = False
        algo.pop("central_critic", None)
    assert named(resolve(values)) == set()


@pytest.mark.parametrize(
    "line",
    [
        "algo=ppo",
        "algo=a3c env=pendulum algo.estimator=nstep",
        "algo=rainbow algo.noisy=false algo.categorical=false algo.prioritized=false",
        "algo=sac env=pendulum",
    ],
)
def test_changing_every_setting_that_would_be_named_changes_no_weight(tmp_path, line):
    plan = plan_for("runtime=inline", *TINY, *line.split())
    special = {
        "actors.inference": "central", "algo.encoder_kwargs": "{a:1}", "algo.convolutions": "[[4,3,1]]",
        "algo.v_min": -1, "algo.v_max": 1, "runtime.address": "elsewhere", "eval.best_by": "length",
    }  # fmt: skip
    changes = []
    for key in unread_settings(plan, every_key(plan)):
        group, name = key.split(".")
        value = getattr(getattr(plan.config, group), name)
        other = (
            not value if isinstance(value, bool) else value / 2 + 0.1 if isinstance(value, float) else None
        )
        changes.append(
            f"{key}={special[key] if key in special else (value or 0) + 3 if other is None else other}"
        )
    assert len(changes) > 15
    assert (
        train(tmp_path / "plain", *line.split()) == train(tmp_path / "changed", *line.split(), *changes) == 0
    )
    plain, changed = (checkpoint(tmp_path / name).read("policy") for name in ("plain", "changed"))
    for weights in (plain, changed):
        weights["arrays"].pop("support", None)
    np.testing.assert_equal(plain, changed)
