"""Sequences, graphs and picked rows, from an environment's values to the stored and the padded arrays."""

import tracemalloc

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance, MultiBinary, Sequence, Tuple

from paceline.actors.step_checks import zero_unusable
from paceline.buffers.replay import Replay
from paceline.buffers.shared_feeds import SharedReplayFeed
from paceline.core.data import Batch, Chunk, Rows, Transitions
from paceline.core.errors import RunError, UsageError
from paceline.core.sets import padded, padded_steps
from paceline.envs.given_observations import encode_checked
from paceline.envs.nested_spaces import in_order_of
from paceline.envs.source import find_env
from paceline.envs.space_files import describe_space, rebuild_space
from paceline.envs.spaces import Codec, Reading
from paceline.envs.tours import CitiesAhead
from paceline.platform.storage.arrays import decode, encode

PAIRS = Sequence(Box(0, 9, (2,)), stack=True)
ITEM = Dict([("size", Box(0, 9, ())), ("colour", Discrete(2, start=1))])
ROADS = Graph(Box(0, 9, (1,)), Discrete(2))


def codec_of(observed, actions=4, **reading):
    return Codec(observed, Discrete(actions), reading=Reading(**reading))


def stored(codec, *observations):
    return codec.encode_each([codec.split(observation) for observation in observations])


def dense(codec, *observations):
    return {name: a.tolist() for name, a in padded(stored(codec, *observations), codec.task(1)).items()}


@pytest.mark.parametrize(
    ("space", "value", "empty"),
    [
        (Sequence(ITEM), ({"size": 7, "colour": 2}, {"size": 8, "colour": 1}), ()),
        (Sequence(ITEM, stack=True), {"size": [7, 8], "colour": [2, 1]}, {"size": [], "colour": []}),
        (Sequence(Tuple(ITEM.values())), ((7, 2), (8, 1)), []),
        (Sequence(Tuple(ITEM.values()), stack=True), ([7, 8], [2, 1]), ([], [])),
        (Sequence(Tuple(ITEM.values()), stack=True), [[7, 2], [8, 1]], []),
    ],
)
def test_every_form_of_a_sequence_gives_the_same_rows(space, value, empty):
    assert dense(codec_of(space), value, empty) == {"items0": [[[1, 7, 0, 1], [1, 8, 1, 0]], [[0] * 4] * 2]}


def test_a_graph_is_a_table_of_nodes_and_one_of_edges():
    graphs = GraphInstance([[5], [6]], [1], [[1, 0]]), {"nodes": [[7]]}
    assert dense(codec_of(ROADS), *graphs) == {
        "items0": [[[1, 5], [1, 6]], [[1, 7], [0, 0]]],
        "items0_edges": [[[1, 0, 1, 1, 0]], [[0] * 5]],
    }


def test_only_real_items_that_the_mask_allows_can_be_picked():
    codec = codec_of(Dict(jobs=PAIRS, action_mask=MultiBinary(4)), picks="jobs")
    jobs = [[1, 2], [3, 4]]
    some, none, empty = (
        {"jobs": own, "action_mask": mask}
        for own, mask in [(jobs, [0, 1, 1, 1]), (jobs, [0, 0, 1, 1]), ([], [0] * 4)]
    )
    seen = dense(codec, some, none, empty)
    assert seen["items0"][0] == [[1, 1, 2, 0], [1, 3, 4, 1]]
    assert seen["mask"] == [[False, True], [True, True], [True, False]]
    codec.check_masks(stored(codec, some, empty))
    with pytest.raises(RunError, match="allows no action"):
        codec.check_masks(stored(codec, some, none))


def test_in_a_box_only_a_forbidden_row_of_zeros_is_padding():
    codec = codec_of(Dict(rows=Box(0, 9, (4, 1)), action_mask=MultiBinary(4)), picks="rows")
    seen = dense(codec, {"rows": [[5], [0], [6], [0]], "action_mask": [1, 1, 0, 0]})
    assert seen == {"mask": [[1, 1, 0, 0]], "items0": [[[1, 5, 1], [1, 0, 1], [1, 6, 0], [0, 0, 0]]]}


