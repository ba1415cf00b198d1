"""The executor that compiles updates beside training, and changes over to them when they are ready."""

import math
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from paceline.learners.common.tensors import Tensors, Uploaded
from paceline.learners.execution.compiling import cache, timing
from paceline.learners.execution.compiling.process import CompilerProcess
from paceline.learners.execution.compiling.program import Program, dry_run
from paceline.learners.execution.compiling.tracing import NotCompiled
from paceline.learners.execution.cuda_graphs import CudaGraphExecutor
from paceline.learners.execution.plain import Executor, Part, kind_of
from paceline.learners.execution.recorded import CHECKED_REPLAYS

TYPICAL_UPDATES = range(10**6, 10**6 + 1000)
LEAST_SHARE = 0.13  # A phase that is rarer among the typical updates is not worth compiling.
MOST_STEPS = 1500  # A longer trace, as of an unrolled memory, takes the compiler minutes.
# A slow update gets fewer rounds, since the learner must answer its calls.
RACE_ROUNDS, RACE_SECONDS = 15, 0.5
PAUSE_SECONDS = 0.05
NOT_COMPILED = "updates go on uncompiled, which may be slower ({reason}). learner.compile=false does not try"


class CompiledExecutor(Executor):
    """Leaves each call to the `usual` executor, until a compiled form of it has proved itself.

    Several learners take every decision together, since each decision changes their calls to each other.
    """

    def __init__(self, usual: Executor, when: timing.CompileTiming) -> None:
        super().__init__(usual.learner)
        self._when, self._threads = when, torch.get_num_threads()
        self._fall_back_on(usual)
        self._programs: dict[Hashable, Program] = {}
        self._calls: Counter[Hashable] = Counter()
        self._stages = self._prepare_programs()

    @property
    def compiled(self) -> bool:
        return bool(self._programs)

    def run(self, batches: Iterable[Uploaded], env_steps: int) -> Iterator[Tensors | None]:
        self._batch, self._env_steps = next(batches := iter(batches)), env_steps
        try:
            while next(self._stages, False):
                time.sleep(PAUSE_SECONDS)
                yield None
        except NotCompiled as error:
            self._warn(error)
        yield from super().run(chain([self._batch], batches), env_steps)

    def rehearse(self, batch: Uploaded) -> None:
        self.usual.rehearse(batch)

    def call(self, part: Part, argument: Any, *phase: Hashable) -> Tensors:
        if self._programs and (program := self._programs.get(key := (kind_of(part, argument), phase))):
            self._calls[key] += 1
            if self._calls[key] not in CHECKED_REPLAYS or self._is_fit(key, part, argument, *phase):
                return self._call_compiled(program, argument)
            self._programs.pop(key, None)
        return self.usual.call(part, argument, *phase)

    def release(self) -> None:
        self._stages.close()
        self._programs.clear()
        self.usual.release()

    def _fall_back_on(self, usual: Executor) -> None:
        self.usual, self.update, self.warnings = usual, usual.update, usual.warnings

    def _call_compiled(self, program: Program, argument: Any) -> Tensors:
        if isinstance(self.usual, CudaGraphExecutor):
            return self.usual.call(program, argument)
        return program(argument)

    def _prepare_programs(self) -> Generator[bool, None, None]:
        """Goes as far as it can before each group, and yields whether training must wait for more."""
        learner, when = self.learner, self._when
        while not (when.at_once or learner.count_optimizer_steps() >= timing.STEPS_BEFORE_TRACING):
            yield False
        try:
            with self._together():
                programs = self._trace()
                places = {
                    p: cache.place_of(p.trace, self._threads, learner.device) for p in programs.values()
                }
        except NotCompiled:
            if when.at_once:
                raise
            return
        steps = [program for program in places if program.optimizes]
        slices = sum(program.nominal_seconds * program.calls for program in places if program.is_slice)
        step_seconds = statistics.fmean(p.nominal_seconds for p in steps) + slices / sum(
            p.calls for p in steps
        )

        def trained() -> float:
            return learner.count_optimizer_steps() * step_seconds

        is_free = not when.repeatable and all(map(os.path.exists, places.values()))
        while not self._agree(is_free or when.should_start(trained(), self._env_steps, learner.updates)):
            yield False
        for turn in range(learner.peers.count):  # Learners may share a machine, and so its memory.
            for _ in self._load_or_compile(places if turn == learner.peers.rank else {}):
                yield when.repeatable and when.is_due(trained())
        while when.repeatable and not when.is_due(trained()):
            yield False
        self._programs = {} if self.usual.released else programs

    def _trace(self) -> dict[Hashable, Program]:
        """Traces the common phases of the update, or else the parts of its optimiser steps."""
        learner, programs = self.learner, dict[Hashable, Program]()
        if self.usual.released or learner.holds_torch_optimizer():
            raise NotCompiled("the update could not be replayed, or has an optimiser that is not kit.Adam")

        def trace(part: Part, argument: Any, *phase: Hashable) -> Tensors:
            if (key := (kind_of(part, argument), phase)) not in programs:
                programs[key] = Program(learner, part, argument, *phase)
            programs[key].calls += 1
            return part(argument, *phase)

        phases = self.phases_of(TYPICAL_UPDATES)
        learner.capturer = trace if learner.captures_parts else None
        for phase, updates in phases.items():
            if len(updates) >= LEAST_SHARE * len(TYPICAL_UPDATES):
                with dry_run(learner):
                    learner.updates = updates[0]
                    trace(self.update, self._batch, phase)
        if learner.captures_parts:
            with dry_run(learner):
                self.update(self._batch, None)
        wanted = {key: p for key, p in programs.items() if p.optimizes or p.is_slice}
        programs = {key: p for key, p in wanted.items() if len(p.trace.steps) <= MOST_STEPS}
        if not any(program.optimizes for program in programs.values()):
            raise NotCompiled(f"the update has no phase, or has over {MOST_STEPS:,} operations")
        return programs

    def _load_or_compile(self, places: dict[Program, Path]) -> Iterator[None]:
        """Yields for as long as any learner's compiler is at work."""
        with ExitStack() as cleanup:
            with self._together():
                missing = {place: p.trace for p, place in places.items() if not cache.load(p, place)}
                job = (
                    cleanup.enter_context(closing(CompilerProcess(missing, self._threads)))
                    if missing
                    else None
                )
            while not self._agree(not job or job.has_ended()):
                yield
            with self._together():
                if job and not all(cache.load(program, place) for program, place in places.items()):
                    raise NotCompiled(job.last_words())

    def _is_fit(self, key: Hashable, part: Part, argument: Any, *phase: Hashable) -> bool:
        """Returns whether a program matches the plain call and, before its first use, is also the faster."""
        program, when = self._programs[key], self._when
        try:
            with self._together():
                program.check(part, argument, *phase)
            if self._calls[key] > 1:
                return True
            with self._together(), dry_run(self.learner):
                usual, compiled = self._race(
                    min(RACE_ROUNDS, math.ceil(RACE_SECONDS / program.nominal_seconds)),
                    lambda: self.usual.call(part, argument, *phase),
                    lambda: self._call_compiled(program, argument),
                )
                if self.usual.released:
                    raise NotCompiled("the compiled update could not be captured")
        except NotCompiled as error:
            self._programs.clear()
            if self.usual.released:  # The update may well be captured as it was before.
                self._fall_back_on(type(self.usual)(self.learner))
            self._warn(error)
            return False
        return when.at_once or when.repeatable or self._agree(compiled < usual)

    def _race(self, rounds: int, *calls: Callable[[], object]) -> list[float]:
        """Returns each call's median seconds. The calls take turns, because a machine's speed drifts."""
        seconds: list[list[float]] = [[] for _ in calls]
        for call, own in [*zip(calls, seconds, strict=True)] * rounds:
            started = time.perf_counter()
            call()
            torch.get_device_module(self.learner.device).synchronize()
            own.append(time.perf_counter() - started)
        return [statistics.median(own) for own in seconds]

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Raises `NotCompiled` on every learner, if the block fails on any."""
        reason = ""
        try:
            yield
        # An old torch lacks some names, which raises AttributeError.
        except (NotCompiled, OSError, RuntimeError, AttributeError) as error:
            reason = str(error).partition("\n")[0] or repr(error)
        if not self._agree(not reason):
            raise NotCompiled(reason or "compiling failed for another learner")

    def _agree(self, holds: bool) -> bool:
        return self.learner.peers.agree(holds)

    def _warn(self, error: NotCompiled) -> None:
        self.warnings["compiling"] = NOT_COMPILED.format(reason=error)
