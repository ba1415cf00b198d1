"""When and how updates change over to a compiled form. test_compiler.py has the real compiler."""

import io
import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from paceline.learners.algorithms.td3.learner import TD3Learner
from paceline.learners.execution.compiling import program, timing
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.learners.execution.trainer import Trainer
from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.commands import rows, train
from tests.support.fake_compiler import FakeCompiler, train_beside_compilers
from tests.support.fake_cuda import FakeCuda
from tests.support.learner_pair import learner_pair
from tests.support.learning import CONTINUOUS, Case, assert_close, random_batch, td3, tensors, with_images

TD3 = Case(td3, CONTINUOUS, random_batch)
AT_ONCE, INLINE, ON_RAY = CompileTiming(True, True), CompileTiming(False, True), CompileTiming(False, False)


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    return FakeCompiler(monkeypatch, tmp_path / "cache")


@pytest.fixture
def quick_clock(monkeypatch):
    """A run traces after 2 updates, compiles after 4 and changes over after 8."""
    original = program.Program.__init__
    monkeypatch.setattr(
        program.Program,
        "__init__",
        lambda self, *call: original(self, *call) or vars(self).update(nominal_seconds=1),
    )
    for name, value in {"STEPS_BEFORE_TRACING": 2, "START_SECONDS": 4, "CHANGE_SECONDS": 8}.items():
        monkeypatch.setattr(timing, name, value)


def compiled_in_groups(trainer, count, first=0):
    """Trains on groups of two batches, and returns whether each was compiled."""
    flags = []
    for number in range(first, first + count):
        trainer.train(TD3.group(2 * number, 2 * number + 1), 0)
        flags.append(int(trainer.executor.compiled))
    return flags


def test_the_trace_of_every_algorithm_does_what_its_update_does(case, compiler):
    case.task = with_images(case.task)
    options = {"normalize_observations": True, "normalize_rewards": True, "lr": [[0, 1e-2], [200, 1e-3]]}
    options |= {"max_grad_norm": 0.1} if hasattr(case.make_config(), "max_grad_norm") else {}
    plain, fast = case.trainer(**options), case.trainer(graph=True, compiling=AT_ONCE, **options)
    for i, group in enumerate([case.group(0, 1, 2), case.group(3, reward_scale=np.nan), case.group(4, 5)]):
        priorities = [trainer.train(group, 100 * i) for trainer in (fast, plain)]
        torch.testing.assert_close(*priorities, atol=1e-4, rtol=1e-4, equal_nan=True)
        assert_close(tensors(fast), tensors(plain))
    got, expected = fast.report(0), plain.report(0)
    assert (got.skipped, got.warnings) == (expected.skipped, {})
    assert got.metrics == pytest.approx(expected.metrics | {"compiled": 1}, rel=1e-3, abs=1e-5, nan_ok=True)


def test_a_job_names_no_module_that_the_compilers_process_may_lack(compiler):
    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    modules = set()
    compiled_in_groups(TD3.trainer(compiling=AT_ONCE), 1)
    traces = list(compiler.jobs[0].values())
    assert "preserve_format" in repr(traces) and Reader(io.BytesIO(pickle.dumps(traces))).load() == traces
    assert modules <= {"torch", "torch.serialization", "pkgutil", type(traces[0]).__module__}


def test_a_rare_phase_is_not_compiled(compiler):
    trainer = TD3.trainer(graph=True, compiling=AT_ONCE, policy_delay=100)
    trainer.train(TD3.group(0), 0)
    assert list(map(len, compiler.jobs)) == [1]


def test_an_inline_run_changes_over_at_one_update_whatever_the_compiler_takes(
    compiler, quick_clock, monkeypatch, tmp_path
):
    states = []
    for folder, polls in [("slow", 9), ("quick", 0), ("quick", 0)]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / folder))
        compiler.polls, trainer = polls, TD3.trainer(graph=True, compiling=INLINE)
        assert compiled_in_groups(trainer, 6) == [0, 0, 0, 0, 1, 1]
        states.append(trainer.learner.state())
    assert len(compiler.jobs) == 2
    np.testing.assert_equal(states[1:], states[:2])


