"""Reads users' config files for Hydra, however their editor saved them."""

import re
from itertools import product
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged, nested

PRIMARY = "paceline"
GROUPS = ("algo", "env", "runtime", "experiment")
EXAMPLES = {"algo": "ppo", "env": "cartpole", "runtime": "inline", "experiment": "sac_pendulum"}


def _read(path: Path) -> dict[str, Any]:
    """Returns a file's values under the keys that it gives them, which may be dotted."""
    try:
        with path.open("rb") as file:
            config = OmegaConf.load(file)
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.position}). Save it as UTF-8.") from None
    except (yaml.YAMLError, OSError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, DictConfig):
        raise UsageError(f"{path} should hold settings, as `key: value` lines, not a list.")
    return cast(dict[str, Any], OmegaConf.to_container(config))


def _nest(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Splits dotted keys. It refuses a file in which one spelling of a key would overwrite another."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        addition = nested({key: value})
        for ours, theirs in product(dotted(addition).items(), dotted(result).items()):
            (outer, one), (inner, other) = sorted([ours, theirs], key=lambda entry: len(entry[0]))
            if f"{inner}.".startswith(f"{outer}.") and one not in ({}, other):
                raise UsageError(
                    f"{path} gives {outer} twice, as {one!r} and as {inner}: {other!r}. Keep one."
                )
        result = merged(result, addition)
    return result


def offer_algorithm(name: str) -> None:
    """Makes a user's `module:Class` an option of the `algo` group. Validation fills in its defaults."""
    if ":" in name:
        ConfigStore.instance().store(name, {"name": name}, group="algo")


def _with_defaults_list(values: dict[str, Any], path: Path, env_chosen: bool) -> dict[str, Any]:
    """Gives a user's main file a defaults list, so that the file needs to hold only settings.

    `algo: td3` or `algo: {name: td3}` becomes a choice of that group's option, which the command line can
    override. The file's environment is dropped if the command line chooses one.
    """
    if not values:
        raise UsageError(
            f"{path} holds no settings. Write them as `key: value` lines, or leave the file out."
        )
    # The choices go first, as a key such as `algo.lr` would overwrite `algo: td3`.
    choices = {group: values[group] for group in GROUPS if not isinstance(values.get(group, {}), dict)}
    settings = _nest({key: value for key, value in values.items() if key not in choices}, path)
    for group in ("algo", "runtime"):
        if "name" in settings.get(group, {}):
            name = settings[group].pop("name")
            if choices.setdefault(group, name) != name:
                raise UsageError(
                    f"{path} gives {group}: {choices[group]} and {group}.name: {name}. Keep one."
                )
    if env_chosen and "id" in settings.get("env", {}):
        del settings["env"]
    for group, name in choices.items():
        if not (isinstance(name, str) and name.strip()):
            key = group if group in values and not isinstance(values[group], dict) else f"{group}.name"
            raise UsageError(
                f"{path} gives {key} {'no value' if name in (None, '') else f'as {name!r}'}. "
                f"Write one name, as in `{key}: {EXAMPLES[group]}`, or delete the line."
            )
    # The built-in defaults list has already chosen in these groups, so the file's choices are overrides.
    own = [
        {f"override {key}" if key in GROUPS else key: name for key, name in entry.items()}
        if isinstance(entry, dict)
        else entry
        for entry in settings.get("defaults") or []
        if entry != PRIMARY
    ]
    own += [*([] if "_self_" in own else ["_self_"]), *({f"override {g}": n} for g, n in choices.items())]
    for entry in own:
        if isinstance(entry, dict) and "override algo" in entry:
            if not (name := entry["override algo"]):
                raise UsageError(f"The defaults of {path} give algo no value. Write one, as in `algo: ppo`.")
            offer_algorithm(str(name))
    # Hydra requires overrides to come last.
    entries = sorted([PRIMARY, *own], key=lambda entry: str(entry).startswith("{'override "))
    return settings | {"defaults": entries}


class FileConfigSource(file_config_source.FileConfigSource):
    """Replaces Hydra's reader of config files, which misses a `# @package` header after a byte-order mark.

    Hydra requires the replacement to have the same class name.
    """

    main_name, env_chosen = PRIMARY, False

    def _normalize_file_name(self, filename: str) -> str:  # type: ignore[override]
        """Finds the file under any usual ending. Hydra knows only `.yaml`, not `.yml` or `.YAML`."""
        stem, path = re.sub(r"(?i)(\.ya?ml)+$", "", filename), Path(self.path)
        spellings = [filename, *(stem + ending for ending in (".yaml", ".yml", ".YAML", ".YML"))]
        found = (name for name in spellings if name != stem and (path / name).is_file())
        return next(found, f"{stem}.yaml")

    def load_config(self, config_path: str) -> ConfigResult:
        name = self._normalize_file_name(config_path)
        values = _read(path := Path(self.path, name))
        text = yaml.reader.Reader(path.read_bytes()).buffer.strip("\ufeff\0")  # Hydra wants its header.
        is_main = name == self._normalize_file_name(self.main_name)
        config = OmegaConf.create(
            _with_defaults_list(values, path, self.env_chosen) if is_main else _nest(values, path)
        )
        return ConfigResult(self.provider, f"file://{self.path}", config, self._get_header_dict(text))


def install_user_files(main_name: str, env_chosen: bool) -> None:
    FileConfigSource.main_name, FileConfigSource.env_chosen = main_name, env_chosen
    SourcesRegistry.instance().types["file"] = FileConfigSource
