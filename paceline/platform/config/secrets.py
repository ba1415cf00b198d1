"""Keeps credentials out of saved configs, logs and wandb."""

import re
from typing import Any

HIDDEN = "<secret>"
_SECRET_NAME = re.compile(
    r"(^|[_.-])(token|secret|password|passwd|credentials?|(api|access|secret|private)_?key)$", re.I
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+:[^/@\s]+(?=@)")


def hide_secrets(value: Any, name: str = "") -> Any:
    """A copy without the values of keys such as `api_key` or `token`, and without passwords in URLs."""
    if _SECRET_NAME.search(name) and value is not None:
        return HIDDEN
    if isinstance(value, dict):
        return {key: hide_secrets(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_secrets(item) for item in value]
    return _URL_CREDENTIALS.sub(HIDDEN, value) if isinstance(value, str) else value
