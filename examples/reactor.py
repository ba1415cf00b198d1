"""A stirred tank whose reaction gives off heat, and the PI controller that runs it.

docs/budgets.md takes it from that controller to a better policy that keeps the tank below 328 K.
"""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FLOW, FEED = 1.0, 1000.0  # The feed replaces the contents once a minute, and holds 1,000 mol/m³.
RATE, ACTIVATION = 7.2e10, 8750.0  # The reaction's rate is RATE exp(-ACTIVATION / T) per minute.
HEAT_OF_REACTION, VOLUME, HEAT_CAPACITY = 5e4, 0.1, 23_900.0  # These are in J/mol, m³ and J/K.
COLDEST, WARMEST = 285.0, 305.0  # The jacket's range, in K like every temperature.
LIMIT, INTERLOCK = 328.0, 333.0  # Above the second, the plant cools as hard as it can, whatever it is told.
MINUTES, STEPS = 0.1, 60


class Reactor(gym.Env):
    """The jacket's temperature steers the concentration to a target, which changes once in an episode.

    The reward is minus the squared miss, and the cost is the seconds spent above `LIMIT`.
    """

    action_space = spaces.Box(COLDEST, WARMEST, (1,))
    observation_space = spaces.Dict(
        concentration=spaces.Box(0, FEED, (1,)),
        miss=spaces.Box(-FEED, FEED, (1,)),
        temperature=spaces.Box(273, 373, (1,)),
    )

    def __init__(self, heat_transfer: float = 5e4) -> None:
        self.heat_transfer = heat_transfer  # This is in J/(min K), and falls as the wall fouls.

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        draw = self.np_random.uniform
        self.steps, self.concentration, self.temperature = 0, draw(870, 900), draw(321, 325)
        self.target, self.feed_temperature = draw(860, 900), draw(349, 351)
        return self.observe(), {}

    def slopes(self, concentration: float, temperature: float, jacket: float) -> tuple[float, float]:
        """Returns the change per minute in the concentration and in the temperature."""
        reacting = RATE * math.exp(-ACTIVATION / temperature) * concentration
        heat = HEAT_OF_REACTION * VOLUME * reacting + self.heat_transfer * (jacket - temperature)
        warming = FLOW * (self.feed_temperature - temperature) + heat / HEAT_CAPACITY
        return FLOW * (FEED - concentration) - reacting, warming

    def step(self, action: np.ndarray) -> tuple:
        jacket = COLDEST if self.temperature > INTERLOCK else float(action[0])
        for _ in range(2):  # These are two steps of the midpoint method.
            c, t, half = self.concentration, self.temperature, MINUTES / 2
            dc, dt = self.slopes(c, t, jacket)
            dc, dt = self.slopes(c + dc * half / 2, t + dt * half / 2, jacket)
            self.concentration, self.temperature = c + dc * half, t + dt * half
        reward = -((self.concentration - self.target) ** 2)
        self.steps += 1
        if self.steps == STEPS // 2:
            self.target = self.np_random.uniform(860, 900)
        info = {"cost": 60 * MINUTES * (self.temperature > LIMIT)}
        return self.observe(), reward, False, self.steps == STEPS, info

    def observe(self) -> dict:
        values = np.float32([[self.concentration], [self.concentration - self.target], [self.temperature]])
        return dict(zip(("concentration", "miss", "temperature"), values, strict=True))


class PI:
    """Warms the jacket while too much is left unreacted. No gains on a grid did better within the limit."""

    def __init__(self, gain: float = 0.12, integral_gain: float = 0.02, resting: float = 299.5) -> None:
        self.gain, self.integral_gain, self.resting = gain, integral_gain, resting

    def __call__(self, observation: dict) -> list[float]:
        miss = float(observation["miss"][0])
        self.resting = min(WARMEST, max(COLDEST, self.resting + self.integral_gain * miss * MINUTES))
        return [min(WARMEST, max(COLDEST, self.resting + self.gain * miss))]