@pytest.mark.usefixtures("quick_clock")
@pytest.mark.parametrize("stop", [96, 256])
def test_a_command_gives_the_same_bits_across_a_resume(compiler, tmp_path, stop):
    def weights(name, *limits):
        for steps in limits:
            settings = (
                "algo=td3",
                "env.id=Pendulum-v1",
                "replay.warmup=32",
                "replay.ratio=2",
                "learner.group=2",
            )
            assert train(tmp_path / name, *settings, f"run.steps={steps}", "run.resume=true") == 0
        return Checkpoints(tmp_path / name, print).latest().read("policy")["arrays"]

    np.testing.assert_equal(weights("halves", stop, 384), weights("whole", 384))
    assert rows(tmp_path / "halves")[-1]["learner/compiled"] == 1


def test_on_ray_training_goes_on_beside_the_compiler_and_a_second_run_needs_none(
    compiler, quick_clock, monkeypatch
):
    compiler.polls, first = 4, TD3.trainer(graph=True, compiling=ON_RAY)
    monkeypatch.setattr(type(first.executor), "_race", lambda *_: [2, 1])
    assert compiled_in_groups(first, 7) == [0, 0, 0, 0, 0, 0, 1]
    assert compiled_in_groups(TD3.trainer(graph=True, compiling=ON_RAY), 2) == [0, 1]
    assert (len(compiler.jobs), compiler.closed) == (1, 1)


def test_on_ray_a_slower_compiled_update_is_dropped_without_a_trace(compiler, quick_clock):
    compiler.alter = lambda *_: time.sleep(0.03)
    usual, trying = TD3.trainer(graph=True), TD3.trainer(graph=True, compiling=ON_RAY)
    assert compiled_in_groups(trying, 4) == compiled_in_groups(usual, 4) == [0] * 4
    assert compiler.calls and not trying.report(0).warnings
    np.testing.assert_equal(trying.learner.state(), usual.learner.state())


def test_a_run_that_waits_for_the_compiler_returns_meanwhile_and_ends_it_when_released(compiler):
    class Feed:
        fetch, next_group = lambda _: None, lambda *_: TD3.group(0)

    compiler.polls, trainer = 10**9, TD3.trainer(graph=True, compiling=AT_ONCE)
    assert (trainer.train_from(Feed(), 0, 0.01).updates, trainer.mid_group) == (0, True)
    trainer.release_graphs()
    assert compiler.closed == 1


@pytest.mark.parametrize(
    ("limits", "trained", "starts"),
    [
        ({}, 59, False),
        ({}, 60, True),
        ({"steps": 3999}, 60, False),
        ({"steps": 4000}, 60, True),
        ({"updates": 399}, 60, False),
        ({"seconds": 239}, 60, False),
        ({"steps": 1001, "seconds": 1}, 240, True),
    ],
)
def test_only_a_run_that_will_last_starts_the_compiler(limits, trained, starts):
    assert replace(INLINE, **limits).should_start(trained, env_steps=1000, updates=100) == starts


class ReadsAValue(TD3Learner):
    def update(self, batch, phase):
        return super().update(batch._replace(reward=batch.reward + batch.reward.mean().item()), phase)


class BakesAValueIn(TD3Learner):
    def update(self, batch, phase):
        return super().update(batch._replace(reward=batch.reward + batch.reward.tolist()[0]), phase)


class KeepsAnAverage(TD3Learner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.average = torch.zeros(())

    def update(self, batch, phase):
        self.average = self.average.lerp(batch.reward.mean(), 0.5)
        return super().update(batch._replace(reward=batch.reward - self.average), phase)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (ReadsAValue, "reads a tensor's values"),
        (BakesAValueIn, "depends on something in Python"),
        (KeepsAnAverage, "assigns to `average`"),
    ],
)
def test_an_update_that_a_trace_gets_wrong_goes_on_uncompiled(compiler, kind, reason):
    plain, trying = (Trainer(kind(td3(), CONTINUOUS, 0, "cpu"), "cpu", compiling=c) for c in (None, AT_ONCE))
    assert compiled_in_groups(trying, 3) == compiled_in_groups(plain, 3)
    assert_close(tensors(trying), tensors(plain))
    assert reason in trying.report(0).warnings["compiling"]


