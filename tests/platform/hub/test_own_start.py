"""One hub that starts from another run, follows a curriculum, and has a user's algorithm."""

from contextlib import closing

import numpy as np
import pytest

from paceline.platform.cli import main
from paceline.platform.hub.first_weights import first_target
from paceline.platform.hub.wire import SyncHeader, pack, unpack
from paceline.platform.training.warm_start import warm_start
from paceline.web.access import TOKEN_VARIABLE
from tests.support.commands import ENDLESS, checkpoint, rows, summary, train, wait_until
from tests.support.hub_envs import OWN_METRICS
from tests.support.plans import plan_for
from tests.support.servers import TOKEN, Server

OWN = "env.id=tests.support.known_answers:Sign", "algo.name=tests.support.hub_envs:OwnNames"
TASK = OWN[0], OWN[1].replace("algo.name", "algo"), "algo.gamma=0"
GREEDY_IN_WARM_UP = "algo.epsilon=0", "replay.warmup=300", "run.steps=40"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pairings")


@pytest.fixture(scope="module")
def started(folder):
    """The hub, and its first download."""
    assert train(folder / "source", *TASK, "algo.lr=0.02", "run.steps=1500") == 0
    own = f"run.init_from={folder / 'source'}", "env.curriculum={pay:[[5000,1],[5001,3]]}"
    with (
        closing(Server("hub", f"run.dir={folder / 'hub'}", *ENDLESS, *TASK, *own)) as hub,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv(TOKEN_VARIABLE, TOKEN)
        yield hub, unpack(hub.get("/download").content)[0]


def returns_of_a_new_worker(hub, folder):
    assert main(["join", hub.url, f"run.dir={folder}", *OWN, *GREEDY_IN_WARM_UP]) == 0
    assert (summary(folder)["updates"], summary(folder)["warnings"]) == (0, [])
    return [episode["return"] for episode in rows(folder, "episodes")]


def test_workers_play_the_policy_that_the_hub_started_from_at_the_level_of_its_steps(started, folder):
    hub, first = started
    source = checkpoint(folder / "source").read("state")["learner"]["tensors"]
    np.testing.assert_equal(first, {name: source[name] for name in first})
    assert returns_of_a_new_worker(hub, folder / "early") == [10] * 4  # At random, it would be 5.
    hub.upload(pack(first, SyncHeader(steps=5000))).raise_for_status()
    assert returns_of_a_new_worker(hub, folder / "late") == [30] * 4
    assert summary(folder / "late")["env_steps"] == summary(folder / "early")["env_steps"]


def test_a_hub_that_can_take_only_some_layers_fits_the_rest_by_one_update(started, folder):
    deeper = plan_for(*ENDLESS, *TASK, "algo.hidden=[8,4]", "algo.lr=1e-4", "seed=1")
    plan, state, _ = warm_start(str(folder / "source"), deeper)
    target, layer = first_target(plan, state), "model.q.1.layers.0.weight"
    assert not target["inherited"]
    # Adam's first step moves each weight by at most the learning rate.
    assert 0 < np.abs(target["arrays"][layer] - started[1][layer]).max() < 1.01e-4


def test_a_users_metrics_reach_the_hubs_log_and_page_under_their_own_names(started, folder):
    hub, _ = started
    assert main(["join", hub.url, f"run.dir={folder / 'learning'}", *OWN, "run.steps=100"]) == 0
    logged = wait_until(lambda: [row for row in rows(folder / "hub") if "learner/qf1_loss" in row])
    assert {name: logged[0][f"learner/{name}"] for name in OWN_METRICS} == pytest.approx(OWN_METRICS)
    curve = wait_until(lambda: hub.get("/state").json()["run"]["curves"].get("learner/qf1_loss"))
    assert curve["high"][0] == pytest.approx(0.25)