def test_padding_follows_the_largest_set_in_few_sizes():
    codec = codec_of(PAIRS, actions=50, picks="observation")
    sizes = [len(dense(codec, np.ones((count, 2)))["mask"][0]) for count in (0, 1, 7, 9, 17, 20, 33, 49)]
    assert sizes == [1, 1, 7, 10, 20, 20, 40, 50]


@pytest.mark.parametrize(
    ("codec", "value", "words"),
    [
        (codec_of(PAIRS), np.ones((4097, 2)), "length of 4,097, and the limit is 4,096"),
        (codec_of(PAIRS, picks="observation"), np.ones((5, 2)), "only the 4 of the action space"),
        (codec_of(ROADS), ([[1]], [0] * 16385, [[0, 0]] * 16385), "the limit is 16,384"),
        (codec_of(PAIRS), np.ones((3, 3)), r"has the shape \(3, 3\)"),
        (codec_of(PAIRS), [["1", "2"]], "each of numbers"),
        (codec_of(PAIRS), 3, "is 3"),
        (codec_of(PAIRS), [[1, None]], r"NaN in 'observation' at \[0, 1\]"),
        (codec_of(Sequence(ITEM)), [{"size": 1}], "'colour'"),
        (codec_of(Sequence(ITEM)), {"size": [1], "colour": [1, 2]}, "1 in 'size', 2 in 'colour'"),
        (codec_of(ROADS), ([[1], [2]], [0], [[0, 2]]), "there are 2 nodes"),
        (codec_of(ROADS), ([[1], [2]], None, [[0, 1]]), "0 in 'edges', 1 in 'edge_links'"),
        (codec_of(ROADS), {"edges": []}, "GraphInstance"),
    ],
)
def test_a_bad_set_is_refused_by_name(codec, value, words):
    with pytest.raises(UsageError, match=words):
        encode_checked(codec, value, saturating=False)


@pytest.mark.parametrize(
    ("observed", "acted", "reading", "words"),
    [
        (Dict(jobs=PAIRS, n=Discrete(3)), Discrete(4), {"picks": "n"}, "Choose from: jobs"),
        (Dict(jobs=PAIRS), Box(0, 1), {"picks": "jobs"}, "needs a Discrete action"),
        (Dict(jobs=Box(0, 1, (3, 2))), Discrete(4), {"picks": "jobs"}, "3 rows, and there are 4 actions"),
        (
            Dict(jobs=PAIRS, n=Discrete(3)),
            Discrete(4),
            {"picks": "jobs", "critic_only": ("jobs",)},
            "must see",
        ),
        (Dict(jobs=PAIRS, action_mask=Sequence(Discrete(2))), Discrete(4), {}, r"MultiBinary\(4\)"),
    ],
)
def test_what_cannot_be_picked_from_is_refused(observed, acted, reading, words):
    with pytest.raises(UsageError, match=words):
        Codec(observed, acted, reading=Reading(**reading))


def test_a_list_of_sets_is_a_batch():
    codec = codec_of(PAIRS)
    for value, rows, single in [([], 1, True), ([[1, 2]], 1, True), ([[[1, 2]], []], 2, False)]:
        frame, is_single = encode_checked(codec, value, saturating=False)
        assert (len(frame["items0"]), is_single) == (rows, single)


def test_a_step_is_dropped_for_a_nan_but_not_for_an_infinity_that_the_space_allows():
    codec = codec_of(Graph(Box(0, np.inf, ()), None), saturating=True)
    frame = stored(codec, *(([1.0, x], None, [[0, 1]]) for x in (np.nan, np.inf, -np.inf)))
    assert zero_unusable(frame, None).tolist() == [True, False, True]
    assert [[len(block) for block in blocks[:, 0]] for blocks in frame.values()] == [[0, 8, 0]] * 2


