"""Stands in for torch's compiler. What it stores runs the trace as the real compiler is given it."""

import pickle
import tempfile
import zipfile
from pathlib import Path

import torch

from paceline.learners.execution import compiled
from paceline.learners.execution.compiling import cache, compiler, program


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
