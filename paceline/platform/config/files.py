"""Reads users' config files for Hydra, however their editor saved them."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from paceline.core.errors import UsageError
from paceline.core.nesting import nested

PRIMARY = "paceline"
GROUPS = ("algo", "env", "runtime", "experiment")


def _read(path: Path) -> tuple[str, DictConfig]:
    data = path.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
        config = OmegaConf.create(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, DictConfig):
        raise UsageError(f"{path} should hold settings, as `key: value` lines, not a list.")
    values: Any = OmegaConf.to_container(config)
    return text, OmegaConf.create(nested(values))


def offer_algorithm(name: str) -> None:
    """Makes a user's `module:Class` an option of the `algo` group. Validation fills in its defaults."""
    if ":" in name:
        ConfigStore.instance().store(name, {"name": name}, group="algo")


def _add_defaults_list(config: DictConfig, env_chosen: bool) -> None:
    """Gives a user's main file a defaults list, so that the file needs to hold only settings.

    `algo: td3` or `algo: {name: td3}` becomes a choice of that group's option, which the command line can
    override. The file's environment is dropped if the command line chooses one.
    """
    choices: list[dict[str, object]] = []
    for group in GROUPS:
        value = config.get(group)
        if isinstance(value, str):
            choices.append({f"override {group}": config.pop(group)})
        elif isinstance(value, DictConfig) and "name" in value and group in ("algo", "runtime"):
            choices.append({f"override {group}": value.pop("name")})
        elif isinstance(value, DictConfig) and "id" in value and group == "env" and env_chosen:
            del config.env
    for choice in choices:
        offer_algorithm(str(choice.get("override algo")))
    # The built-in defaults list has already chosen in these groups, so the file's choices are overrides.
    own = [
        {f"override {key}" if key in GROUPS else key: name for key, name in entry.items()}
        if isinstance(entry, DictConfig)
        else entry
        for entry in config.get("defaults", [])
        if entry != PRIMARY
    ]
    entries = [PRIMARY, *own, *([] if "_self_" in own else ["_self_"]), *choices]
    # Hydra requires overrides to come last.
    config.defaults = sorted(entries, key=lambda entry: str(entry).startswith("{'override "))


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
        text, config = _read(Path(self.path, name))
        if name == self._normalize_file_name(self.main_name):
            _add_defaults_list(config, self.env_chosen)
        return ConfigResult(self.provider, f"file://{self.path}", config, self._get_header_dict(text))


def install_user_files(main_name: str, env_chosen: bool) -> None:
    FileConfigSource.main_name, FileConfigSource.env_chosen = main_name, env_chosen
    SourcesRegistry.instance().types["file"] = FileConfigSource
