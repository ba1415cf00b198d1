"""Reads the `--key=value` arguments of `wandb agent`, whose values are written as Python prints them."""

import ast
import json
from dataclasses import fields

from paceline.core.nesting import dotted
from paceline.platform.config.files import GROUPS
from paceline.platform.config.schema import Config

ROOT_KEYS = {*GROUPS, *(field.name for field in fields(Config))}


def as_overrides(argument: str) -> list[str]:
    """Returns the Hydra overrides that such a flag stands for, or else the argument as it is."""
    key, equals, text = argument.removeprefix("--").partition("=")
    if not (argument.startswith("--") and equals and key.partition(".")[0] in ROOT_KEYS):
        return [argument]
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = text
    if not isinstance(value, dict | list | None):
        return [f"{key}={text}"]
    return [f"{name}={_in_hydras_grammar(item)}" for name, item in dotted({key: value}).items()]


def _in_hydras_grammar(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_in_hydras_grammar(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_in_hydras_grammar, value))}]"
    # A single word stays unquoted, because Hydra does not accept quotes around a group's option.
    return value if isinstance(value, str) and value.isidentifier() else json.dumps(value, ensure_ascii=False)
