"""The plan that a command line gives. The benchmarks use this too, so it must not need pytest."""

from functools import cache

from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve

ENDLESS = ("eval.every=null", "run.target_return=null", "run.steps=null", "wandb.mode=disabled")


@cache
def plan_for(*overrides: str) -> Plan:
    command = parse_command_line(list(overrides))
    return resolve(plain_values(compose(command, command.overrides)))
