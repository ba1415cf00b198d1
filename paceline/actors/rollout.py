"""The rollout actor, which explores a vector of environments with a policy."""

import math
import time

import numpy as np

from paceline.actors.stepper import LocalStepper, Stepper
from paceline.core.data import Chunk, Rollout, State, Weights, map_arrays
from paceline.core.limits import rewards_alone
from paceline.core.protocols import Writer
from paceline.core.reports import Collected

STRAGGLER_FACTOR = 1.5


def make_chunk(
    rollout: Rollout[np.ndarray], writer: Writer, sender: str, report: Collected, clip_rewards: bool
) -> Chunk:
    """Returns what the writer makes of a rollout, and enters its steps in the report."""
    if clip_rewards:
        rewards_alone(rollout)[:] = rewards_alone(rollout).clip(-1, 1)
    data = writer.write(rollout)
    chunk = Chunk(data, writer.count_steps(data), sender, report.version)
    report.steps, report.inserted = int((rollout.episode_step >= 0).sum()), chunk.size
    if len(rewards := rewards_alone(rollout)[rollout.episode_step >= 0]):
        report.reward_range = float(rewards.min()), float(rewards.max())
    return chunk


class RolloutActor:
    """Steps its environments for `length` steps at a time, and has its writer make a chunk of them."""

    def __init__(
        self,
        index: int,
        sender: str,
        stepper: Stepper,
        length: int,
        writer: Writer,
        *,
        clip_rewards: bool = False,
    ) -> None:
        self.stepper = stepper
        self.version: int | None = None
        self._index = index
        self._sender = sender
        self._length = length
        self._writer = writer
        self._clip_rewards = clip_rewards
        self._rows: list[Rollout[np.ndarray]] = []
        self._seconds_in_rollout = 0.0

    @property
    def mid_rollout(self) -> bool:
        return bool(self._rows) or self.stepper.under_way

    def wants(self, version: int) -> bool:
        """Returns whether to load this version.

        Weights change only between rollouts, so that each chunk comes from a single version.
        """
        return version != self.version and not self.mid_rollout

    def load(self, weights: Weights) -> None:
        self.stepper.load(weights)
        self.version = weights.version

    def collect(self, seconds: float = math.inf, pace: float = math.inf) -> tuple[Chunk | None, Collected]:
        """Steps until the rollout is full. If `seconds` pass first, the chunk is None until a later call.

        `pace` is the time that other actors take for a rollout, in a run where all wait for the slowest. An
        actor that is far slower sends the steps that it managed in that time, as in DD-PPO.
        """
        assert self.version is not None, "load weights before collecting"
        started, elapsed, finished = time.monotonic(), 0.0, False
        while not finished and elapsed < seconds:
            row = self.stepper.step(seconds - elapsed, last=len(self._rows) + 1 == self._length)
            elapsed = time.monotonic() - started
            if row is not None:
                self._rows.append(row)
                finished = self._is_finished(self._seconds_in_rollout + elapsed, pace)
        self._seconds_in_rollout += elapsed
        report, chunk = Collected(self._index, self.version), None
        if finished:
            report.rollout_seconds = self._seconds_in_rollout * self._length / len(self._rows)
            rollout = self._take_rollout()
            chunk = make_chunk(rollout, self._writer, self._sender, report, self._clip_rewards)
            self._take_findings(rollout, report)
        report.busy_seconds = time.monotonic() - started
        return chunk, report

    def _take_findings(self, rollout: Rollout[np.ndarray], report: Collected) -> None:
        """Moves the streams' finished episodes, faults and warnings into the report."""
        self.stepper.streams[0].check_bounds(rollout)
        for stream in self.stepper.streams:
            report.episodes += [episode for _, episode in stream.episodes]
            report.faults += stream.faults
            report.warnings |= stream.warnings
            stream.episodes, stream.faults, stream.warnings = [], [], {}

    def _is_finished(self, seconds: float, pace: float) -> bool:
        rows = len(self._rows)
        per_row = seconds / rows
        straggling = per_row * self._length > STRAGGLER_FACTOR * pace and seconds + per_row > pace
        return rows == self._length or straggling

    def _take_rollout(self) -> Rollout[np.ndarray]:
        """Returns the rollout so far, padded to its full length with rows that are not transitions."""
        self.stepper.end_rollout()
        last = self._rows[-1]
        filler = last._replace(
            reward=np.zeros_like(last.reward), episode_step=np.full_like(last.episode_step, -1)
        )
        rows = self._rows + [filler] * (self._length - len(self._rows))
        self._rows, self._seconds_in_rollout = [], 0.0
        return map_arrays(lambda *steps: np.array(steps), *rows)

    def state(self) -> State:
        """Returns the actor's state between two steps. The caller saves the environments' own state."""
        assert isinstance(self.stepper, LocalStepper)
        rows = {str(number): row._asdict() for number, row in enumerate(self._rows)}
        return {"sender": self._sender, "writer": self._writer.state(), "rows": rows, **self.stepper.state()}

    def restore(self, state: State) -> None:
        assert isinstance(self.stepper, LocalStepper)
        self._sender = state["sender"]
        self._writer.restore(state["writer"])
        self._rows = [Rollout(**row) for row in state["rows"].values()]
        self.stepper.restore(state)
