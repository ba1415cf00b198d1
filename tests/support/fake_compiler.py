"""Stands in for torch's compiler. What it stores runs the trace as the real compiler is given it."""

import pickle
import tempfile
import zipfile
from pathlib import Path

import pytest
import torch

from paceline.learners.execution import compiled
from paceline.learners.execution.compiling import cache, compiler, program
from paceline.learners.execution.compiling.timing import CompileTiming
from tests.support.learner_pair import share_of
from tests.support.learning import tensors


class FakeCompiler:
    """A job takes `polls` looks. `alter(outputs, inputs)` runs at the end of every compiled call."""

    def __init__(self, monkeypatch, folder, polls=0):
        self.polls, self.jobs, self.calls, self.closed = polls, [], 0, 0
        self.alter = lambda outputs, inputs: None
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        monkeypatch.setattr(compiled, "CompilerProcess", self._start)
        monkeypatch.setattr(compiled, "PAUSE_SECONDS", 0)
        monkeypatch.setattr(compiled, "RACE_ROUNDS", 5)
        monkeypatch.setattr(program, "load_package", self._load)

    def _start(self, traces, threads):
        self.jobs.append(traces)
        self._left = self.polls
        return self

    def has_ended(self):
        self._left -= 1
        for place, trace in self.jobs[-1].items() if self._left == -1 else ():
            with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
                with zipfile.ZipFile(package := Path(scratch, "package.pt2"), "w") as archive:
                    archive.writestr("package/data/trace", pickle.dumps(trace))
                cache.store(package, place)
        return self._left < 0

    def close(self):
        self.closed += 1

    def _load(self, place):
        module = compiler.TracedUpdate(pickle.loads((place / "data/trace").read_bytes()))

        @torch.no_grad()
        def run(inputs):
            self.calls += 1
            self.alter(outputs := module(*inputs), inputs)
            return outputs

        return run


def train_beside_compilers(peers, case, folder, faulty_rank):
    """One of several learners, whose compilers differ in speed. Returns what each group was, and the end."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        fake = FakeCompiler(monkeypatch, folder / str(peers.rank), polls=1 + peers.rank)
        if peers.rank == faulty_rank:
            fake.alter = lambda outputs, _: outputs[1].neg_()
        trainer, flags = case.trainer(graph=True, compiling=CompileTiming(True, False)), []
        trainer.share_updates_with(peers)
        for number in range(5):
            trainer.train(share_of(case.group(2 * number, 2 * number + 1), peers), 0)
            flags.append(int(trainer.executor.compiled))
        return flags, list(trainer.report(0).warnings), tensors(trainer)
