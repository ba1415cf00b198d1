"""The real scheduler against simulated workers, on a virtual clock."""

import math
import random

import pytest

from paceline.core.reports import Collected, Notice, Trained
from paceline.platform.runtimes.scheduling.credit import Pace
from tests.support.plans import ENDLESS, plan_for
from tests.support.simulation import Costs, Simulation

CHUNK, GROUP, RATIO = 32, 1024, 4
SIZES = (
    "actors.envs=2",
    "actors.rollout=16",
    "algo.batch_size=128",
    "learner.group=8",
    f"replay.ratio={RATIO}",
)
STEP = 0.01


def simulation(actors, learner_load, seed=0):
    """The learner would be busy for `learner_load` of the time if no actor ever waited."""
    plan = plan_for(*SIZES, *ENDLESS, f"actors.count={actors}", "replay.shards=4", "replay.warmup=1000")
    steps_per_second = actors * math.exp(Costs.unevenness**2 / 2) / (2 * STEP)
    return Simulation(plan, Costs(STEP, group=learner_load * GROUP / (RATIO * steps_per_second)), seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("actors", [64, 300])
def test_uneven_actors_hardly_wait_for_a_busy_learner_or_for_the_driver(actors, seed):
    run = simulation(actors, learner_load=0.8, seed=seed)
    run.run(20)
    outcome = run.run(20)
    assert outcome.learner_share > 0.7
    assert outcome.efficiency > 0.95
    assert outcome.calls_per_second < 300


@pytest.mark.parametrize("learner_load", [0.1, 0.8, 20])
def test_a_run_ends_on_its_limit_with_exactly_the_samples_that_its_ratio_gives(learner_load):
    run = simulation(100, learner_load)
    run.scheduler.step_limit = 20_010
    run.run(200)
    assert run.scheduler.settled
    assert run.scheduler.env_steps == 20_032
    assert run.samples == (20_032 - 1000) * RATIO // GROUP * GROUP


def test_behind_a_slow_learner_all_actors_take_turns_and_few_run_ahead():
    run, delivered = simulation(100, learner_load=20), []
    run.run(30)
    outcome = run.run(60, lambda report: isinstance(report, Collected) and delivered.append(report.actor))
    assert outcome.learner_share > 0.97
    assert len(set(delivered)) == 100
    lead = (run.scheduler.env_steps - 1000) * RATIO - run.samples
    assert lead < 6 * GROUP  # One chunk from each actor would earn 12.5 groups.


def test_actors_go_on_while_the_learner_restarts_and_it_catches_up():
    run = simulation(8, learner_load=0.3)
    run.run(20)
    run.cluster.costs = Costs(STEP, run.cluster.costs.group, start=20)
    run.cluster.stop(run.scheduler.learners.slots[0].handle)
    absent = run.run(1)
    assert not run.scheduler.learners.ready
    assert min(absent.efficiency, run.run(40).efficiency) > 0.95
    assert (run.scheduler.env_steps - 1000) * RATIO - run.samples < 3 * GROUP


def test_a_killed_actors_credit_goes_to_the_others():
    run = simulation(8, learner_load=0.3)
    run.scheduler.step_limit = 200 * CHUNK
    run.run(8)
    for actor in run.cluster.actors[:3]:
        run.cluster.stop(actor)
    run.run(60)
    assert (run.scheduler.env_steps, run.scheduler.settled, len(run.cluster.actors)) == (
        200 * CHUNK,
        True,
        11,
    )


@pytest.mark.parametrize(
    ("seconds", "pace"), [([1, 9], math.inf), ([1, 9, 2, 1, 2], 2), ([0.01, 0.02, 0.09], 0.25)]
)
def test_the_pace_is_the_majoritys(seconds, pace):
    median = Pace(len(seconds))
    for value in 3 * seconds:
        median.add(value)
    assert median.seconds == pace


def notices(run, seconds):
    found = []
    run.run(seconds, lambda report: isinstance(report, Notice) and found.append(report))
    return found


@pytest.mark.parametrize("seed", range(20))
def test_a_learner_that_dies_at_any_moment_loses_little_and_says_how_much(seed):
    run, moment = simulation(8, learner_load=0.9, seed=seed), random.Random(seed).uniform(0, 30)
    run.run(6 + moment)
    learner = run.scheduler.learners.slots[0].handle
    run.cluster.stop(learner)
    lost = notices(run, 0.3)
    backup = run.scheduler.learners.backups.newest[1].version
    assert 0 <= learner.updates - backup - sum(notice.lost_updates for notice in lost) <= 8
    assert (learner.updates - backup) / 8 * run.cluster.costs.group < 2
    run.run(20)
    assert run.scheduler.learners.slots[0].handle.updates > learner.updates


def test_a_slow_learner_stays_and_one_that_then_hangs_is_replaced():
    run = simulation(8, learner_load=1)
    run.cluster.costs = Costs(STEP, group=500)
    run.scheduler.learners.slots[0].handle.costs = run.cluster.costs
    assert not any(notice.restarted for notice in notices(run, 2000))
    run.scheduler.learners.slots[0].handle.costs = Costs(STEP, group=1e6)
    [replaced] = [notice.text for notice in notices(run, 2100) if notice.restarted]
    assert "the learner, which was silent for 1500 s (raise runtime.timeout if it is only slow)" in replaced


def group_sizes(*settings, seconds_each):
    """The updates of each group in a run of 40,000 steps, whose planned groups have 32."""
    work = "algo=td3", "env.id=Pendulum-v1", "algo.batch_size=256", "replay.ratio=256", "replay.warmup=1024"
    run, reports = Simulation(plan_for(*work, *ENDLESS, *settings), Costs(1e-4, group=32 * seconds_each)), []
    run.scheduler.step_limit = 40_000
    run.run(60 + 40_000 * seconds_each, reports.append)
    assert run.scheduler.settled
    sizes = [report.updates for report in reports if isinstance(report, Trained) and report.updates]
    assert sum(sizes) == (run.scheduler.env_steps - 1024) // 32 * 32
    return sizes


@pytest.mark.parametrize(("seconds_each", "largest"), [(0.001, 256), (0.004, 64), (0.02, 32)])
def test_groups_grow_to_a_third_of_a_second_or_so_as_a_run_goes_on_and_keep_the_ratio(seconds_each, largest):
    sizes = group_sizes(seconds_each=seconds_each)
    assert max(sizes) == largest == sizes[len(sizes) * 3 // 4]
    assert all(size <= max(32, sum(sizes[:number]) / 32) for number, size in enumerate(sizes))


@pytest.mark.parametrize("setting", ["learner.group=32", "algo.prioritized=true"])
def test_groups_do_not_grow_if_their_size_is_given_or_they_would_draw_much_of_a_prioritized_replay(setting):
    assert set(group_sizes(setting, seconds_each=0.001)) == {32}
