"""A simulator with a known best policy, and a count of what the host reads from tensors."""

from contextlib import contextmanager

import gymnasium as gym
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

AIM = "env.id=tests.support.colocation:Aim", "actors.colocate=true"


class Aim(gym.vector.VectorEnv):
    """Shows a target, and charges the distance of the action from it. An episode has two targets.

    Only critics see which one it is. The best return is 0, and
    no action that ignores the target returns more than -1 on average.
    """

    def __init__(self, num_envs, device="cpu"):
        self.num_envs, self.device, self.generator = num_envs, device, torch.Generator(device)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = spaces.Dict(
            state=spaces.Box(0, 12, (1,)), critic=spaces.Box(0, 1, (1,))
        )
        self.single_action_space = spaces.Box(8, 14, (1,))

    def reset(self, *, seed=None, options=None):
        self.generator.manual_seed(seed or 0)
        self.is_second = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        return self._observe(), {}

    def step(self, actions):
        miss, ended = (actions[:, 0] - self.target).abs(), self.is_second
        self.is_second = ~ended
        seen = self._observe()
        return seen, -miss, ended, torch.zeros_like(ended), {"final_obs": seen, "cost": miss}

    def _observe(self):
        self.target = 10 + 2 * torch.rand(self.num_envs, generator=self.generator, device=self.device)
        return {"state": self.target[:, None], "critic": self.is_second[:, None].float()}


@contextmanager
def host_reads():
    """Yields a list, to which each call that would wait for a GPU adds how many numbers it fetches."""
    reads = []

    class Copies(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if getattr(function, "__name__", "") in ("tolist", "numpy", "cpu", "__array__", "__dlpack__"):
                reads.append(args[0].numel())
            return function(*args, **(kwargs or {}))

    class Values(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.overloadpacket.__name__ in ("index", "index_put", "index_put_"):
                waits = any(index is not None and index.dtype == torch.bool for index in args[1])
            else:
                waits = not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(
                    op.tags
                )
            reads.extend([1] * waits)
            return op(*args, **(kwargs or {}))

    with Copies(), Values():
        yield reads
