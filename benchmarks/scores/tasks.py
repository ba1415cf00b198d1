"""The tasks that are scored, and the figures that others have published for them."""

import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym


class SparsePendulum(gym.Wrapper):
    """Pays 1 for a step that ends within 15 degrees of upright, and otherwise nothing."""

    def step(self, action: Any) -> tuple:
        observation, _, *rest = self.env.step(action)
        return observation, float(observation[0] > math.cos(math.radians(15))), *rest


@dataclass(frozen=True)
class Scored:
    """A task, the steps after which it is scored, and the mean returns that are published for those."""

    settings: dict[str, Any]
    steps: int
    published: dict[str, float] = field(default_factory=dict)


def _mujoco(env_id: str, flashsac: float, xqc: float, sac: float) -> Scored:
    """The figures are for the v4 tasks, from the result files of FlashSAC, XQC and (for SAC) SimbaV2."""
    # By default, compiling would start minutes later.
    settings = {"env.id": env_id, "learner.compile": True}
    return Scored(settings, 100_000, {"flashsac": flashsac, "xqc": xqc, "sac": sac})


SMALL = {
    "pendulum": Scored({"env.id": "Pendulum-v1"}, 6_000),
    "sparse_pendulum": Scored(
        {"env.id": "Pendulum-v1", "env.wrappers": [f"{__name__}:SparsePendulum"]}, 6_000
    ),
    "stock_keeping": Scored({"env.id": "examples.stock_keeping:Shop", "algo.gamma": 0.9}, 6_000),
}
TASKS = SMALL | {
    "halfcheetah": _mujoco("HalfCheetah-v5", 9_815, 8_597, 6_156),
    "hopper": _mujoco("Hopper-v5", 2_121, 2_828, 1_103),
    "walker2d": _mujoco("Walker2d-v5", 3_299, 3_612, 690),
    # v5 is another task than the published one: it adds 78 contact forces to the 27 sensors, and their cost.
    "ant": _mujoco("Ant-v4", 3_196, 3_018, 747),
    "humanoid": _mujoco("Humanoid-v5", 6_138, 3_265, 632),
}
