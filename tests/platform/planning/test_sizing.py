"""Automatic sizes at any number of actors, and runs that cannot fit in memory."""

import pytest

from paceline.core.errors import UsageError
from paceline.platform.cli import main
from paceline.platform.planning import memory
from tests.support.commands import FAULTY
from tests.support.plans import plan_for

WIDE = f"env.id={FAULTY}:Wide-v0"


def sizes(*overrides):
    config = plan_for(*overrides).config
    return config.actors.envs, config.actors.rollout, config.algo.batch_size


@pytest.mark.parametrize("actors", [1, 2, 3, 8, 32, 100, 1000])
@pytest.mark.parametrize(
    "algo", ["ppo", "a3c", "rainbow", "ppo algo.batch_size=1000", "a3c algo.batch_size=100"]
)
def test_automatic_rollouts_are_at_least_16_steps(algo, actors):
    assert sizes(*f"algo={algo} actors.count={actors}".split())[1] >= 16


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("algo=ppo", (16, 32, 1024)),
        ("algo=ppo actors.count=3", (16, 21, 1008)),
        ("algo=ppo actors.count=32", (16, 16, 8192)),
        ("algo=ppo actors.count=32 algo.batch_size=1024", (2, 16, 1024)),
        ("algo=ppo actors.envs=8 algo.batch_size=1000", (8, 25, 1000)),
        ("algo=ppo actors.envs=16 algo.batch_size=64", (16, 4, 64)),
        ("algo=ppo algo.recurrent=gru actors.count=1 actors.envs=1", (1, 32, 1024)),
        ("algo=ppo algo.recurrent=gru actors.envs=1 algo.batch_size=512", (1, 32, 512)),
        ("algo=ppo algo.recurrent=gru algo.sequence_length=128 algo.batch_size=1024", (4, 128, 1024)),
        ("algo=a3c algo.recurrent=gru algo.sequence_length=100", (8, 100, 600)),
        ("algo=a3c", (32, 16, 256)),
        ("algo=a3c actors.count=32", (8, 16, 1024)),
    ],
)
def test_batches_grow_with_the_actors_unless_they_are_given(overrides, expected):
    assert sizes(*overrides.split()) == expected


def test_large_observations_get_a_smaller_group():
    assert [
        plan_for(WIDE, f"env.kwargs.floats={n}").data_path.group_batches for n in (10, 10_000, 100_000)
    ] == [
        32,
        6,
        1,
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            "actors.count=1000",
            "1,000 actors and the learner need about 200.7 GB on this machine, which has 8.0 GB",
        ),
        ("actors.count=1000", "Lower actors.count to 38 or less"),
        (
            f"{WIDE} env.kwargs.actions=10000",
            "The learner needs about 10.6 GB on this machine, which has 8.0 GB",
        ),
        (f"{WIDE} env.kwargs.floats=100000 learner.group=32", "Lower learner.group"),
        ("env=pong replay.capacity=1e7", "Replay needs 10.1 GB on this machine, which has 8.0 GB"),
        ("env=pong replay.capacity=2e6 replay.compress=false", "Replay needs 14.5 GB"),
    ],
)
def test_what_cannot_fit_is_refused_before_anything_starts(
    tmp_path, capsys, monkeypatch, overrides, expected
):
    monkeypatch.setattr(memory, "machine_memory", lambda: 8e9)
    assert main(["train", f"run.dir={tmp_path / 'run'}", *overrides.split()]) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("share", "gigabytes"), [(0, 0.5), (4e9, 2.0), (1e12, 4.0)])
def test_a_shard_is_promised_an_eighth_of_its_frames_at_least_and_all_of_them_at_most(share, gigabytes):
    assert memory.MemoryNeeds(plan_for("env=pong").data_path).promise_to_shard(share) / 1e9 == pytest.approx(
        gigabytes, abs=0.03
    )


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": "5000", "slurm/job_7/step_0/memory.max": "max"},
        ),
        ("0::/", {"memory.max": "5000"}),
        ("3:cpu:/\n2:memory:/job_7", {"memory/job_7/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_limit_of_the_jobs_own_control_group_counts(tmp_path, monkeypatch, membership, limits):
    for name, text in {**limits, "membership": membership, "slurm/job_8/memory.max": "1"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    assert memory.machine_memory() == 5000


@pytest.mark.parametrize("learners", [2, 3, 5, 8])
@pytest.mark.parametrize("algo", ["ppo", "ppo actors.count=3", "a3c", "a3c actors.count=32", "rainbow"])
def test_automatic_batches_divide_among_the_learners(algo, learners):
    _, rollout, batch = sizes(*f"algo={algo} learner.count={learners}".split())
    assert batch % (learners * (1 if algo == "rainbow" else rollout)) == 0
    assert 1 <= batch / sizes(*f"algo={algo}".split())[2] < 3


def test_light_actors_fit_where_others_do_not():
    local, central = (
        memory.MemoryNeeds(plan_for(f"actors.inference={mode}").data_path) for mode in ("local", "central")
    )
    central.check_actors_fit(90, 8e9, "here")
    with pytest.raises(UsageError, match=r"set actors\.inference=central"):
        local.check_actors_fit(90, 8e9, "here")
