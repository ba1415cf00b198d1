"""The part of `paceline train --help` that explains the settings."""

import json
import textwrap
from dataclasses import asdict, fields, is_dataclass

from paceline.core.nesting import dotted
from paceline.core.settings import AUTO
from paceline.platform.config.descriptions import describe_fields
from paceline.platform.config.schema import Config
from paceline.platform.config.secrets import hide_secrets

MAIN_KEYS = (
    "env.id", "env.kwargs", "run.dir", "run.steps", "run.seconds", "run.target_return", "run.resume", "seed",
    "actors.count", "actors.envs", "replay.capacity", "replay.ratio", "algo.lr", "algo.gamma",
    "algo.batch_size", "algo.hidden", "learner.device", "eval.every", "wandb.mode",
)  # fmt: skip
WIDTH, MEANING_COLUMN = 100, 30


def describe_settings(config: Config) -> str:
    """Returns the main keys with their values and meanings, and then the other keys with their values."""
    values, meanings = dotted(hide_secrets(asdict(config))), describe_fields(Config)
    for name in (field.name for field in fields(config)):
        if is_dataclass(group := getattr(config, name)):
            meanings |= dotted(describe_fields(type(group)), f"{name}.")
    lines = [
        "Main settings, given as KEY=VALUE. Leave out one shown as auto, and it is chosen to suit the run.",
        "",
    ]
    for key in MAIN_KEYS:
        setting = f"  {_assignment(key, values.pop(key)) if key in values else key} ".ljust(MEANING_COLUMN)
        meaning = meanings[key].replace("`", "")
        lines += textwrap.wrap(meaning, WIDTH, initial_indent=setting, subsequent_indent=" " * MEANING_COLUMN)
    others = "  ".join(_assignment(key, value) for key, value in values.items())
    lines += ["", "Other settings, which docs/settings.md explains:", ""]
    lines += textwrap.wrap(others, WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(lines)


def _assignment(key: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return f"{key}={'auto' if value == AUTO else text}"
