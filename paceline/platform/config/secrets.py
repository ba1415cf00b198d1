"""Keeps credentials out of saved configs, logs and wandb."""

import re
from typing import Any

from paceline.core.errors import UsageError
from paceline.core.nesting import dotted

HIDDEN = "<secret>"
_SECRET_NAME = re.compile(
    r"(^|[_.-])(token|secret|password|passwd|credentials?|(api|access|secret|private)_?key)$", re.I
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+:[^/@\s]+(?=@)")


def hide_secrets(value: Any, name: str = "") -> Any:
    """Returns a copy that hides the values of keys such as `api_key` or `token`, and passwords in URLs."""
    # A small number, as in pad_token=0, is an index into a vocabulary and not a secret.
    is_index = name.endswith("token") and isinstance(value, int) and value < 1e6
    if _SECRET_NAME.search(name) and not (value is None or isinstance(value, bool) or is_index):
        return HIDDEN
    if isinstance(value, dict):
        return {key: hide_secrets(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_secrets(item) for item in value]
    return _URL_CREDENTIALS.sub(HIDDEN, value) if isinstance(value, str) else value


def refuse_hidden(settings: dict[str, Any]) -> None:
    """Raises `UsageError` if stored settings lack a secret that the environment or the network needs."""
    for key, value in dotted(settings).items():
        if key.startswith(("env.", "algo.")) and HIDDEN in str(value):
            raise UsageError(f"{key} is a secret, so it was not saved. Pass it again as {key}=VALUE.")
