"""A policy server as a Ray actor."""

import threading
from contextlib import suppress

import ray
from ray.exceptions import RayError

from paceline.actors.central.wire import ServerAddress
from paceline.core.reports import Notice, Served
from paceline.platform.runtimes.factories import ServerFactory
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.runtimes.ray.worker import RayWorker, fetch, setting_up
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads
from paceline.platform.runtimes.scheduling.contracts import Publication, Shared


class ServerWorker(RayWorker):
    """Answers the actors on a thread of its own, and takes weights from the driver's calls."""

    @setting_up()
    def setup(
        self, factory: Shared[ServerFactory], index: int, generation: int
    ) -> tuple[Notice, ServerAddress]:
        restore_home()
        limit_threads(1)
        keep_freed_memory()
        self._server, device = fetch(factory).make_server(index, generation, self.locate(), self._device())
        threading.Thread(target=self._serve, daemon=True).start()
        return Notice(
            f"Actions are computed centrally, on the {'GPU' if device == 'cuda' else 'CPU'}."
        ), self._server.address

    def load(self, publication: Publication) -> bool:
        try:
            self._server.load(fetch(publication.weights))
        except RayError:
            return False
        return True

    def report(self) -> Served:
        self.check()
        return self._server.take_report()

    def _device(self) -> str:
        from paceline.learners.execution.trainer import require_gpu

        if ray.get_gpu_ids():
            require_gpu("A policy server reserved part of 1 GPU")
        return "cuda" if ray.get_gpu_ids() else "cpu"

    def _serve(self) -> None:
        with suppress(Exception), self.remembering_failure():  # The next report raises it for the driver.
            while True:
                self._server.answer_batch()
