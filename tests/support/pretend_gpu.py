"""Runs `paceline` with a learner that accepts a GPU which is only declared to Ray."""

from paceline.platform.runtimes.ray import placement
from paceline.platform.runtimes.ray.learner_worker import LearnerWorker as CheckingWorker


class LearnerWorker(CheckingWorker):
    def _check_reserved_gpu(self):
        pass


class LearnerThatSeesAGpu(CheckingWorker):
    """Its torch lists a GPU, as it does beside one that Ray gave to another job."""

    def setup(self, *arguments):
        import torch

        torch.cuda.is_available = lambda: True
        return super().setup(*arguments)


if __name__ == "__main__":
    from paceline.platform.cli import main

    placement.LearnerWorker = LearnerWorker
    raise SystemExit(main())
