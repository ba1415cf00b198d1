"""An agent as one ONNX graph, from the environment's raw observation to its own action."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.errors import UsageError
from paceline.core.task import MASK, VECTOR
from paceline.envs.spaces import Leaf, category_sizes, channels_first
from paceline.learners.base import TorchPolicy
from paceline.platform.agent import Agent


class WholeAgent(nn.Module):
    """`Agent.act` on tensors. With stacked frames, each input is [B, frames, ...], oldest first."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        if not isinstance(agent._policy, TorchPolicy):
            raise UsageError("Only a policy built on TorchPolicy can be exported. Use paceline.load.")
        self.model, self._best_action = agent._policy.model, agent._policy.best_action
        self.leaves, self._action_space = agent._codec.leaves, agent._codec.action_space
        self._frame_stack = agent._frame_stack

    def example(self) -> list[Tensor]:
        leading = (2,) if self._frame_stack == 1 else (2, self._frame_stack)
        return [
            torch.from_numpy(np.ones(leading + leaf.space.shape, leaf.space.dtype)) for leaf in self.leaves
        ]

    def forward(self, arrays: list[Tensor]) -> Tensor:
        fields: dict[str, list[Tensor]] = {}
        for leaf, values in zip(self.leaves, arrays, strict=True):
            frames = values if self._frame_stack == 1 else values.flatten(0, 1)
            fields.setdefault(leaf.field, []).append(_encode(leaf, frames))
        observation = {
            name: torch.cat(parts, 1).unflatten(0, (-1, self._frame_stack)).flatten(1, 2)
            for name, parts in fields.items()
        }
        return self._decode(self._best_action(self.model.inputs(observation)))

    def _decode(self, action: Tensor) -> Tensor:
        space = self._action_space
        action, dtype = action.reshape(-1, *space.shape), torch.from_numpy(np.zeros(0, space.dtype)).dtype
        if category_sizes(space) is not None:
            return (action + torch.tensor(space.start)).to(dtype)
        low, high = torch.tensor(space.low), torch.tensor(space.high)
        return (low + (action + 1) / 2 * (high - low)).to(dtype).maximum(low).minimum(high)


def _encode(leaf: Leaf, values: Tensor) -> Tensor:
    if leaf.field not in (VECTOR, MASK):
        return channels_first(values).float()
    values, sizes = values.reshape(values.shape[0], -1), category_sizes(leaf.space)
    if leaf.field == MASK or sizes is None:
        return values.float()
    firsts = np.ravel(leaf.space.start).tolist()
    one_hots = [
        values[:, i, None].long() == torch.arange(first, first + size)
        for i, (first, size) in enumerate(zip(firsts, sizes.tolist(), strict=True))
    ]
    return torch.cat(one_hots, 1).float()


def to_onnx(agent: Agent) -> bytes:
    whole = WholeAgent(agent).eval()
    names = [".".join(["observation", *map(str, leaf.path)]) for leaf in whole.leaves]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the libraries that we do not use
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                whole,
                (whole.example(),),
                input_names=names,
                output_names=["action"],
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
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model.SerializeToString()
