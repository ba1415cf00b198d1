"""The features whose pairs the suite tries. A new one needs only its entry here."""

from dataclasses import dataclass, field

from paceline.core.nesting import dotted

QUIZ = "tests.pairs.quiz"
ON_POLICY, CONTINUOUS = "on-policy algorithm", "continuous-control algorithm"


@dataclass(frozen=True)
class Feature:
    settings: dict = field(default_factory=dict)
    """The settings that turn the feature on."""
    task: dict = field(default_factory=dict)
    """The settings that make the task one for this feature."""
    clue: str | None = None
    """The quiz's question that cannot be answered without the feature."""
    kind: str | None = None
    """A run has only one feature of each kind."""
    needs: str | None = None
    """The feature without which this one has no effect."""
    called: tuple[str, ...] = ()
    """The feature's names in the table of refused pairings."""


# With these sizes, an algorithm learns the quiz in a few seconds.
REPLAY = {
    "algo": {"lr": 4e-3, "batch_size": 128, "n_step": 1},
    "replay": {"ratio": 32, "warmup": 512, "capacity": 20_000, "shards": 1},
    "learner.group": 16,
    "run.steps": 25_000,
}
ROLLOUTS = {"algo": {"lr": 3e-3, "batch_size": 128, "entropy_weight": 0.1}, "run.steps": 60_000}


def algorithm(name, sizes, *called, **own):
    settings = dotted(sizes) | dotted({"algo": own}) | {"algo": name}
    return Feature(settings, {"env.kwargs.continuous": CONTINUOUS in called}, kind="algorithm", called=called)


FEATURES = {
    "rainbow": algorithm("rainbow", REPLAY, target_period=20, atoms=11, noisy_epsilon=0.01),
    "ppo": algorithm("ppo", ROLLOUTS, ON_POLICY, epochs=2, minibatches=2),
    "a3c": algorithm("a3c", ROLLOUTS, ON_POLICY, critic_lr_scale=2),
    # A deterministic actor that outruns its critic ends at a bound, where its gradient vanishes.
    "td3": algorithm("td3", REPLAY, CONTINUOUS, lr=6e-3, tau=0.2, policy_delay=16),
    "td7": algorithm("td7", REPLAY, CONTINUOUS, "TD7", lr=1e-3, target_period=50, policy_delay=4),
    "sac": algorithm("sac", REPLAY, CONTINUOUS, tau=0.05, initial_temperature=0.03),
    "flashsac": algorithm("flashsac", REPLAY, CONTINUOUS, "FlashSAC", hidden=[32], tau=0.05),
    "ray": Feature({"runtime": "ray"}),
    "learners": Feature({"learner.count": 2}, needs="ray"),
    "central": Feature({"actors.inference": "central"}, needs="ray"),
    "recurrence": Feature(
        {"algo.recurrent": "gru", "algo.memory_width": 16, "algo.sequence_length": 4},
        clue="reward",
        called=("recurrence",),
    ),
    "masks": Feature(
        {"env.kwargs.masked": True}, {"env.kwargs.continuous": False}, "mask", called=("action mask",)
    ),
    "stacks": Feature({"env.frame_stack": 2}, clue="last cue"),
    "wrappers": Feature(
        {"env.wrappers": [f"{QUIZ}:ShowInfo"]}, clue="info", called=("wrappers", "wrappers but TimeLimit")
    ),
    "game": Feature(task={"env.id": f"{QUIZ}:QuizGame"}, kind="game", called=("game",)),
    "policies": Feature(
        {"algo.policies.first": "first", "algo.policies.second": "second"},
        {"env.id": f"{QUIZ}:QuizGame", "env.kwargs.rivals": True},
        kind="game",
        called=("game", "named policies"),
    ),
    "batched": Feature(task={"env.id": f"{QUIZ}:QuizVector"}, kind="game", called=("batched simulator",)),
    "dataset": Feature({"data.path": "data"}, clue="data", called=("dataset",)),
    "hindsight": Feature({"replay.hindsight": True}, clue="goal", called=("hindsight",)),
    "privileged": Feature(task={"env.kwargs.leaky": True}),
    "limits": Feature({"algo.limits.cost": 0}, clue="cost", called=("limits",)),
    "resume": Feature({"run.resume": True}),
}
"""Export has no entry, because every run is exported."""
