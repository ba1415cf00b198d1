"""Paceline is a platform for distributed reinforcement learning. docs/python.md describes these names."""

import importlib
from typing import TYPE_CHECKING

from paceline.core.errors import RunError, UsageError

if TYPE_CHECKING:
    from paceline.platform.api import Agent, Result, load, policy_app, train

__all__ = ["Agent", "Result", "RunError", "UsageError", "load", "policy_app", "train"]


def __getattr__(name: str) -> object:
    # The API is imported on first use, because every shard and simulator imports this package too.
    if name in __all__:
        return getattr(importlib.import_module("paceline.platform.api"), name)
    raise AttributeError(f"module 'paceline' has no attribute '{name}'")
