"""The real scheduler and tracker against up to 1,000 simulated actors, on a virtual clock."""

import math
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import steady
from benchmarks.measurement import Budget
from benchmarks.report import Row
from paceline.core.reports import Collected, Trained, WorkerReport
from paceline.platform.storage.progress import Progress
from paceline.platform.tracking.display import ProgressDisplay
from paceline.platform.tracking.tracker import Tracker
from paceline.platform.training.opening import tracker_settings
from tests.support.simulation import Costs, Outcome, Simulation

PEERS = ()
OVERRIDES = "actors.envs=4", "actors.rollout=16", "replay.ratio=2", "algo.batch_size=512", "learner.group=8"
STEPS_PER_ACTOR_SECOND = 52
LEARNER_SHARE = 0.8
SECONDS = 120


def simulate(actors: int, shards: int) -> Outcome:
    sizes = f"actors.count={actors}", f"replay.shards={shards}"
    plan = steady.plan_for(*OVERRIDES, *sizes, *steady.ENDLESS)
    groups_per_second = plan.data_path.make_limiter().groups_for(actors * STEPS_PER_ACTOR_SECOND)
    # The Pareto factor's mean is 2, and the actors' mean speed is e^(σ²/2) times the median's.
    step = math.exp(Costs.unevenness**2 / 2) / 2 / STEPS_PER_ACTOR_SECOND
    simulation = Simulation(plan, Costs(step, group=LEARNER_SHARE / groups_per_second))
    simulation.run(SECONDS)
    with tempfile.TemporaryDirectory() as folder, closing(ProgressDisplay(None)) as display:
        settings, rows = tracker_settings(plan, "learner"), [0]
        tracker = Tracker(settings, Path(folder), Progress(), display, time.monotonic(), lambda _: [])

        def log(report: WorkerReport) -> None:
            if isinstance(report, Collected | Trained):
                (tracker.collected if isinstance(report, Collected) else tracker.trained)(report)
            if (second := int(simulation.cluster.now())) > rows[-1]:
                rows.append(second)
                tracker.write_row(simulation.scheduler.status(0))

        return simulation.run(SECONDS, log)


def run(budget: Budget) -> list[Row]:
    rows = []
    for actors, shards in ((64, 2), (256, 4), (1000, 16)):
        outcome = simulate(actors, shards)
        calls = outcome.calls_per_second * Costs.driver_call
        driver = f"driver {calls + outcome.cpu_share:.2f} cores, {outcome.calls_per_second:.0f} calls/s"
        shares = f"{outcome.efficiency:.1%} efficiency, learner {outcome.learner_share:.0%} busy"
        name = f"{actors:,} simulated actors, {shards} shards, steps/s"
        rows.append(Row(name, f"{outcome.steps_per_second:,.0f}", outcome=f"{shares}, {driver}"))
    return rows