def test_spaces_and_sets_survive_a_checkpoint():
    space = Dict(jobs=Sequence(ITEM, stack=True), roads=ROADS, bare=Graph(ITEM, None))
    assert rebuild_space(describe_space(space)) == space
    turned = Sequence(Dict([*reversed(ITEM.spaces.items())]))
    assert list(in_order_of(turned, Sequence(ITEM)).feature_space) == ["size", "colour"]
    frames = stored(codec_of(PAIRS), [[1, 0]], [], [[3, 4], [0, 0]])["items0"]
    assert decode(encode({"frames": frames}))["frames"].tolist() == frames.tolist()


def chunk_of(codec, counts, first=0):
    """Transitions whose reward is their number of items."""
    ids = first + np.arange(len(counts))
    rows = Rows(ids[:, None], ids * 0, np.float32(counts), np.zeros(len(ids)), ids[:, None], ids * np.nan)
    frames = stored(codec, *(np.ones((count, 2), np.float32) for count in counts))
    return Chunk(Transitions(rows, ids, frames), len(ids), "actor", 0)


def test_replays_memory_follows_the_real_sizes():
    codec, counts = codec_of(PAIRS, actions=4096, picks="observation"), [4096] + [5] * 1999
    chunk_of(codec, [1])
    tracemalloc.start()
    replay = Replay(codec.task(1), 2000, 0, seed=0)
    replay.add(chunk_of(codec, counts))
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert replay.size == 2000 and taken < 2000 * 1000  # Padded to the largest, one would take 32 kB.
    batch = padded_steps(replay.sample(2000).batch, codec.task(1))
    assert batch.observation["mask"].sum(1).tolist() == batch.reward.tolist() == counts


def test_large_sets_push_out_the_oldest_before_they_fill_the_memory():
    codec = codec_of(PAIRS)
    replay = Replay(codec.task(1), 1000, 0, seed=0, block_bytes=100 * 8048)
    for first in range(0, 400, 20):
        replay.add(chunk_of(codec, [1000] * 20, first))
    assert replay.short_of_memory and 90 < replay.size <= 100
    assert (padded(replay.sample(50).batch.observation, codec.task(1))["items0"][..., 0].sum(1) == 1000).all()


def test_several_learners_pad_their_shares_alike():
    codec = codec_of(PAIRS, picks="observation")
    sets = {"items0": stored(codec, [[1, 2]])["items0"][None]}
    group = padded_steps(Batch(sets, *np.ones((3, 1, 1)), sets, np.ones((1, 1))), codec.task(1))

    class Own:
        task, batches, steps_per_draw = codec.task(1), 1, 1
        fetch, next_group, weight_scales = lambda _: None, lambda *_: group, lambda *_: np.ones(1)

    class OtherWithThreeRows:
        count, minimum = 2, lambda _, values: np.minimum(values, -3 if values[0] < 0 else 1)

    feed = SharedReplayFeed(Own(), OtherWithThreeRows())
    feed.fetch()
    shared = feed.next_group(0, 0)
    for side in (shared.observation, shared.next_observation):
        assert side["items0"].tolist() == [[[[1, 1, 2], [0] * 3, [0] * 3]]]
        assert side["mask"].tolist() == [[[True, False, False]]]


def test_the_salesman_sees_the_cities_that_are_left_as_he_faces_home():
    wrapper = CitiesAhead(find_env("EnvPool/TSP-v1", {}).make())
    cities = np.float32([[0.5, 0.9], [0.5, 0.1], [0.8, 0.5]])
    seen = wrapper.observation(
        {"coordinates": cities, "position": 1, "trajectory": [0, 1, -1], "action_mask": np.bool_([0, 0, 1])}
    )
    np.testing.assert_allclose(seen["cities"], [[0] * 4, [0] * 4, [0.4, 0.3, 0.5, 0.5]], atol=1e-6)
    assert seen["home"] == pytest.approx([0.8]) and wrapper.reset(seed=0)[0] in wrapper.observation_space
