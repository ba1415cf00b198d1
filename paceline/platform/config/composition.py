"""Composes settings with Hydra: fills its config store, and rewrites a command line for it."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, cast
from unittest import mock

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from paceline.core.errors import UsageError
from paceline.learners.common.builtin_config import BuiltInConfig
from paceline.platform.config.agent_flags import as_overrides
from paceline.platform.config.files import EXAMPLES, GROUPS, PRIMARY, install_user_files, offer_algorithm
from paceline.platform.config.known_factories import check_stored_factory
from paceline.platform.config.schema import AUTO_ALGORITHM, Config, algorithms

CONFIG_MODULE = "paceline.conf"
SWEEP_EXTRA = " For ray or optuna, in your Paceline checkout, run: pip install '.[sweep]'"
HINTS = {
    "env": " For a Gymnasium id, use env.id=ID.",
    "hydra/launcher": SWEEP_EXTRA,
    "hydra/sweeper": SWEEP_EXTRA,
}


@dataclass
class CommandLine:
    """The arguments of `paceline train`, sorted into the kinds that Hydra takes."""

    overrides: list[str]
    config_name: str
    config_dir: str | None
    multirun: bool
    information: list[str]
    """Flags such as `--help` and `--cfg job`, with which Hydra prints something and runs nothing."""

    def for_hydra(self, *extra_overrides: str) -> list[str]:
        flags = ["--config-name", self.config_name, *self.information]
        flags += ["--config-dir", self.config_dir] if self.config_dir else []
        return [*flags, *(["--multirun"] if self.multirun else []), "--", *extra_overrides, *self.overrides]


def parse_command_line(argv: list[str]) -> CommandLine:
    """Parses a command line, and prepares Hydra to compose it. Flags may stand between overrides."""
    parser = get_args_parser()
    parser.prog = "paceline train"
    argv = [override for argument in argv for override in as_overrides(argument)]
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        raise UsageError(f"Unknown option '{unknown[0]}'. Settings are given as key=value, such as seed=1.")
    command = CommandLine(
        _last_of_each(
            [
                as_hydra_override(re.sub(r"^\+*algo\.name=", "algo=", override))
                for override in arguments.overrides
            ]
        ),
        arguments.config_name or PRIMARY,
        # Hydra would search --config-path in place of the built-in presets, not beside them.
        arguments.config_dir or arguments.config_path,
        arguments.multirun,
        _information_flags(arguments),
    )
    if arguments.config_dir and arguments.config_path:
        raise UsageError("Only one config folder is read. Give --config-dir or --config-path, not both.")
    if arguments.config_name == "":
        raise UsageError("--config-name is empty. Name your file, or leave the flag out.")
    if command.config_dir:
        _check_config_folder(Path(command.config_dir), command.config_name)
    _store_defaults(command.overrides)
    install_user_files(command.config_name, any(text.startswith("env=") for text in command.overrides))
    return command


def _check_config_folder(folder: Path, config_name: str) -> None:
    """Refuses a folder that is missing, or whose files would all go unread."""
    if not folder.is_dir():
        raise UsageError(f"The config folder '{folder}' does not exist. Check the path.")
    main_files, presets = (sorted(folder.glob(f"{depth}*.[yY]*[mM][lL]")) for depth in ("", "*/"))
    has_presets = presets or (folder / "hydra").is_dir()
    unnamed = config_name == PRIMARY and PRIMARY not in {file.stem for file in main_files}
    if main_files and not has_presets and unnamed:
        raise UsageError(
            f"Nothing in the config folder '{folder}' would be read. "
            f"Name your file too, as in --config-name {main_files[0].stem}."
        )


def _store_defaults(overrides: list[str]) -> None:
    store = ConfigStore.instance()
    store.store("paceline_settings", {**asdict(Config()), "algo": {}})
    for name, algorithm in algorithms().items():
        store.store(name, asdict(algorithm()), group="algo")
    rainbow = asdict(algorithms()["rainbow"]())
    shared = {field.name: rainbow[field.name] for field in fields(BuiltInConfig)}
    store.store(AUTO_ALGORITHM, shared | {"name": AUTO_ALGORITHM}, group="algo")
    for key, _, value in (override.partition("=") for override in overrides):
        for name in value.split(",") if key == "algo" else []:
            offer_algorithm(name)


def preset_values(choices: dict[str, str]) -> dict[str, Any]:
    """Returns the settings of the chosen options. A Hydra app that calls this keeps its own Hydra state."""
    overrides = [f"{group}={name}" for group, name in choices.items()]
    _store_defaults(overrides)
    theirs = GlobalHydra.instance()
    # Calling `type` bypasses the singleton metaclass, which would return the caller's instance.
    GlobalHydra.set_instance(type.__call__(GlobalHydra))
    try:
        return plain_values(compose(CommandLine(overrides, PRIMARY, None, False, []), overrides))
    finally:
        GlobalHydra.set_instance(theirs)


def _information_flags(arguments: argparse.Namespace) -> list[str]:
    flags = []
    for name in ("help", "hydra_help", "cfg", "resolve", "package", "info", "shell_completion"):
        if value := getattr(arguments, name):
            flags += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    return flags


def _last_of_each(overrides: list[str]) -> list[str]:
    """Keeps only the last override of each key, except for dicts, which Hydra merges.

    Hydra lets the last value win too, but it would still sweep over an earlier list.
    """
    keys = [override if "={" in override else override.partition("=")[0] for override in overrides]
    return [override for i, override in enumerate(overrides) if keys[i] not in keys[i + 1 :]]


def as_hydra_override(override: str) -> str:
    """Rewrites an override so that Hydra accepts any key.

    Validation then reports the unknown keys, and `env.kwargs.x=1` needs no plus sign.
    """
    key, _, value = override.lstrip("+").partition("=")
    if "=" not in override and not override.startswith("~"):
        raise UsageError(f"'{override}' is not a setting. Write it as key=value, such as env.id=CartPole-v1.")
    if key == "run.dir" and value != "null" and not value.startswith(("'", '"')):
        # A path may hold what Hydra's grammar reserves, as a sweep's `lr=0.1,seed=0` does.
        return f"++{key}={QuotedString(value, Quote.single).with_quotes()}"
    if key in GROUPS and value.strip("'\" ").lower() in ("", "null"):
        raise UsageError(f"{key}= has no value. Give one, as in {key}={EXAMPLES[key]}, or leave it out.")
    if key == "hydra.run.dir" and value != ".":
        raise UsageError("hydra.run.dir does not say where a run is saved. Use run.dir=FOLDER.")
    if key in GROUPS:
        return override.lstrip("+")
    is_ours = key.partition(".")[0] in Config.__dataclass_fields__
    return (
        f"++{override.lstrip('+')}" if is_ours or not override.startswith(("+", "~", "hydra")) else override
    )


@contextmanager
def hydra_errors_as_usage() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if error.options:
            hint = HINTS.get(group, "")
            raise UsageError(
                f"Unknown {group} '{name}'. Choose from: {', '.join(error.options)}.{hint}"
            ) from None
        raise UsageError(
            f"Cannot find the config '{error.missing_cfg_file}'. "
            "Check its name, and pass its folder as --config-dir."
        ) from None
    except OverrideParseException as error:
        raise UsageError(
            f"Cannot read {error.override.lstrip('+')}: {str(error).splitlines()[0]}. "
            "Close its brackets, or put text with special characters in quotes, as key=\"'text'\"."
        ) from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if isinstance(error.__cause__, UsageError):
            raise error.__cause__ from None
        if str(error).startswith("Ambiguous value"):
            raise UsageError(
                f"{str(error).splitlines()[0]}. Add -m to sweep over the values, or write a list as [a,b]."
            ) from None
        cause = (
            f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ and str(error.__cause__) else ""
        )
        raise UsageError(f"{str(error).splitlines()[0]}{cause}. See `paceline train --help`.") from None


def compose(command: CommandLine, overrides: list[str]) -> DictConfig:
    """Returns one job's config, including Hydra's own node, without running anything."""
    with hydra_errors_as_usage(), hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        if command.config_dir:
            loader: Any = GlobalHydra.instance().config_loader()  # Its declared type lacks `repository`.
            folder = f"file://{Path(command.config_dir).resolve()}"
            loader.get_search_path().prepend("command-line", folder, SearchPathQuery(provider="schema"))
            loader.repository.initialize_sources(loader.get_search_path())
            # Reading the file offers any algorithm that it names, before Hydra copies its store of options.
            loader.repository.load_config(command.config_name)
        config = hydra.compose(command.config_name, overrides, return_hydra_config=True)
        is_run = command.config_dir and Path(command.config_dir, "checkpoints").is_dir()
        if is_run and not any(override.startswith("++env.id=") for override in command.overrides):
            check_stored_factory(str(OmegaConf.select(config, "env.id")))
        return config


def run_hydra(arguments: list[str], task: Callable[[DictConfig], object]) -> None:
    app = hydra.main(f"pkg://{CONFIG_MODULE}", version_base="1.3")(task)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, instead of printing them and exiting.
    with mock.patch.object(sys, "argv", ["paceline", *arguments]), hydra_errors_as_usage():
        app()


def plain_values(config: DictConfig) -> dict[str, Any]:
    with hydra_errors_as_usage():
        ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        return cast(dict[str, Any], OmegaConf.to_container(ours, resolve=True))
