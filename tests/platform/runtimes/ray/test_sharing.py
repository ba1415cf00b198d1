"""A GPU that is declared to Ray, and which another job may want or torch may be unable to use."""

from contextlib import closing

import pytest

from paceline.core.errors import UsageError
from paceline.platform.runtimes.ray.cluster import ray_session
from tests.platform.runtimes.ray.driving import Drive, plan_for, workers
from tests.support.commands import wait_until


class Rival:
    def ping(self):
        return True


def test_an_unusable_gpu_stops_the_run_and_a_job_kept_waiting_for_one_gives_its_cpus_back(monkeypatch):
    """Two jobs that each held what the other needs would wait for ever."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    plan = plan_for("algo=a3c", "runtime.wait=1")
    with ray_session(plan):
        import ray

        from paceline.platform.runtimes.ray import placement
        from paceline.platform.runtimes.ray.runtime import RayRuntime
        from tests.support import pretend_gpu

        refusal = pytest.raises(UsageError, match=r"reserved 1 GPU, and torch finds 0 .*learner.device=cpu")
        with refusal, closing(RayRuntime(plan)) as runtime:
            Drive(runtime).more_updates()
        wait_until(lambda: not workers("LearnerWorker"))
        monkeypatch.setattr(placement, "LearnerWorker", pretend_gpu.LearnerWorker)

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
