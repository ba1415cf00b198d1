"""What only a GPU can show. `make gpu` runs these."""

import numpy as np
import pytest
import torch

from paceline.learners.execution.graphs import CUDA_WARM_UPS
from tests.support.commands import summary, train
from tests.support.learning import tensors, with_images

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PAST_CAPTURE = 3 * (CUDA_WARM_UPS + 2)  # the rarest phase comes every third update


@pytest.fixture(autouse=True)
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("images", [False, True])
def test_cuda_graphs_give_what_plain_updates_give(case, images):
    case.task = with_images(case.task) if images else case.task
    plain, graphed = (case.trainer(device="cuda", graph=graph) for graph in (False, True))
    for trainer in (plain, graphed):
        trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert graphed.learner.updates == PAST_CAPTURE
    torch.testing.assert_close(tensors(graphed), tensors(plain), atol=1e-3, rtol=1e-3)


def test_neither_uploads_nor_updates_wait_for_the_gpu(case):
    case.task = with_images(case.task)
    trainer, group = case.trainer(device="cuda", graph=True), case.group(*range(PAST_CAPTURE))
    trainer.train(group, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in trainer._uploader.upload(group)[1]:
            trainer._update(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.report(0).updates == 2 * PAST_CAPTURE


def test_bfloat16_updates_stay_finite(case):
    case.task = with_images(case.task)
    trainer = case.trainer(device="cuda", graph=True, bf16=True)
    trainer.train(case.group(*range(PAST_CAPTURE)), 0)
    assert trainer.report(0).skipped == 0
    assert all(np.isfinite(array).all() for array in tensors(trainer).values())


def test_a_run_moves_between_gpu_and_cpu(tmp_path):
    for leg, device in enumerate(("cuda", "cpu", "cuda"), 1):
        assert train(tmp_path, f"learner.device={device}", f"run.steps={400 * leg}", "run.resume=true") == 0
    assert summary(tmp_path)["env_steps"] >= 1200
