"""rl-tools' TD3, which is compiled for this machine and linked to MKL. It makes one update a step."""

import os
from typing import Any

import gymnasium as gym
from timing import rate, serve


def measure(work: dict[str, Any], seconds: float, threads: int) -> dict[str, float]:
    os.environ["MKL_NUM_THREADS"] = str(threads)
    import rltools

    def make_env() -> gym.Env:
        return gym.make(work["env"])

    width, layers, batch = work["hidden"][0], len(work["hidden"]) + 1, work["batch"]
    sizes = {"BATCH_SIZE": batch, "HIDDEN_DIM": width, "NUM_LAYERS": layers}
    both = {f"{network}_{name}": size for network in ("ACTOR", "CRITIC") for name, size in sizes.items()}
    state = rltools.TD3(
        make_env, enable_evaluation=False, N_WARMUP_STEPS=work["warmup"], STEP_LIMIT=100_000, **both
    ).State(0)

    def step() -> int:
        state.step()
        return batch

    for _ in range(work["warmup"] + 50):
        step()
    # The library does not show its parameters, so they are counted from the layers that it was asked for.
    env = make_env()
    inputs, actions = env.observation_space.shape[0], env.action_space.shape[0]
    hidden = (layers - 2) * (width + 1) * width
    actor = (inputs + 1) * width + hidden + (width + 1) * actions
    critic = (inputs + actions + 1) * width + hidden + width + 1
    return {"rate": rate(step, seconds), "ratio": batch, "parameters": actor + 2 * critic}


if __name__ == "__main__":
    serve(measure)
