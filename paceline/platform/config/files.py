"""Reads users' config files for Hydra, however their editor saved them."""

import codecs
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from paceline.core.errors import UsageError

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
    return text, config


def offer_algorithm(name: str) -> None:
    """Makes a user's `module:Class` an option of the `algo` group. Its defaults come with validation."""
    if ":" in name:
        ConfigStore.instance().store(name, {"name": name}, group="algo")


def _on_top_of_defaults(config: DictConfig) -> None:
    """Lets a main file be just settings. `algo: td3` or `algo: {name: td3}` picks that group's option."""
    choices: list[Any] = []
    for group in GROUPS:
        value = config.get(group)
        if isinstance(value, str):
            choices.append({f"override {group}": config.pop(group)})
        elif group == "algo" and isinstance(value, DictConfig) and "name" in value:
            choices.append({"override algo": value.name})
    for choice in choices:
        offer_algorithm(str(choice.get("override algo")))
    config.defaults = [PRIMARY, "_self_", *choices]


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses a `# @package` header after a byte-order mark. Hydra insists on the same name."""

    main_name = PRIMARY

    def load_config(self, config_path: str) -> ConfigResult:
        name = self._normalize_file_name(config_path)
        text, config = _read(Path(self.path, name))
        if name == self._normalize_file_name(self.main_name) and "defaults" not in config:
            _on_top_of_defaults(config)
        return ConfigResult(self.provider, f"file://{self.path}", config, self._get_header_dict(text))


def install_user_files(main_name: str) -> None:
    FileConfigSource.main_name = main_name
    SourcesRegistry.instance().types["file"] = FileConfigSource
