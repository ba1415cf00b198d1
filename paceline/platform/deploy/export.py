"""Exports an agent as one ONNX graph, from the environment's raw observation to its own action."""

import logging
import math
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.errors import UsageError
from paceline.core.task import PREVIOUS
from paceline.envs.array_ops import ArrayOps
from paceline.envs.nested_spaces import KeyPath
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.recurrent.policy import RecurrentPolicy
from paceline.learners.common.tensors import FEATURES, Tensors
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
        policy = saved.policy.head if isinstance(saved.policy, RecurrentPolicy) else saved.policy
        if not isinstance(policy, TorchPolicy):
            raise UsageError("Only a policy built on TorchPolicy can be exported. Use paceline.load.")
        self.model, self._best_action = policy.model, policy.best_action
        self.codec = saved.codec
        self._frame_stack = saved.task.frame_stack
        self.input_names = [_name("observation", leaf.path) for leaf in self.codec.leaves]
        self.output_names = [_name("action", part.path) for part in self.codec.actions.parts]

    def example(self) -> list[Tensor]:
        """Returns a batch of two observations to trace the module with."""
        leading = (2,) if self._frame_stack == 1 else (2, self._frame_stack)
        return [
            torch.from_numpy(np.ones(leading + leaf.shape, leaf.space.dtype)) for leaf in self.codec.leaves
        ]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        action = self._best_action(self.model.inputs(self._observation(arrays)))
        return self.codec.actions.decode_with(TORCH_OPS, action)

    def _observation(self, arrays: list[Tensor]) -> Tensors:
        frames = arrays if self._frame_stack == 1 else [stacks.flatten(0, 1) for stacks in arrays]
        return {
            name: field.unflatten(0, (-1, self._frame_stack)).flatten(1, 2)
            for name, field in self.codec.encode_with(TORCH_OPS, frames).items()
        }


class RecurrentAgentModule(AgentModule):
    """Also takes the previous reward and a state, and returns the next. An episode's first state is zeros.

    Beside the encoder's own, the state holds the previous action, and a 1 once the episode has begun.
    """

    def __init__(self, saved: SavedPolicy, policy: RecurrentPolicy) -> None:
        super().__init__(saved)
        self._step = policy.encoder.step
        self._sizes = [policy.state_size, math.prod(saved.task.action_shape), 1]
        self.input_names += ["reward", "state"]
        self.output_names += ["next_state"]

    def example(self) -> list[Tensor]:
        return [*super().example(), torch.zeros(2), torch.zeros(2, sum(self._sizes))]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        *leaves, reward, state = arrays
        memory, last_action, begun = state.split(self._sizes, 1)
        known = ~reward[:, None].isnan()
        previous = torch.cat([last_action, reward[:, None].where(known, 0), known.float(), begun], 1)
        inputs = self.model.inputs(self._observation(leaves) | {PREVIOUS: previous})
        features, memory = self._step(inputs, memory)
        action = self._best_action(inputs | {FEATURES: features})
        next_state = torch.cat(
            [memory, action.reshape(-1, self._sizes[1]).float(), torch.ones_like(begun)], 1
        )
        return [*self.codec.actions.decode_with(TORCH_OPS, action), next_state]


def _name(root: str, path: KeyPath) -> str:
    return ".".join([root, *map(str, path)])


def to_onnx(saved: SavedPolicy) -> bytes:
    policy = saved.policy
    module = (
        RecurrentAgentModule(saved, policy) if isinstance(policy, RecurrentPolicy) else AgentModule(saved)
    )
    # The exporter would warn about each optional library that is not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module.eval(),
                (module.example(),),
                input_names=module.input_names,
                output_names=module.output_names,
                dynamic_shapes=([{0: "batch"} for _ in module.input_names],),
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
