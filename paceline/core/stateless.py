"""Stands in until its last caller has gone."""

from paceline.core.protocols import Policy


def as_policy(policy: Policy) -> Policy:
    return policy
