"""On sets and graphs, reordering the items reorders their scores, and padding changes nothing."""

from functools import cache

import numpy as np
import pytest
import torch
from gymnasium.spaces import GraphInstance

from paceline.core.sets import padded
from paceline.learners.common.inputs import Inputs
from paceline.learners.common.learner import seeded_initialisation
from paceline.learners.common.tensors import to_tensors
from paceline.platform.planning.resolve import resolve
from tests.support.set_tasks import Depot

ALGORITHMS = pytest.mark.parametrize("algo", ["ppo", "rainbow"])


@cache
def policy_of(algo, picks, env="Depot", **own):
    """A policy whose weights are all of a size, so that every input matters, and its plan."""
    settings = {"name": algo, "picks": picks, "normalize_rewards": False, **own}
    plan = resolve({"algo": settings, "env": {"id": f"tests.support.set_tasks:{env}"}})
    with seeded_initialisation(0):
        policy = plan.config.algo.make_policy(plan.task)
        for weight in policy.model.parameters():
            weight.normal_(std=weight.shape[-1] ** -0.5)
    if env == "Depot":
        policy.model.inputs.observe(to_tensors(padded(encoded(plan, *examples(30)), plan.task)))
    return policy, plan


def examples(count, nodes=None):
    (env := Depot()).reset(seed=0)
    return [env.observe(nodes) for _ in range(count)]


def encoded(plan, *observations):
    codec = plan.codec
    return codec.encode_each([codec.split(observation) for observation in observations])


def scores(made, *observations):
    """Each action's probability or value, and then PPO's value of the observation."""
    policy, plan = made
    found = policy.explain(encoded(plan, *observations), {})
    return np.column_stack([found[name] for name in sorted(found)])


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-6)


def reordered(observation, picks, order):
    """Reverses every set and the edges, but puts the picked items, and their mask, into this order."""
    nodes, edges, links = observation["roads"]
    node_order = order if picks == "roads" else np.arange(len(nodes))[::-1]
    mask = observation["action_mask"].copy()
    mask[: len(order)] = mask[order]
    loads = observation["loads"]
    return {
        "roads": GraphInstance(nodes[node_order], edges[::-1], node_order.argsort()[links[::-1]]),
        "loads": [loads[i] for i in order] if picks == "loads" else loads[::-1],
        "bays": observation["bays"][order] if picks == "bays" else observation["bays"],
        "action_mask": mask,
    }


def full_example():
    """One with six nodes, three loads and some edges, whose mask forbids only the second item."""
    found = next(one for one in examples(50, 6) if len(one["loads"]) == 3 and len(one["roads"].edges) > 4)
    return found | {"action_mask": np.int8([1, 0] + [1] * 10)}


@ALGORITHMS
@pytest.mark.parametrize(("picks", "count", "heads"), [("roads", 6, 0), ("loads", 3, 2), ("bays", 12, 0)])
def test_reordering_the_items_reorders_the_scores(algo, picks, count, heads):
    made, observation = policy_of(algo, picks, item_heads=heads), full_example()
    order = np.roll(np.arange(count), 1)
    before, after = scores(made, observation, reordered(observation, picks, order))
    assert_same(after[:count], before[order])
    assert_same(after[count:], before[count:])
    allowed = np.delete(before[:count], 1)
    assert not np.allclose(allowed, np.roll(allowed, 1), rtol=1e-3)
    assert {before[1], *before[count:12]} == {0 if algo == "ppo" else -np.inf}


@ALGORITHMS
def test_without_picks_the_order_changes_nothing_and_the_items_do(algo):
    made, observation = policy_of(algo, None), full_example()
    same = reordered(observation, None, np.arange(0))
    twice = observation | {"loads": observation["loads"] * 2}  # Their mean and maximum stay as they were.
    sooner = observation | {"loads": [load | {"due": load["due"] - 0.3} for load in observation["loads"]]}
    before, after, *others = scores(made, observation, same, twice, sooner)
    assert_same(after, before)
    assert not any(np.allclose(other, before, rtol=1e-3) for other in others)


@ALGORITHMS
@pytest.mark.parametrize(("picks", "heads"), [("roads", 0), ("loads", 2)])
def test_padding_changes_nothing(algo, picks, heads):
    made, small = policy_of(algo, picks, item_heads=heads), examples(8, 3)
    nodes, edges, links = examples(1, 12)[0]["roads"]
    large = full_example()
    large |= {"roads": (nodes, edges.repeat(9), links.repeat(9, 0)), "loads": large["loads"] * 4}
    small[0]["loads"], small[1]["roads"] = (), (nodes[:2], None, None)
    assert_same(scores(made, *small, large)[:-1], np.vstack([scores(made, one) for one in small]))


@ALGORITHMS
def test_the_padding_of_a_box_changes_nothing_wherever_it_lies(algo):
    (policy, plan), observation = policy_of(algo, "bays", item_heads=0), full_example()
    observation["bays"][4:], observation["action_mask"][4:] = 0, 0
    whole = padded(encoded(plan, observation), plan.task)
    cut = whole | {name: whole[name][:, :4] for name in (plan.task.picks, "mask")}
    network = policy.model.outputs if algo == "ppo" else policy.model.network
    assert_same(network(policy.inputs(whole))[:, :4], network(policy.inputs(cut)))


@pytest.mark.parametrize("links", [[[0, 1], [1, 2], [2, 3], [3, 4]], [[1, 0], [2, 1], [3, 2], [4, 3]]])
def test_news_crosses_one_edge_in_each_layer_in_either_direction(links):
    policy, plan = policy_of("ppo", "graph", "NextHop", item_layers=2)
    for layer in policy.model.encoder.sets["items0"].layers:
        layer.whole.weight.zero_()  # Otherwise every node hears of every other.
    paths = ({"graph": ([end, 0, 0, 0, 0], None, links), "action_mask": [1] * 32} for end in (1, 2))
    first, second = policy.model.encoder.with_items(policy.inputs(padded(encoded(plan, *paths), plan.task)))[
        1
    ]
    assert ((first - second).abs().amax(1) > 1e-5).tolist() == [True, True, True, False, False]


def test_items_share_statistics_in_which_padding_and_dropped_steps_do_not_count():
    plan = policy_of("ppo", "observation", "Largest")[1]
    sets = [[1.0], [2.0, 6.0], [], [99.0]]
    seen = [{"observation": {"size": s, "colour": [1] * len(s)}, "action_mask": [1] * 40} for s in sets]
    inputs, rows = Inputs(plan.task, normalize=True), to_tensors(padded(encoded(plan, *seen), plan.task))
    inputs.observe(rows, torch.tensor([True, True, True, False]))
    expected = [[1, (size - 3) / (14 / 3) ** 0.5, 0, 1, 1] for size in (2, 6)]
    assert_same(inputs(rows)["items0"][1], expected)
