"""Training goes on with a torch that lacks the private names that recordings use."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import paceline
from tests.support.learning import CONTINUOUS, Case, random_batch, td3, tensors


def warnings_of_a_run_that_equals_a_plain_one():
    case = Case(td3, CONTINUOUS, random_batch)
    plain, fast = (case.trainer(graph=graph) for graph in (False, True))
    for trainer in (plain, fast):
        trainer.train(case.group(*range(8)), 0)
    np.testing.assert_equal(tensors(fast), tensors(plain))
    return fast.report(0).warnings


@pytest.mark.parametrize(
    "name",
    [
        "torch.utils._python_dispatch.TorchDispatchMode",
        "torch.utils._pytree.tree_map_only",
        "torch._ops.OpOverload",
        "torch.ops.aten.add.out._schema",
    ],
)
def test_without_a_private_name_updates_run_plainly_with_a_warning(name, monkeypatch):
    for module in ("torch_internals", "kernels", "products", "recording", "recorded"):
        monkeypatch.delitem(sys.modules, f"paceline.learners.execution.{module}", raising=False)
    monkeypatch.delattr(name)
    assert "cannot be recorded" in warnings_of_a_run_that_equals_a_plain_one()["recording"]


def test_without_the_private_bindings_updates_are_still_replayed(monkeypatch):
    monkeypatch.delattr(torch._C, "_VariableFunctions")
    assert not warnings_of_a_run_that_equals_a_plain_one()


def test_only_one_module_uses_private_names_of_torch():
    private = re.compile(r"\btorch(\.\w+)*(\.| import )_[a-zA-Z]|\._schema\b")
    sources = Path(paceline.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["torch_internals.py"]
