"""Looks ahead for the phases that a learner's updates will go through."""

from collections.abc import Hashable

from paceline.learners.common.learner import TorchLearner

UPDATES_AHEAD = 50_000  # This is several times any usual period between copies to a target network.
MOST_PHASES = 16


def first_updates_of_phases(learner: TorchLearner) -> list[int]:
    """Returns, for each coming phase, the first value of `learner.updates` at which it holds."""
    now, firsts = learner.updates, dict[Hashable, int]()
    try:
        for updates in range(now, now + UPDATES_AHEAD):
            learner.updates = updates
            if (phase := learner.phase()) is not None and len(firsts) < MOST_PHASES:
                firsts.setdefault(phase, updates)
    finally:
        learner.updates = now
    return list(firsts.values())
