"""Collection from 1 to 16 actors, with an environment that sleeps 20 ms a step so that cores are no limit."""

from benchmarks import steady
from benchmarks.measurement import Budget
from benchmarks.report import Row

PEERS = ()
OVERRIDES = (
    "env.id=benchmarks.paced_env:PacedCartPole-v1",
    "env.kwargs.delay=0.02",
    "actors.envs=2",
    "actors.rollout=8",
    "replay.warmup=100",
    "replay.ratio=4",
    "learner.group=4",
)


def run(budget: Budget) -> list[Row]:
    # One actor delivers only three chunks a second, so its count needs longer to settle.
    rates = {
        count: steady.train([*OVERRIDES, f"actors.count={count}"], budget.seconds * (4 if count == 1 else 2))[
            "steps"
        ]
        for count in (1, 4, 16)
    }
    return [
        Row(f"{count} actors, steps/s", f"{rate:,.1f}", outcome=f"{rate / count / rates[1]:.0%} efficiency")
        for count, rate in rates.items()
    ]
