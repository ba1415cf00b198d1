"""Replayed updates against plain ones, and what a CUDA graph will need of each update."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paceline.core.data import select
from paceline.core.protocols import Explorer
from paceline.learners.algorithms.td3.learner import TD3Learner
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from paceline.learners.execution import recorded, scratch_memory
from paceline.learners.execution.kernels import bind
from paceline.learners.execution.recording import READS_VALUES, Recording
from paceline.learners.execution.trainer import Trainer
from tests.support.learning import CONTINUOUS, Case, random_batch, td3, tensors, with_images


@pytest.mark.parametrize("images", [False, True])
def test_replayed_updates_equal_plain_ones_bit_for_bit(case, images, monkeypatch):
    case.task = with_images(case.task) if images else case.task
    schedule = {"lr_decay_steps": 300} if hasattr(case.make_config(), "lr_decay_steps") else {}
    monkeypatch.setattr(recorded, "CHECKED_REPLAYS", ())
    scaled = {"normalize_observations": True, "normalize_rewards": True}
    plain, fast = (case.trainer(graph=graph, **scaled, **schedule) for graph in (False, True))
    groups = [case.group(0, 1, 2), case.group(3, reward_scale=np.nan), case.group(*range(4, 11))]
    for i, group in enumerate(groups):
        with mock.patch("torch.autograd.grad", wraps=torch.autograd.grad) as python_update:
            priorities = fast.train(group, 100 * i)
        np.testing.assert_equal(priorities, plain.train(group, 100 * i))
        assert python_update.called == (i == 0)
        np.testing.assert_equal(tensors(fast), tensors(plain))
        reports = [vars(trainer.report(0)) | {"busy_seconds": 0} for trainer in (fast, plain)]
        np.testing.assert_equal(*reports)


def test_a_recorded_update_follows_weights_loaded_later(case):
    plain, fast = case.trainer(seed=1), case.trainer(graph=True)
    fast.train(case.group(*range(4)), 0)
    plain.train(case.group(5), 0)
    fast.restore(plain.learner.state())
    for trainer in (plain, fast):
        trainer.train(case.group(*range(6, 20)), 0)
    np.testing.assert_equal(tensors(fast), tensors(plain))
    assert not fast.report(0).warnings


@pytest.mark.parametrize("read", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: bool(x[0])])
def test_code_that_reads_values_is_not_replayed(read):
    with Recording() as recording:
        read(torch.ones(3))
    assert not recording.replayable


@pytest.mark.parametrize("name", ["huber_loss", "mse_loss", "smooth_l1_loss", "binary_cross_entropy"])
def test_a_users_reducing_loss_is_replayed_exactly_and_quietly(name, capfd):
    loss, x, y = getattr(torch.nn.functional, name), torch.zeros(9), torch.linspace(0, 1, 9)
    with Recording() as recording:
        doubled = 2 * loss(x, y)
    x += 0.3
    recording.finish()()
    assert doubled.equal(2 * loss(x, y)) and not capfd.readouterr().err


def test_temporary_results_share_memory_and_those_still_held_do_not(monkeypatch):
    def work(x):
        kept = early = x + 1
        for step in range(20):
            x = (x * early.T).tanh()
            kept = x[1] if step == 7 else kept
        return kept, x + early

    allocated, allocate = [], scratch_memory.UntypedStorage
    monkeypatch.setattr(
        scratch_memory, "UntypedStorage", lambda size: allocated.append(size) or allocate(size)
    )
    x = torch.zeros(4, 4)
    with Recording() as recording:
        results = work(x)
    replay = recording.finish()
    x += torch.arange(16.0).view(4, 4) / 20
    replay()
    assert all(map(torch.equal, results, work(x)))
    assert allocated == [64] * 3  # One holds `early`, and the 39 others take turns in two.


def test_a_binding_stands_in_only_for_the_operator_it_would_call():
    x, aten = torch.full((2,), 4.0), torch.ops.aten
    add, divide = bind(aten.add.out, (x, x), {"out": x}), bind(aten.div.Scalar_out, (x, 4), {"out": x})
    assert (add.func, divide.func) == (torch.add, aten.div.Scalar_out)  # torch.div would call div.out
    assert x.tolist() == [4, 4]
    assert (add().tolist(), divide().tolist()) == ([8, 8], [2, 2])


def test_each_phase_traces_as_one_graph_that_reads_no_value(case):
    case.task = with_images(case.task)
    learner, batch = case.trainer().learner, to_tensors(select(case.group(0), 0))
    learner.generator = None  # a trace cannot hold one
    for _ in range(3):
        # Fake tensors have no values, so a branch on one, or `.item()`, would raise.
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            fake = torch.utils._pytree.tree_map(mode.from_tensor, batch)
            graph = make_fx(lambda batch: next_update(learner, batch).metrics)(fake).graph
        operations = [node.target for node in graph.nodes if hasattr(node.target, "tags")]
        assert any("fused_adam" in str(operation) for operation in operations)
        assert not [operation for operation in operations if READS_VALUES & set(operation.tags)]


class DeviceWatch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.devices = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = None if "fused_adam" in str(op) else op(*args, **(kwargs or {}))  # it has no meta kernel
        self.devices |= {t.device.type for t in tree_leaves((args, kwargs, result)) if torch.is_tensor(t)}
        return result


def test_an_update_stays_on_its_device(case):
    case.task = with_images(case.task)
    with mock.patch("torch.Generator", return_value=torch.Generator()):  # meta has none of its own
        trainer = case.trainer(device="meta", normalize_observations=True, normalize_rewards=True)
    group, batches = trainer._uploader.upload(case.group(0, 1, 2))
    batches = list(batches)
    assert batches[0].observation["image0"].dtype == torch.uint8
    with DeviceWatch() as watch:
        trainer.learner.prepare(group, 0)
        for batch in batches:
            next_update(trainer.learner, batch)
        trainer.learner.after_group(group)
    assert watch.devices == {"meta"}


def test_a_policy_that_has_moved_computes_on_its_device(case):
    case.task = with_images(case.task)
    policy, batch = case.make_config().make_policy(case.task), random_batch(case.task, 0)
    policy.move_to("meta")
    policy.version = 1

    def to_numpy(tensor, force=False):  # Meta tensors have no values, and refuse to mix with the CPU's.
        assert force and tensor.is_meta
        return np.zeros(tensor.shape, np.float32)

    with mock.patch.object(torch.Tensor, "numpy", to_numpy):
        action, _ = policy.explore(batch.observation, Explorer(np.random.default_rng(0), np.zeros(16)))
        assert (action.shape, policy.priorities(batch).shape) == (batch.action.shape, (16,))


def test_a_number_becomes_a_tensor_only_where_that_gives_the_same_result():
    floats, integers = torch.linspace(-3, 3, 50), torch.arange(5)

    def work():
        return [
            floats / 3,
            floats * 0.1,
            floats.add(7, alpha=0.3),
            integers * 2,
            integers / 3,
            floats.sum() - 0.1,
        ]

    with Recording() as recording:
        results = work()
    floats *= 1.7
    integers += 1
    recording.finish()()
    assert all(map(torch.equal, results, work()))


def accumulates(reward):
    total = torch.tensor(0.0)
    total += reward.mean()
    return total


@pytest.mark.parametrize(
    "read",
    [
        accumulates,
        lambda reward: torch.tensor(reward.tolist()[0]),
        lambda reward: reward[0] * reward.numpy().max(),
    ],
)
def test_an_update_that_a_recording_gets_wrong_runs_plainly_with_a_warning(read):
    class Careless(TD3Learner):
        def update(self, batch, phase):
            return super().update(batch._replace(reward=batch.reward + read(batch.reward)), phase)

    plain, fast = (
        Trainer(Careless(td3(), CONTINUOUS, 0, "cpu"), "cpu", graph=graph) for graph in (False, True)
    )
    for trainer in (plain, fast):
        trainer.train(Case(td3, CONTINUOUS, random_batch).group(*range(12)), 0)
    np.testing.assert_equal(tensors(fast), tensors(plain))
    assert "differed from the plain one" in fast.report(0).warnings["recording"]


@pytest.mark.parametrize("graph", [False, True])
def test_a_learner_that_counts_its_own_updates_and_branches_on_that_is_counted_once(graph):
    class Counting(TD3Learner):
        def update(self, batch):
            self.updates += 1
            return super().update(batch, self.updates % 2 == 0)

    case = Case(td3, CONTINUOUS, random_batch)
    given, counting = case.trainer(), Trainer(Counting(td3(), CONTINUOUS, 0, "cpu"), "cpu", graph=graph)
    for trainer in (given, counting):
        trainer.train(case.group(*range(11)), 0)
    np.testing.assert_equal(counting.learner.state(), given.learner.state())
    report = counting.report(0)
    assert (report.version, report.warnings) == (11, {})
