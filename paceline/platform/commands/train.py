"""`paceline train`, a Hydra app."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import hydra
import psutil
from omegaconf import DictConfig

from paceline.platform.config.composition import (
    CONFIG_MODULE,
    hydra_errors_as_usage,
    parse_command_line,
    plain_values,
)
from paceline.platform.config.resolve import make_plan
from paceline.platform.run import train


def main(argv: list[str]) -> None:
    command = parse_command_line(argv)
    if command.multirun and not command.information:
        from paceline.platform.sweep import sweep

        sweep(command, _run_hydra)
    else:
        _run_hydra(command.for_hydra(), _train)


def _train(config: DictConfig) -> None:
    train(
        make_plan(plain_values(config)),
        time.monotonic() - max(0, time.time() - psutil.Process().create_time()),
    )


def _run_hydra(arguments: list[str], task: Callable[[DictConfig], Any]) -> None:
    app = hydra.main(f"pkg://{CONFIG_MODULE}", version_base="1.3")(task)
    # With HYDRA_FULL_ERROR, Hydra raises its errors instead of printing them and exiting 1.
    with mock.patch.object(sys, "argv", ["paceline", *arguments]), hydra_errors_as_usage():
        os.environ["HYDRA_FULL_ERROR"] = "1"
        app()
