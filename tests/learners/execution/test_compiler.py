"""Torch's real compiler on one tiny update, and the process that it runs in."""

import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from torch import nn

from paceline import kit
from paceline.learners.execution import compiled
from paceline.learners.execution.compiling.process import CompilerProcess
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.learners.execution.trainer import Trainer
from tests.support.commands import ROOT, wait_until
from tests.support.learning import CONTINUOUS, Case, assert_close, random_batch, tensors

AT_ONCE = CompileTiming(at_once=True, repeatable=True)
CASE = Case(None, CONTINUOUS, random_batch)
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


class OwnLearner(kit.TorchLearner):
    """It has batch statistics, noise, a projection after Adam's step, and a count of its own."""

    def __init__(self, device="cpu"):
        super().__init__(0, device)
        with kit.seeded_initialisation(0):
            self.model = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8)).to(device)
        self.optimizer = kit.Adam(self.model, 0.01)

    def prepare(self, group, env_steps):
        pass

    def phase(self):
        return 0

    def update(self, batch):
        value = self.model(batch.observation["vector"]).relu().sum(1)
        error = value - batch.reward - self.row_noise(len(value))
        loss = error.square().mean()
        self.optimizer.minimize(loss)
        with torch.no_grad():
            self.model[0].weight.div_(self.model[0].weight.norm(dim=1, keepdim=True))
        self.updates += 1
        return kit.Update({"loss": loss.detach()}, error.detach().abs())


def trained(compiling):
    trainer = Trainer(OwnLearner(), "cpu", graph=True, compiling=compiling)
    groups = CASE.group(0, 1, 2), CASE.group(3, reward_scale=np.nan), CASE.group(*range(4, 20))
    priorities = [trainer.train(group, 0) for group in groups][-1]
    return tensors(trainer) | {"priorities": priorities}, trainer.report(0)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "paceline/compiled"


@needs_compiler
def test_a_users_update_is_compiled_once_and_then_taken_from_the_cache(cache, monkeypatch):
    (plain, _), (cold, report) = trained(None), trained(AT_ONCE)
    assert (report.warnings, report.metrics["compiled"], report.version, report.skipped) == ({}, 1, 20, 1)
    assert_close(cold, plain)
    wait_until(lambda: len(list(cache.iterdir())) == 1)
    monkeypatch.delattr(compiled, "CompilerProcess")
    warm, report = trained(AT_ONCE)
    assert report.metrics["compiled"] == 1
    np.testing.assert_equal(warm, cold)


def test_without_a_cpp_compiler_the_run_goes_on_recorded(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    (recorded, _), (got, report) = trained(None), trained(AT_ONCE)
    np.testing.assert_equal(got, recorded)
    assert "no-such-compiler is not installed" in report.warnings["compiling"]


class Runs:
    """A job that makes a call in the compiler's process, as soon as that reads it."""

    def __init__(self, *call):
        self._call = call

    def __reduce__(self):
        return self._call[0], self._call[1:]


@needs_compiler
def test_if_the_compiler_fails_the_run_goes_on_recorded_and_gives_its_reason(cache, monkeypatch):
    monkeypatch.setattr(
        compiled,
        "CompilerProcess",
        lambda traces, _: CompilerProcess(dict.fromkeys(traces, Runs(int, "x")), 1),
    )
    (recorded, _), (got, report) = trained(None), trained(AT_ONCE)
    np.testing.assert_equal(got, recorded)
    assert "ValueError: invalid literal" in report.warnings["compiling"]
    wait_until(lambda: not list(cache.iterdir()))


OWNER = """
import pathlib, subprocess, sys
from paceline.learners.execution.compiling.process import CompilerProcess

class SlowBuild:
    def __reduce__(self):
        return subprocess.call, (["sleep", "600"],)

job = CompilerProcess({pathlib.Path(sys.argv[1], "place"): SlowBuild()}, 1)
input()
job.close()
input()
"""


@needs_compiler
@pytest.mark.parametrize("end", ["closed", "killed", "killed with its children"])
def test_nothing_that_the_compiler_started_outlives_its_owner(tmp_path, end):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with psutil.Popen(
        [sys.executable, "-c", OWNER, tmp_path], cwd=ROOT, stdin=subprocess.PIPE, bufsize=0
    ) as owner:
        try:
            wait_until(lambda: len(owner.children(recursive=True)) == 3)
            started = owner.children(recursive=True)
            if end == "closed":
                owner.stdin.write(b"\n")
            else:
                for process in [*(owner.children() if "children" in end else []), owner]:
                    process.kill()
            wait_until(lambda: not any(map(is_alive, started)))
            assert not list(tmp_path.iterdir())
        finally:
            owner.kill()
