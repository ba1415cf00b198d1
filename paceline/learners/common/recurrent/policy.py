"""Stands in until its last caller has gone."""

from paceline.learners.common.policy import TorchPolicy, with_memory

__all__ = ["RecurrentPolicy", "with_memory"]


class RecurrentPolicy:
    """Stands in."""

    head: TorchPolicy
