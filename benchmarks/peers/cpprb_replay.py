"""cpprb's prioritized replay. Takes its settings as JSON and prints its result as JSON."""

import json
import sys
import time

import numpy as np
from cpprb import PrioritizedReplayBuffer


def measure(
    capacity: int, batch: int, width: int, alpha: float, beta: float, rounds: int
) -> dict[str, float]:
    rng = np.random.default_rng(0)
    fields = {
        "observation": {"shape": width},
        "action": {"dtype": np.int64},
        "reward": {},
        "discount": {},
        "next_observation": {"shape": width},
    }
    # Without `next_of`, which saves memory but samples more slowly.
    buffer = PrioritizedReplayBuffer(capacity, fields, alpha=alpha)
    observations = rng.random((capacity + 1, width), np.float32)
    buffer.add(
        observation=observations[:-1],
        action=rng.integers(2, size=capacity),
        reward=np.ones(capacity),
        discount=np.ones(capacity),
        next_observation=observations[1:],
        priorities=rng.exponential(size=capacity),
    )

    def seconds_for(all_priorities: np.ndarray) -> float:
        started = time.process_time()
        for priorities in all_priorities:
            buffer.update_priorities(buffer.sample(batch, beta)["indexes"], priorities)
        return time.process_time() - started

    priorities = rng.exponential(size=(rounds, batch)).astype(np.float32)
    seconds_for(priorities[: rounds // 10])
    return {"microseconds": 1e6 * seconds_for(priorities) / rounds, "stored": buffer.get_stored_size()}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
