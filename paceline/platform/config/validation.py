"""Turns plain values into typed settings, or into one message that says what is wrong."""

import difflib
from dataclasses import asdict, fields
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted
from paceline.core.settings import AUTO
from paceline.platform.config.schema import AUTO_ALGORITHM, Config, algorithms, find_algorithm

Schema = TypeVar("Schema")


def parse_config(values: dict[str, Any]) -> Config:
    """Validates the values. Settings that were not given and have no fixed default are left `AUTO`.

    With `algo=auto`, an algorithm that has the given keys stands in under that name, until planning chooses.
    """
    values = _without_auto(values)
    algo = values.pop("algo", {})
    if not isinstance(algo, dict):
        raise UsageError(f"'algo' is a group of settings. Choose its algorithm as algo={algo}.")
    algo = {"name": AUTO_ALGORITHM} | algo
    is_open = algo["name"] == AUTO_ALGORITHM
    candidates = (
        [find_algorithm("rainbow"), *algorithms().values()] if is_open else [find_algorithm(algo["name"])]
    )
    algorithm = min(candidates, key=lambda candidate: len(keys_lacked_by(candidate, algo)))
    keys = list({key: None for candidate in candidates for key in dotted(asdict(Config(algo=candidate())))})
    if (lacked := keys_lacked_by(algorithm, algo)) and f"algo.{lacked[0]}" in keys:
        raise UsageError(
            f"No algorithm has algo.{lacked[0]} together with the other settings under algo. "
            "Choose one with algo=NAME, and give only its own."
        )
    config = _validate(Config, values, "", keys)
    config.algo = _validate(algorithm, algo, "algo.", keys)
    return config


def keys_lacked_by(algorithm: type[Algorithm], algo: dict[str, Any]) -> list[str]:
    """Returns the keys among these `algo` settings that the algorithm does not have."""
    own = {field.name for field in fields(algorithm)}
    return [key for key, value in algo.items() if key not in own and value != AUTO]


def _without_auto(values: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in values.items() if value != AUTO}
    return {key: _without_auto(value) if isinstance(value, dict) else value for key, value in given.items()}


def _validate(schema: type[Schema], values: dict[str, Any], prefix: str, keys: list[str]) -> Schema:
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key, value = prefix + ".".join(map(str, problem["loc"])), problem["input"]
        if problem["type"] == "dataclass_type":
            raise UsageError(f"'{key}' is a group of settings, not a value. Set {key}.NAME=VALUE.") from None
        if problem["type"] != "unexpected_keyword_argument":
            expected = problem["msg"].replace("Input should", "it should")
            raise UsageError(f"{key}={value!r} is not allowed: {expected}.") from None
        if isinstance(value, dict) and value:
            key = next(iter(dotted(value, f"{key}.")))
        near = [known for known in keys if known.endswith(f".{key}")] or difflib.get_close_matches(
            key, keys, 1
        )
        hint = f"Did you mean {near[0]}? " if near else ""
        raise UsageError(
            f"Unknown setting '{key}'. {hint}`paceline train --cfg job` lists all settings."
        ) from None
