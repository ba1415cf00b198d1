"""The counters of a run, which continue across resumes."""

import uuid
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    """A record of how far a run has come, which is saved in the manifest of each checkpoint."""

    env_steps: int = 0
    adopted_steps: int = 0
    """How far schedules are ahead of `env_steps`, because the run has adopted another's state."""
    updates: int = 0
    samples: int = 0
    warmup_steps: int = 0
    """The number of transitions that first filled replay. They do not count towards the replay ratio."""
    episodes: int = 0
    restarts: int = 0
    stored: int = 0
    """The number of transitions that replay held."""
    lost_transitions: int = 0
    lost_updates: int = 0
    lost_seconds: float = 0.0
    """The time that the lost updates had taken."""
    evaluated_at: int = 0
    """The value of `step` at which the latest candidate for the best policy was taken."""
    evaluated_updates: int | None = None
    """The number of updates that this candidate had had."""
    eval_return: float | None = None
    """The latest candidate's mean return."""
    confirmed_return: float | None = None
    """The mean return by which a candidate confirmed that it had reached the target."""
    multipliers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The state of each limit's multiplier, by the name of its cost."""
    steered_at: int = 0
    steered_updates: int = 0
    """The counts of steps and of updates at which the multipliers were last steered."""
    unsteered_totals: dict[str, float] = field(default_factory=dict)
    unsteered_episodes: int = 0
    """The sums of the limited costs over the training episodes since then, and the number of those."""
    probe_length: float = 0.0
    """The mean length of the latest probe's episodes."""
    warm_started: bool = False
    """Whether the run has had another's weights or recorded data, and so may have begun well."""
    warnings: dict[str, str] = field(default_factory=dict)
    """The first warning on each topic."""
    resumes: int = 0
    seconds: float = 0.0
    """The time that the run has taken over all its resumes, including start-up."""
    log_bytes: dict[str, int] = field(default_factory=dict)
    """The size of each log at the checkpoint, so that a resume can set aside what was written later."""
    reward_range: list[float] = field(default_factory=list)
    """The lowest and the highest reward so far, or an empty list before the first reward."""
    return_range: list[float] = field(default_factory=list)
    """The lowest and the highest return of a training episode so far."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @property
    def step(self) -> int:
        """How far the run has come. One without actors takes no steps, and counts its updates."""
        return self.env_steps or self.updates

    @property
    def schedule_steps(self) -> int:
        """The step that schedules and the curriculum follow."""
        return self.env_steps + self.adopted_steps

    def describe(self) -> str:
        return f"{self.step:,} {'steps' if self.step == self.env_steps else 'updates'}"
