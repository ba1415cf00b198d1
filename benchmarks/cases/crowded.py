"""TD3's speed on Ray beside a process that keeps one core busy, as a share of its speed alone."""

import subprocess
import sys
from functools import partial

from benchmarks import steady
from benchmarks.continuous_control import overrides_for
from benchmarks.measurement import Budget, Result, alternate, median_ratio
from benchmarks.report import Row, spread

PEERS = ()
TARGET = 0.45


def run(budget: Budget) -> list[Row]:
    train = partial(steady.train, [*overrides_for("td3"), steady.COMPILED], 2 * budget.seconds)

    def train_beside_busy_core() -> Result:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                return train()
            finally:
                busy.kill()

    quiet, crowded = alternate({"Quiet": train, "Crowded": train_beside_busy_core}, budget.pairs)
    share = median_ratio(crowded, quiet, "rate")
    outcome = f"{share:.0%} (target {TARGET:.0%}: {'met' if share >= TARGET else 'MISSED'})"
    return [
        Row(
            "TD3 beside a busy core, samples/s",
            spread(crowded, "rate"),
            f"alone: {spread(quiet, 'rate')}",
            outcome,
        )
    ]