@pytest.mark.parametrize(
    "fault", [lambda outputs, _: outputs[1].neg_(), lambda _, inputs: inputs[-1].mul_(0.9)]
)
def test_a_compiled_update_that_is_wrong_is_never_used(compiler, fault):
    compiler.alter = fault
    plain, trying = TD3.trainer(), TD3.trainer(graph=True, compiling=AT_ONCE)
    assert compiled_in_groups(trying, 2) == compiled_in_groups(plain, 2)
    np.testing.assert_equal(trying.learner.state(), plain.learner.state())
    assert "differed from the plain one" in trying.report(0).warnings["compiling"]


def test_the_cache_tells_other_code_and_other_processors_apart_but_not_other_weights(compiler, monkeypatch):
    def compiles(**changes):
        before = len(compiler.jobs)
        assert compiled_in_groups(TD3.trainer(compiling=AT_ONCE, policy_delay=1, **changes), 1) == [1]
        return len(compiler.jobs) > before

    assert [compiles(), compiles(seed=1, lr=0.5), compiles(tau=0.2)] == [True, False, True]
    for trace in next(iter(compiler.jobs[0])).glob("data/*"):
        trace.write_bytes(trace.read_bytes()[:-9])
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "another"})
    assert compiles()


def test_a_cache_that_others_can_write_to_is_not_read(compiler, tmp_path):
    assert compiled_in_groups(TD3.trainer(compiling=AT_ONCE), 1) == [1]
    (tmp_path / "cache/paceline/compiled").chmod(0o770)
    trainer = TD3.trainer(compiling=AT_ONCE)
    assert compiled_in_groups(trainer, 1) == [0]
    assert "other users can write" in trainer.report(0).warnings["compiling"]


def test_several_learners_take_turns_to_compile_and_change_over_together_or_not_at_all(tmp_path):
    alone = TD3.trainer()
    compiled_in_groups(alone, 5)
    with learner_pair() as both:
        for faulty_rank, expected in [(None, ([0, 0, 0, 1, 1], [])), (1, ([0] * 5, ["compiling"]))]:
            first, second = both(train_beside_compilers, TD3, tmp_path / str(faulty_rank), faulty_rank)
            np.testing.assert_equal(first, second)
            assert first[:2] == expected
            assert_close(first[2], tensors(alone))


def test_on_a_gpu_the_compiled_update_is_what_the_graph_captures(compiler, monkeypatch):
    direct, graphed = TD3.trainer(compiling=AT_ONCE), FakeCuda(monkeypatch).adopt(TD3.trainer(), AT_ONCE)
    assert compiled_in_groups(graphed, 4) == compiled_in_groups(direct, 4) == [1] * 4
    compiled_in_groups(direct, 3, first=4)
    calls = compiler.calls
    compiled_in_groups(graphed, 3, first=4)
    assert compiler.calls == calls and not graphed.report(0).warnings
    np.testing.assert_equal(graphed.learner.state(), direct.learner.state())


def test_on_a_gpu_a_compiled_update_that_cannot_be_captured_leaves_the_usual_graphs(compiler, monkeypatch):
    compiler.alter = lambda outputs, _: outputs[0].sum().item()
    plain, graphed = TD3.trainer(), FakeCuda(monkeypatch).adopt(TD3.trainer(), AT_ONCE)
    assert compiled_in_groups(graphed, 5) == compiled_in_groups(plain, 5)
    np.testing.assert_equal(graphed.learner.state(), plain.learner.state())
    assert len(graphed.executor.usual.graphs) == 2
    assert list(graphed.report(0).warnings) == ["compiling"]
