"""Trains from Python, watches the metrics, and plays the result.

python examples/quickstart.py
"""

import gymnasium as gym

import paceline


def good_enough(row: dict[str, float]) -> bool:
    """A callback sees every row of metrics. True ends the run."""
    return row.get("eval/return", 0) >= 200


result = paceline.train("CartPole-v1", {"algo": "ppo", "eval.every": 5000}, callbacks=[good_enough])
agent = paceline.load(result.run_dir)

env = gym.make("CartPole-v1")
observation, _ = env.reset(seed=0)
steps, over = 0, False
while not over:
    observation, _, terminated, truncated, _ = env.step(agent.act(observation))
    steps, over = steps + 1, terminated or truncated
print(f"Balanced for {steps} steps, after {result.env_steps:,} steps of training.")
