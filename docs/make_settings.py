"""Writes settings.md and limits.md from the code. Run it after a change: python docs/make_settings.py"""

import json
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin

from paceline.core.settings import AUTO
from paceline.learners.common.builtin_config import BuiltInConfig
from paceline.platform.config.descriptions import describe_fields
from paceline.platform.config.schema import Config, algorithms
from paceline.platform.planning.pairings import REFUSED

LIMITS_PAGE = Path(__file__).with_name("limits.md")
LIMITS = """# Features that cannot be combined

<!-- Made from paceline/platform/planning/pairings.py by docs/make_settings.py. -->

A command that has both features of a row is refused before it starts, with exit status 2.

| Feature | With | Why, and what to do |
|---|---|---|
"""
PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

<!-- Made from the dataclasses by docs/make_settings.py. -->

"Auto" is chosen for the algorithm and the kind of observation, and a run's `config.yaml` shows the choices.
On screens, Rainbow's are the paper's. No schedule depends on `run.steps`, so a run can be lengthened without
changing what it has done.
"""


def table(title: str, schema: type, prefix: str, names: list[str]) -> str:
    lines = [f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for field in (field for field in fields(schema) if field.name in names):
        value = field.default_factory() if field.default is MISSING else field.default
        value = AUTO if f"{prefix}{field.name}" == "algo.name" else value
        default = "auto" if value == AUTO else f"`{value if isinstance(value, str) else json.dumps(value)}`"
        options = get_args(field.type) if get_origin(field.type) is Literal else ()
        choices = f" One of {', '.join(f'`{option}`' for option in options)}." if options else ""
        lines.append(
            f"| `{prefix}{field.name}` | {default} | {describe_fields(schema)[field.name]}{choices} |"
        )
    return "\n".join(lines) + "\n"


def names_of(schema: type) -> list[str]:
    return [field.name for field in fields(schema)]


def render() -> str:
    sections = [INTRODUCTION, table("seed", Config, "", ["seed"])]
    for group in (field for field in fields(Config) if is_dataclass(field.type) and field.name != "algo"):
        sections.append(table(group.name, group.type, f"{group.name}.", names_of(group.type)))
    sections.append(table("algo", algorithms()["rainbow"], "algo.", names_of(BuiltInConfig)))
    for name, algorithm in algorithms().items():
        own = [key for key in names_of(algorithm) if key not in names_of(BuiltInConfig)]
        sections.append(table(f"algo={name}", algorithm, "algo.", own))
    return "\n".join(sections)


def render_limits() -> str:
    return LIMITS + "".join(f"| {' | '.join(row)} |\n" for row in REFUSED)


if __name__ == "__main__":
    LIMITS_PAGE.write_text(render_limits())
    PAGE.write_text(render())
