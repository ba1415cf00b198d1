import psutil

from paceline.platform.runtimes.ray import shutdown
from tests.support.commands import is_gone, wait_until


def test_a_worker_that_outlives_its_service_is_ended_and_nothing_else(monkeypatch):
    monkeypatch.setattr(shutdown, "GRACE_SECONDS", 0.5)
    service, bystander = psutil.Popen(["sh", "-c", "sleep 60 & wait"]), psutil.Popen(["sleep", "60"])
    [worker] = wait_until(service.children)
    with shutdown.ending([service]):
        service.kill()
        service.wait()
        assert not is_gone(worker)
    wait_until(lambda: is_gone(worker), 20)
    assert not is_gone(bystander)
    bystander.kill()
    bystander.wait()
