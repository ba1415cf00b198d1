"""Exports an agent as one ONNX graph, from the environment's raw observation to its own action."""

import json
import logging
import math
import warnings
from itertools import islice
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from paceline.actors.acting import LARGEST, Acting, ActingState
from paceline.core.errors import UsageError
from paceline.core.protocols import NOISE, Decision, Policy
from paceline.core.sets import with_picking_mask
from paceline.core.task import MASK
from paceline.envs.columns import Leaf
from paceline.envs.nested_spaces import KeyPath, SetSpace
from paceline.envs.plain_spaces import plain_space
from paceline.envs.set_codec import COUNT
from paceline.learners.common.policy import TorchPolicy
from paceline.platform.deploy.saved_policy import SavedPolicy


class _OnTensors(Policy):
    """Takes a torch policy's best actions without leaving torch."""

    def __init__(self, policy: TorchPolicy) -> None:
        self._policy = policy

    def decide(self, observation: Any, state: Any, first: Any, explorer: object) -> Decision:
        inputs, state = self._policy.perceive(observation, state)
        action: Any = self._policy.best_action(inputs)
        return Decision(action, {}, state)


class AgentModule(nn.Module):
    """A torch module that does what `Agent.act` does, so that it can be traced.

    With stacked frames, each input is [B, frames, ...], oldest first. A policy with a state also takes the
    reward and a flat `ActingState`: its own state, the previous action, and a 1 once the episode has begun.
    Each array of a set is [B, rows, ...], with any padding, and comes with the count of its real rows.
    A graph cannot refuse a row, so the last output says which were usable. The others get finite results too.
    """

    def __init__(self, saved: SavedPolicy) -> None:
        super().__init__()
        if not isinstance(policy := saved.policy, TorchPolicy):
            raise UsageError("Only a policy built on TorchPolicy can be exported. Use paceline.load.")
        self.model, self.codec = policy.model, saved.codec
        self._acting = Acting(_OnTensors(policy), saved.task, torch)
        self._frame_stack, self._saturating = saved.task.frame_stack, saved.saturating
        self._options = sum(self.codec.actions.choices)
        self._memory = {name: a.shape[1] for name, a in policy.initial_state(1).items() if name != NOISE}
        self._sizes = [*self._memory.values(), math.prod(saved.task.action_shape), 1]
        self._groups = [self._arrays_of(leaf) for leaf in self.codec.leaves]
        self._arrays = [array for group in self._groups for array in group]
        self.input_names = [
            _name(COUNT if x.field == COUNT else "observation", x.path) for x, _ in self._arrays
        ]
        self.output_names = [_name("action", part.path) for part in self.codec.actions.parts] + ["valid"]
        if self._memory:
            self.input_names += ["reward", "state"]
            self.output_names.insert(-1, "next_state")

    def _arrays_of(self, leaf: Leaf) -> list[tuple[Leaf, str | None]]:
        """Returns the inputs for one leaf, each with the name of its axis of rows if it has one."""
        is_set = isinstance(leaf.space, SetSpace)
        return list(self.codec.sets[leaf.field].padded_leaves()) if is_set else [(leaf, None)]

    def free_axes(self) -> list[dict[int, str]]:
        axes = [{0: "batch"} | ({1: f"{rows}.rows"} if rows else {}) for _, rows in self._arrays]
        return [*axes, {0: "batch"}, {0: "batch"}][: len(self.input_names)]

    def example(self) -> list[Tensor]:
        """Returns a batch of two to trace the module with."""
        leading = (2,) if self._frame_stack == 1 else (2, self._frame_stack)
        leaves = [
            torch.from_numpy(np.ones(leading + (3,) * bool(rows) + leaf.shape, leaf.space.dtype))
            for leaf, rows in self._arrays
        ]
        return [*leaves, torch.zeros(2), torch.zeros(2, sum(self._sizes))][: len(self.input_names)]

    def forward(self, arrays: list[Tensor]) -> list[Tensor]:
        observation, valid = self._observation(arrays[: len(self._arrays)])
        reward, flat = None, torch.zeros(valid.shape[0], sum(self._sizes))
        if self._memory:
            reward, (flat, valid) = arrays[-2], _made_finite(arrays[-1], valid)
        *memory, last_action, begun = flat.split(self._sizes, 1)
        # The caller has stacked the frames, so the state holds none.
        state = ActingState(begun[:, 0] != 0, {}, last_action, dict(zip(self._memory, memory, strict=True)))
        action, after = self._acting.step(observation, reward, state)
        action, valid = _made_finite(action, valid)
        outputs = self.codec.actions.decode_parts(action, torch)
        if not self._memory:
            return [*outputs, valid]
        parts: list[Any] = [*after.policy.values(), after.action, after.begun[:, None].float()]
        return [*outputs, *_made_finite(torch.cat(parts, 1), valid)]

    def _observation(self, arrays: list[Tensor]) -> tuple[dict[str, Any], Tensor]:
        """Returns the encoded observation with usual values in its gaps, and the mask of the valid rows."""
        marked = (
            self._marked(array, leaf.space) for array, (leaf, _) in zip(arrays, self._arrays, strict=True)
        )
        valid, frames = torch.ones(arrays[0].shape[0], dtype=torch.bool), list[Any]()
        for leaf, group in zip(self.codec.leaves, self._groups, strict=True):
            if isinstance(leaf.space, SetSpace):  # It is checked once its padding has been zeroed.
                frames.append(list(islice(marked, len(group))))
                continue
            array = next(marked)
            valid = valid & _no_row_has(array.isnan()) if array.is_floating_point() else valid
            frames.append(array if self._frame_stack == 1 else array.flatten(0, 1))
        observation, task = {}, self._acting.task
        fields: dict[str, Any] = self.codec.encode(frames, torch)
        for name, field in fields.items():
            valid = valid & _no_row_has(field.isnan()) if name in task.varying else valid
            stack = field.unflatten(0, (-1, self._frame_stack)).flatten(1, 2)
            is_float = stack.is_floating_point()
            observation[name] = (
                stack.where(~stack.isnan(), self.model.inputs.usual(name)) if is_float else stack
            )
        if MASK in observation:
            valid = valid & ~_no_row_has(observation[MASK][:, -self._options :].float() > 0)
        return with_picking_mask(observation, task, torch), valid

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


def _name(root: str, path: KeyPath) -> str:
    return ".".join([root, *map(str, path)])


def to_onnx(saved: SavedPolicy) -> bytes:
    module = AgentModule(saved)
    # The exporter would warn about each optional library that is not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module.eval(),
                (module.example(),),
                input_names=module.input_names,
                output_names=module.output_names,
                dynamic_shapes=(module.free_axes(),),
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
    for key, value in _metadata(saved).items():
        model.metadata_props.add(key=key, value=value if isinstance(value, str) else json.dumps(value))
    return model.SerializeToString()


def _metadata(saved: SavedPolicy) -> dict[str, Any]:
    observed, acted = map(plain_space, saved.spaces)
    inputs = {"observation_space": observed, "action_space": acted, "frame_stack": saved.task.frame_stack}
    return {**saved.origin, **inputs}
