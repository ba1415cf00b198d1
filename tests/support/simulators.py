"""Batched simulators for tests and benchmarks."""

import math

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space


class TorchPendulums(gym.vector.VectorEnv):
    """Gymnasium's Pendulum-v1 in torch. It resets in the same step, and never reads a value on the host."""

    def __init__(self, num_envs, device="cpu", max_episode_length=200):
        self.num_envs, self.device, self.max_episode_length = num_envs, device, max_episode_length
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        high = np.float32([1, 1, 8])
        self.single_observation_space = spaces.Box(-high, high)
        self.single_action_space = spaces.Box(-2, 2, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(device)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.generator.manual_seed(seed)
        self.angle, self.speed = self._starts()
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return self._observe(), {}

    def step(self, actions):
        torque = actions[:, 0].clamp(-2, 2)
        upright = (self.angle + math.pi) % (2 * math.pi) - math.pi
        reward = -(upright**2 + 0.1 * self.speed**2 + 0.001 * torque**2)
        self.speed = (self.speed + (15 * self.angle.sin() + 3 * torque) * 0.05).clamp(-8, 8)
        self.angle = self.angle + self.speed * 0.05
        self.episode_length_buf += 1
        truncated, final = self.episode_length_buf >= self.max_episode_length, self._observe()
        angle, speed = self._starts()
        self.angle, self.speed = angle.where(truncated, self.angle), speed.where(truncated, self.speed)
        self.episode_length_buf.masked_fill_(truncated, 0)
        return self._observe(), reward, torch.zeros_like(truncated), truncated, {"final_obs": final}

    def _starts(self):
        draws = 2 * torch.rand((2, self.num_envs), generator=self.generator, device=self.device) - 1
        return math.pi * draws[0], draws[1]

    def _observe(self):
        return torch.stack([self.angle.cos(), self.angle.sin(), self.speed], dim=1)
