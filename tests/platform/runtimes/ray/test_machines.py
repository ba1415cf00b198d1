"""A machine whose GPU is not the learner's to use, and whose working directory holds namesakes of modules."""

import importlib
import os
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import pytest
import ray
from ray._private import accelerators

import paceline
from paceline.platform.runtimes.ray import import_paths, nodes, placement
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.runtimes.ray.runtime import RayRuntime
from paceline.platform.runtimes.ray.worker import fetch
from tests.platform.runtimes.ray.driving import Drive, plan_for
from tests.support import pretend_gpu
from tests.support.placed_workers import cluster_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The working directory, which is last on `sys.path` as it is under the `paceline` command."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "paceline").mkdir()
    for name in "paceline/__init__.py", "gymnasium.py":
        (folder / name).write_text("raise RuntimeError('This is not the code that the driver runs.')")
    (folder / "only_here.py").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*map(os.path.abspath, sys.path), str(folder)])
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def ray_with_a_gpu(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
        with ray_session(plan_for()):
            yield


def pretend_gpus_of(maker, monkeypatch):
    for name in "Nvidia", "AMD", "Intel", "Apple":
        manager = getattr(accelerators, f"{name}GPUAcceleratorManager")
        monkeypatch.setattr(
            manager, "get_current_node_num_accelerators", lambda name=name: int(name in maker)
        )
    lookup = accelerators.get_accelerator_manager_for_resource
    monkeypatch.setattr(lookup, "__dict__", {})  # Ray keeps its first answer there.


@pytest.mark.parametrize(
    ("maker", "rocm", "usable"),
    [
        ("Nvidia", False, True),
        ("Nvidia and Intel", False, True),
        ("AMD", True, True),
        ("AMD", False, False),
        ("Intel", False, False),
        ("Apple", False, False),
    ],
)
def test_only_cuda_devices_count(monkeypatch, maker, rocm, usable):
    pretend_gpus_of(maker, monkeypatch)
    monkeypatch.setattr(nodes.runpy, "run_path", lambda _: {"hip": "7.0" if rocm else None})
    assert nodes.describe_this_machine().other_gpus != usable


def test_apple_silicon_trains_on_the_cpu_even_if_torch_saw_a_gpu(ray_with_a_gpu, monkeypatch):
    pretend_gpus_of("Apple", monkeypatch)
    monkeypatch.setattr(placement, "LearnerWorker", pretend_gpu.LearnerThatSeesAGpu)
    with closing(RayRuntime(plan_for("algo=a3c"))) as runtime:
        run = Drive(runtime)
        run.more_updates()
        assert run.said("The learner runs on the CPU") and not run.restarted
        assert ray.available_resources()["GPU"] == 1


@pytest.mark.parametrize("inference", ["local", "central"])
def test_a_learner_that_waits_for_a_cuda_device_takes_no_other(ray_with_a_gpu, monkeypatch, inference):
    pretend_gpus_of("Apple", monkeypatch)
    cluster = cluster_for(plan_for("learner.device=cuda", f"actors.inference={inference}"))
    learner = cluster.start_learner(0)
    placed, _ = ray.wait([learner.address.locate.remote()], timeout=3)
    assert (placed, ray.available_resources()["GPU"]) == ([], 1)
    cluster.stop(learner)


def test_a_learner_that_has_given_up_its_gpu_is_told_to_use_the_cpu(ray_with_a_gpu, monkeypatch):
    cluster = cluster_for(plan_for())
    assert fetch(cluster.learner_factory).settings.device == "auto"
    monkeypatch.setattr(nodes.Nodes, "gpus", lambda _: 0)
    assert cluster.gives_up_on_gpu(mid_run=True)
    assert fetch(cluster.learner_factory).settings.device == "cpu"


def test_workers_import_what_the_driver_does(ray_with_a_gpu, folder):
    find = ray.remote(num_cpus=0)(lambda name: importlib.import_module(name).__file__)
    found = ray.get([find.remote(name) for name in ("paceline", "gymnasium", "only_here")])
    expected = [paceline.__file__, gymnasium.__file__, folder / "only_here.py"]
    assert [Path(path).resolve() for path in found] == [Path(path).resolve() for path in expected]


def test_other_nodes_get_the_drivers_folders_only_if_the_working_directory_would_hide_one(
    folder, monkeypatch, tmp_path
):
    def folders():
        return import_paths.job_config(private=False)._py_driver_sys_path

    assert {str(Path(module.__file__).parents[1].resolve()) for module in (paceline, gymnasium)} <= set(
        folders()
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "simulator.py").touch()
    assert folders() == []
