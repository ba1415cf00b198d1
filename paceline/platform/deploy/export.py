"""Exports an agent as one ONNX graph, from the environment's raw observation to its own action."""

import logging
import math
import warnings

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from paceline.core.errors import UsageError
from paceline.core.task import MASK, PREVIOUS
from paceline.envs.array_ops import ArrayOps
from paceline.envs.nested_spaces import KeyPath
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.recurrent.policy import RecurrentPolicy
from paceline.learners.common.tensors import Tensors
from paceline.platform.deploy.saved_policy import SavedPolicy

LARGEST = float(np.finfo(np.float32).max)
TORCH_OPS = ArrayOps(
    constant=torch.tensor,
    cast=lambda tensor, dtype: tensor.to(torch.from_numpy(np.zeros(0, dtype)).dtype),
    clip=lambda tensor, low, high: tensor.maximum(low).minimum(high),
    join_columns=lambda tensors: torch.cat(list(tensors), dim=1),
)


class AgentModule(nn.Module):
    """A torch module that does what `Agent.act` does, so that it can be traced.

    With stacked frames, each input is [B, frames, ...], oldest first. A graph cannot refuse a row, so
    its last output says which rows were usable, and the others get a finite action too.
    """

    def __init__(self, saved: SavedPolicy) -> None:
        super().__init__()
        policy = saved.policy.head if isinstance(saved.policy, RecurrentPolicy) else saved.policy
        if not isinstance(policy, TorchPolicy):
            raise UsageError("Only a policy built on TorchPolicy can be exported. Use paceline.load.")
        self.model, self._best_action = policy.model, policy.best_action
        self.codec = saved.codec
        self._frame_stack, self._saturating = saved.task.frame_stack, saved.saturating
        self._options = sum(self.codec.actions.choices)
        self.input_names = [_name("observation", leaf.path) for leaf in self.codec.leaves]
        self.output_names = [_name("action", part.path) for part in self.codec.actions.parts] + ["valid"]

    def example(self) -> list[Tensor]:
        """Returns a batch of two observations to trace the module with."""
        leading = (2,) if self._frame_stack == 1 else (2, self._frame_stack)
        return [
            torch.from_numpy(np.ones(leading + leaf.shape, leaf.space.dtype)) for leaf in self.codec.leaves
        ]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        observation, valid = self._observation(arrays)
        action, valid = _made_finite(self._best_action(self.model.inputs(observation)), valid)
        return [*self.codec.actions.decode_with(TORCH_OPS, action), valid]

    def _observation(self, arrays: list[Tensor]) -> tuple[Tensors, Tensor]:
        """Returns the encoded observation with usual values in its gaps, and the mask of the valid rows."""
        marked = [
            self._marked(array, leaf.space) for array, leaf in zip(arrays, self.codec.leaves, strict=True)
        ]
        valid = torch.ones_like(arrays[0].reshape(arrays[0].shape[0], -1)[:, 0], dtype=torch.bool)
        for array in marked:
            valid = valid & _no_row_has(array.isnan()) if array.is_floating_point() else valid
        frames = marked if self._frame_stack == 1 else [stacks.flatten(0, 1) for stacks in marked]
        observation = {}
        for name, field in self.codec.encode_with(TORCH_OPS, frames).items():
            stack = field.unflatten(0, (-1, self._frame_stack)).flatten(1, 2)
            is_float = stack.is_floating_point()
            observation[name] = (
                stack.where(~stack.isnan(), self.model.inputs.usual(name)) if is_float else stack
            )
        if MASK in observation:
            valid = valid & ~_no_row_has(observation[MASK][:, -self._options :].float() > 0)
        return observation, valid

    def _marked(self, array: Tensor, space: spaces.Space) -> Tensor:
        """Turns each number that the policy cannot take into a NaN."""
        if not (isinstance(space, spaces.Box) and array.is_floating_point()):
            return array
        low, high = (
            torch.tensor(
                np.where(self._saturating & np.isinf(bound), bound, side * LARGEST).astype(np.float32)
            )
            for bound, side in ((space.low, -1), (space.high, 1))
        )
        return array.where((array.float() >= low) & (array.float() <= high), math.nan)


def _no_row_has(flags: Tensor) -> Tensor:
    """Returns for each row whether none of its flags is set."""
    return flags.reshape(flags.shape[0], -1).float().sum(1) == 0


def _made_finite(values: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Replaces each NaN or infinity with 0, and marks its row as not valid."""
    if not values.is_floating_point():
        return values, valid
    finite = values.abs() <= LARGEST
    return values.where(finite, 0), valid & _no_row_has(~finite)


class RecurrentAgentModule(AgentModule):
    """Also takes the previous reward and a state, and returns the next. An episode's first state is zeros.

    Beside the encoder's own, the state holds the previous action, and a 1 once the episode has begun.
    """

    def __init__(self, saved: SavedPolicy, policy: RecurrentPolicy) -> None:
        super().__init__(saved)
        self._step = policy.encoder.recall
        self._sizes = [policy.state_size, math.prod(saved.task.action_shape), 1]
        self.input_names += ["reward", "state"]
        self.output_names.insert(-1, "next_state")

    def example(self) -> list[Tensor]:
        return [*super().example(), torch.zeros(2), torch.zeros(2, sum(self._sizes))]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        *leaves, reward, state = arrays
        observation, valid = self._observation(leaves)
        state, valid = _made_finite(state, valid)
        memory, last_action, begun = state.split(self._sizes, 1)
        known = reward[:, None].abs() <= LARGEST
        previous = torch.cat([last_action, reward[:, None].where(known, 0), known.float(), begun], 1)
        inputs = self.model.inputs(observation | {PREVIOUS: previous})
        encoded, memory = self._step(inputs, memory)
        action, valid = _made_finite(self._best_action(encoded), valid)
        memory, valid = _made_finite(memory, valid)
        next_state = torch.cat(
            [memory, action.reshape(-1, self._sizes[1]).float(), torch.ones_like(begun)], 1
        )
        return [*self.codec.actions.decode_with(TORCH_OPS, action), next_state, valid]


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
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or repr(error.__cause__)
        raise UsageError(
            f"The network cannot be traced to ONNX: {cause} "
            "Keep your encoder or policy to tensor operations, with no branch on their values."
        ) from error
    assert program is not None  # With dynamo=True, the exporter always returns one.
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # These hold stack traces, with this machine's paths.
    return model.SerializeToString()
