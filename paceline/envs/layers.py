"""Looks through the wrappers of an environment, whichever library they come from."""

from collections.abc import Iterator

# Wrappers of Gymnasium, PettingZoo, SuperSuit, Shimmy and Stable-Baselines3 keep what they wrap under these.
INNER_NAMES = ("env", "_env", "envs", "venv", "aec_env", "par_env", "gym_env", "parallel")


def attributes_of(layer: object) -> dict[str, object]:
    """Returns a layer's own attributes, without those that it forwards from the layers inside it."""
    return getattr(layer, "__dict__", {})


def wrapped_by(layer: object) -> Iterator[object]:
    """Yields the environments that lie directly inside a layer."""
    for inner in map(attributes_of(layer).get, INNER_NAMES):
        inner = inner[0] if isinstance(inner, list | tuple) and inner else inner
        if hasattr(type(inner), "step") and hasattr(type(inner), "reset"):
            yield inner


def layers_of(env: object) -> Iterator[object]:
    """Yields the environment and all that it wraps, outermost first. A vector's first stands for all."""
    waiting, found = [env], set()
    while waiting:
        if id(layer := waiting.pop(0)) in found:
            continue
        found.add(id(layer))
        yield layer
        waiting += wrapped_by(layer)
