"""Checks that an optional dependency is installed."""

import importlib.util

from paceline.core.errors import UsageError


def require_extra(extra: str, package: str, user: str) -> None:
    """`user` names the flag or setting that needs the package."""
    if importlib.util.find_spec(package) is None:
        raise UsageError(
            f"{user} needs the '{extra}' extra. In your Paceline checkout, run: pip install '.[{extra}]'"
        )
