"""Exports an agent as one ONNX graph, from the environment's raw observation to its own action."""

import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.errors import UsageError
from paceline.envs.array_ops import ArrayOps
from paceline.envs.nested_spaces import KeyPath
from paceline.learners.common.policy import TorchPolicy
from paceline.platform.deploy.saved_policy import SavedPolicy

TORCH_OPS = ArrayOps(
    constant=torch.tensor,
    cast=lambda tensor, dtype: tensor.to(torch.from_numpy(np.zeros(0, dtype)).dtype),
    clip=lambda tensor, low, high: tensor.maximum(low).minimum(high),
    join_columns=lambda tensors: torch.cat(list(tensors), dim=1),
)


class AgentModule(nn.Module):
    """A torch module that does what `Agent.act` does, so that it can be traced.

    With stacked frames, each input is [B, frames, ...], oldest first.
    """

    def __init__(self, saved: SavedPolicy) -> None:
        super().__init__()
        if not isinstance(saved.policy, TorchPolicy):
            raise UsageError("Only a policy built on TorchPolicy can be exported. Use paceline.load.")
        self.model, self._best_action = saved.policy.model, saved.policy.best_action
        self.codec = saved.codec
        self._frame_stack = saved.frame_stack

    def example(self) -> list[Tensor]:
        """Returns a batch of two observations to trace the module with."""
        leading = (2,) if self._frame_stack == 1 else (2, self._frame_stack)
        return [
            torch.from_numpy(np.ones(leading + leaf.shape, leaf.space.dtype)) for leaf in self.codec.leaves
        ]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        frames = arrays if self._frame_stack == 1 else [stacks.flatten(0, 1) for stacks in arrays]
        observation = {
            name: field.unflatten(0, (-1, self._frame_stack)).flatten(1, 2)
            for name, field in self.codec.encode_with(TORCH_OPS, frames).items()
        }
        return self.codec.actions.decode_with(TORCH_OPS, self._best_action(self.model.inputs(observation)))


def _name(root: str, path: KeyPath) -> str:
    return ".".join([root, *map(str, path)])


def to_onnx(saved: SavedPolicy) -> bytes:
    module = AgentModule(saved).eval()
    names = [_name("observation", leaf.path) for leaf in module.codec.leaves]
    # The exporter would warn about each optional library that is not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (module.example(),),
                input_names=names,
                output_names=[_name("action", part.path) for part in module.codec.actions.parts],
                dynamic_shapes=([{0: "batch"} for _ in names],),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(
            f"The network cannot be traced to ONNX: {cause} "
            "Keep your encoder or policy to tensor operations, with no branch on their values."
        ) from error
    assert program is not None  # With dynamo=True, the exporter always returns one.
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # These hold stack traces, with this machine's paths.
    return model.SerializeToString()
