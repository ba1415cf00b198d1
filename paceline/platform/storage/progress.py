"""The counters of a run, which go on across resumes."""

import uuid
from dataclasses import dataclass, field


@dataclass
class Progress:
    env_steps: int = 0
    updates: int = 0
    samples: int = 0
    warmup_steps: int = 0
    """Transitions that filled replay and earned the learner nothing."""
    episodes: int = 0
    restarts: int = 0
    lost_transitions: int = 0
    evaluated_at: int = 0
    """`env_steps` when the last evaluation began."""
    eval_return: float | None = None
    resumes: int = 0
    seconds: float = 0.0
    """Of all its commands, start-up included."""
    log_bytes: dict[str, int] = field(default_factory=dict)
    """How long each log was, so that a resume can set aside what was written after the checkpoint."""
    reward_range: list[float] = field(default_factory=list)
    """The lowest and the highest reward so far, or nothing before the first."""
    return_range: list[float] = field(default_factory=list)
    """The lowest and the highest return of a training episode so far."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
