"""Builds the sources of a run's environments from its settings, with the wrappers that Paceline adds."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from paceline.core.recurrence import remembers
from paceline.envs.actions import bounded, is_open, lacks_bounds
from paceline.envs.codecs import Spaces
from paceline.envs.masks import gives_mask_beside, has_mask, mask_size, space_with_mask
from paceline.envs.multiagent.game import AgentSpaces, WithGameState
from paceline.envs.source import EnvSource, Findings, source_for
from paceline.envs.unshaped import Shaped
from paceline.envs.wrappers import AddedMask
from paceline.learners.common.on_policy.config import OnPolicyConfig
from paceline.platform.config.schema import Config

GUESSED_BOUND = 1.0


def sources_for(
    config: Config, keep_unshaped: bool = False, found: Findings | None = None
) -> tuple[EnvSource, EnvSource, Spaces]:
    """Returns the source for evaluations, the one for training, and the spaces of the first.

    Training keeps the rewards from before its wrappers for a recurrent policy, and with `keep_unshaped`.
    `found` is what the environment has shown, if it has been examined already.
    """
    source = source_for(config.env)
    spaces, batched = found or source.examine()
    source = replace(source, batched=batched)
    stays_open = is_open(spaces[1]) and config.algo.takes_unbounded_actions
    if batched and lacks_bounds(spaces[1]) and not stays_open:
        source = replace(source, action_bound=GUESSED_BOUND)
        spaces = spaces[0], bounded(spaces[1], GUESSED_BOUND)
    has_central_critic = isinstance(config.algo, OnPolicyConfig) and config.algo.central_critic
    if has_central_critic and isinstance(spaces[0], AgentSpaces):
        source = replace(source, wrappers=(*source.wrappers, WithGameState))
        spaces = source.spaces()
    training = source.with_wrappers(config.env.training_wrappers, "env.training_wrappers")
    if (keep_unshaped or remembers(config.algo)) and (shaping := training.wrappers[len(source.wrappers) :]):
        training = replace(source, wrappers=(*source.wrappers, partial(Shaped, wrappers=shaping)))
    if config.algo.mask_actions and needs_added_mask(source, spaces):
        source, training = (replace(own, wrappers=(*own.wrappers, AddedMask)) for own in (source, training))
        spaces = space_with_mask(*spaces), spaces[1]
    return source, training, spaces


def needs_added_mask(source: EnvSource, spaces: Spaces) -> bool:
    """Returns whether the environment gives a mask that is not in its observation. A game adds its own."""
    observed, acted = spaces
    if isinstance(observed, AgentSpaces) or has_mask(observed) or not mask_size(acted):
        return False
    if source.batched or not (source.family.may_hide_mask or source.wrappers):
        return False
    with closing(source.make()) as env:
        return gives_mask_beside(env)


def name_guessed_bound(config: Config, source: EnvSource) -> list[str]:
    """Returns the sentence that says which bound a simulator's actions have got, if nobody has chosen it."""
    if source.action_bound == config.env.action_bound:
        return []
    return [
        f"The simulator declares no bounds for its actions, so {config.algo.name} keeps them within "
        f"±{GUESSED_BOUND:g}. Set env.action_bound to the largest action that the task needs."
    ]
