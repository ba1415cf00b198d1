"""A problem of one's own: Dict observations, an action mask, and an encoder made for them.

python examples/warehouse.py
cd examples && paceline train algo=ppo env.id=warehouse:Warehouse algo.encoder=warehouse:FloorEncoder
"""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

import paceline

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Warehouse(gym.Env):
    """A robot fetches a parcel before its battery runs out. It may not drive into a wall."""

    def __init__(self, size: int = 6, battery: int = 20) -> None:
        self.size, self.battery = size, battery
        self.action_space = spaces.Discrete(len(MOVES))
        self.observation_space = spaces.Dict(
            floor=spaces.Box(0, 1, (2, size, size), np.uint8),
            charge=spaces.Box(0, 1, (1,)),
            action_mask=spaces.MultiBinary(len(MOVES)),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.robot, self.parcel = np.transpose(np.divmod(cells, self.size))
        self.charge = self.battery
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        assert self.allowed()[action], "a masked action was taken"
        self.robot = self.robot + MOVES[action]
        self.charge -= 1
        arrived = bool((self.robot == self.parcel).all())
        return self.observe(), 1.0 if arrived else -0.02, arrived or self.charge == 0, False, {}

    def allowed(self) -> np.ndarray:
        reached = self.robot + MOVES
        return ((reached >= 0) & (reached < self.size)).all(1).astype(np.int8)

    def observe(self) -> dict[str, np.ndarray]:
        floor = np.zeros((2, self.size, self.size), np.uint8)
        floor[0, *self.robot] = floor[1, *self.parcel] = 1
        charge = np.array([self.charge / self.battery], np.float32)
        return {"floor": floor, "charge": charge, "action_mask": self.allowed()}


class FloorEncoder(nn.Module):
    """Only the rows and columns that the robot and the parcel stand in matter."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], width: int = 32) -> None:
        super().__init__()
        layers, rows, columns = shapes["floor"]
        self.mix = nn.Linear(layers * (rows + columns), width)

    def forward(self, observation: dict[str, torch.Tensor]) -> torch.Tensor:
        floor = observation["floor"]
        lines = torch.cat([floor.sum(2), floor.sum(3)], dim=2).flatten(1)
        return torch.cat([self.mix(lines).relu(), observation["charge"]], dim=1)


if __name__ == "__main__":
    settings = {"algo": "ppo", "algo.encoder": FloorEncoder, "eval.every": 5000, "run.target_return": 0.9}
    result = paceline.train(Warehouse, settings)
    print(f"Mean return {result.eval_return:.2f} after {result.env_steps:,} steps.")
