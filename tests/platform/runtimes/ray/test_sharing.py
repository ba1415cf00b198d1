"""Sharing a cluster with another job."""

from contextlib import closing

from paceline.platform.runtimes.ray.cluster import ray_session
from tests.platform.runtimes.ray.driving import Drive, plan_for, workers


class Rival:
    def ping(self):
        return True


def test_a_job_kept_waiting_for_the_gpu_gives_its_cpus_back(monkeypatch):
    """Or else the two would wait for each other for ever."""
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    plan = plan_for("algo=a3c", "runtime.wait=1")
    with ray_session(plan):
        import ray

        from paceline.platform.runtimes.ray.runtime import RayRuntime

        def start_rival(**needs):
            rival = ray.remote(Rival).options(**needs).remote()
            return rival, rival.ping.remote()

        with closing(RayRuntime(plan)) as runtime:
            run = Drive(runtime)
            run.more_updates()
            its_learner, has_gpu = start_rival(num_cpus=0, num_gpus=1)
            workers("LearnerWorker")[0].kill()
            ray.get(has_gpu, timeout=60)
            its_actor, has_cpu = start_rival(num_cpus=1)
            run.until(lambda: ray.wait([has_cpu], timeout=0)[0])
            ray.kill(its_learner)
            ray.kill(its_actor)
            run.more_updates()
            assert run.restarted == ["learner"]
