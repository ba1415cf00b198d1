"""Makes sure that the networks miss no part of an observation unless it is text or the user has named it."""

from collections.abc import Sequence

from gymnasium import Space

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.task import MASK, Task
from paceline.envs.masks import MASK_KEY
from paceline.envs.multiagent.game import STATE_KEY, AgentSpaces
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.nested_spaces import leaves, path_name
from paceline.envs.spaces import Codec, Reading

PRIVILEGED = ("critic", "privileged_state")
"""What Isaac Lab, mjlab, Playground and EnvPool call the part that a real robot does not have."""


def check_named_parts(key: str, names: list[str], observed: Space) -> None:
    """Raises `UsageError` for a name that is no part of the observation, or of any agent's."""
    is_game = isinstance(observed, AgentSpaces)
    paths = [path[is_game:] for path, _ in leaves(observed) if path != (STATE_KEY,)]
    known = dict.fromkeys(path_name(path[: depth + 1], "") for path in paths for depth in range(len(path)))
    if unknown := [name for name in names if name not in known]:
        remedy = f"Choose from: {', '.join(known)}" if known else "It is one array, so remove the setting"
        raise UsageError(f"{key} names '{unknown[0]}', which the observation lacks. {remedy}.")


def usual_critic_only(observed: Space, leave_out: list[str], earlier: Sequence[str]) -> list[str]:
    """Returns the parts that are privileged by their name, or that were so in an `earlier` run.

    It returns none if some policy would be left with nothing to see.
    """
    named, left = tuple(dict.fromkeys([*earlier, *PRIVILEGED])), Reading((*leave_out, MASK_KEY))
    agents = (
        [own for name, own in observed.items() if name != STATE_KEY]
        if isinstance(observed, AgentSpaces)
        else [observed]
    )
    read = [
        [path for path, part in leaves(own) if not (left.leaves_out(path) or _is_text(part))]
        for own in agents
    ]
    if any(all(map(Reading(named).leaves_out, paths)) for paths in read):
        return []
    return [
        name for name in named if any(Reading((name,)).leaves_out(path) for paths in read for path in paths)
    ]


def check_critic_only(names: list[str], observed: Space) -> None:
    check_named_parts("algo.critic_only", names, observed)
    if any(name.partition(".")[0] == MASK_KEY for name in names):
        raise UsageError(f"algo.critic_only names the {MASK_KEY}, which is for the policy. Take it out.")


def critic_only_notices(algo: Algorithm) -> list[str]:
    names = ", ".join(algo.critic_only)
    if algo.has_critic:
        text = f"Only the critic sees {names}, so the policy can do without."
    else:
        text = f"No network sees {names}, as {algo.name} has no critic apart from its policy."
    return [f"{text} Set algo.critic_only=[] to let the policy see it."] if names else []


def picking_notices(task: Task) -> list[str]:
    """Warns of the one mistake with sets that trains without complaint, and cannot learn."""
    names = [task.tables[field].name for field in task.seen_by(policy=True) if field in task.tables]
    if not names or task.picks or task.action_kind != "discrete":
        return []
    return [
        f"The networks ignore the order of {', '.join(names)}. If the action is the index of an item, "
        f"set algo.picks={names[0]}."
    ]


def refuse_unread(codec: Codec | GameCodec) -> None:
    if unread := {name: space for name, space in codec.unread.items() if not _is_text(space)}:
        raise UsageError(
            f"The networks cannot learn from the observation's {_listed(unread)}. Wrap the environment so "
            "that it gives arrays there, or a Sequence or Graph of arrays, or train without that part by "
            f"setting env.leave_out=[{','.join(unread)}]."
        )


def left_out_notices(codec: Codec | GameCodec, named: list[str]) -> list[str]:
    """Returns what to tell the user of the parts that the networks do not see. It refuses any unnamed one."""
    refuse_unread(codec)
    notices = [f"The networks do not see {', '.join(named)}, as env.leave_out asks."] if named else []
    if codec.unread:
        notices.append(f"The networks do not see {_listed(codec.unread)}, which is not an array.")
    codecs = codec.codecs.values() if isinstance(codec, GameCodec) else [codec]
    if any(leaf.path[:1] == (MASK_KEY,) and leaf.field != MASK for own in codecs for leaf in own.leaves):
        notices.append(
            f"The policy may take actions that the {MASK_KEY} forbids, as this run has "
            "algo.mask_actions=false. A new run keeps to the mask, and can take this one as run.init_from."
        )
    return notices


def _is_text(space: Space) -> bool:
    """Goes by the type of the values, since spaces such as MiniGrid's missions do not derive from `Text`."""
    return space.dtype is not None and space.dtype.kind in "US"


def _listed(parts: dict[str, Space]) -> str:
    return ", ".join(f"{name} ({type(space).__name__})" for name, space in parts.items())
