"""Checks that `algo.picks` names a part of the observation whose items the actions can be."""

from gymnasium import Space, spaces

from paceline.core.errors import UsageError
from paceline.envs.columns import WHOLE
from paceline.envs.masks import MASK_KEY
from paceline.envs.nested_spaces import is_set_of_arrays, leaves, path_name
from paceline.envs.set_codec import MOST_ITEMS


def check_picks(name: str, observed: Space, acted: Space, hidden: tuple[str, ...]) -> None:
    """`hidden` names the parts that the policy does not see."""
    parts = {
        path_name(path, WHOLE): part
        for path, part in leaves(observed)
        if path[:1] != (MASK_KEY,)
        and (is_set_of_arrays(part) or (isinstance(part, spaces.Box) and part.shape))
    }
    if name not in parts:
        remedy = f"Choose from: {', '.join(parts)}" if parts else "It has none, so remove the setting"
        raise UsageError(
            f"algo.picks names '{name}', which is no Sequence, Graph or Box of items in the "
            f"observation. {remedy}."
        )
    if any(f"{name}.".startswith(f"{other}.") for other in hidden):
        raise UsageError(
            f"The policy must see '{name}' to pick from it. "
            "Take it out of env.leave_out and algo.critic_only."
        )
    if not isinstance(acted, spaces.Discrete):
        raise UsageError(
            f"algo.picks needs a Discrete action, which is an item's index, and the actions are {acted}. "
            "Remove the setting, or wrap the environment so that it takes only the index."
        )
    if (shape := parts[name].shape) and shape[0] != acted.n:
        raise UsageError(
            f"algo.picks names '{name}', which has {shape[0]} rows, and there are {acted.n} actions. "
            "Give the Box one row for each action, with zeros in any that are padding."
        )
    if shape and shape[0] > MOST_ITEMS:
        raise UsageError(
            f"algo.picks names '{name}', which has {shape[0]:,} rows, and the limit is {MOST_ITEMS:,}. "
            "Observe only those that matter most."
        )
