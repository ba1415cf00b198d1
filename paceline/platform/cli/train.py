"""`paceline train`, which is a Hydra app that runs one training run or a sweep."""

import time
from contextlib import suppress

import psutil
from hydra.types import RunMode
from omegaconf import OmegaConf

from paceline.core.errors import UsageError
from paceline.platform.cli.train_help import describe_settings
from paceline.platform.config.composition import compose, parse_command_line, plain_values, run_hydra
from paceline.platform.config.validation import parse_config
from paceline.platform.planning.resolve import resolve
from paceline.platform.training.failed_start import recording_failure
from paceline.platform.training.run import train


def main(argv: list[str]) -> None:
    command = parse_command_line(argv)
    if "--help" in command.information:
        command.overrides = [] if command.multirun else command.overrides  # A sweep has no one set of values.
        with suppress(SystemExit):  # Hydra exits once it has printed the usage and the presets.
            run_hydra(command.for_hydra(), lambda _: None)
        print(describe_settings(parse_config(plain_values(compose(command, command.overrides)))))
        return
    if command.information:
        run_hydra(command.for_hydra(), lambda _: None)
        return
    if command.multirun:
        from paceline.platform.sweeps.launch import sweep

        sweep(command)
        return
    # A Hydra app would compose twice, and on a failure print the command line, secrets included.
    config = compose(command, command.overrides)
    if config.hydra.mode == RunMode.MULTIRUN:
        raise UsageError("hydra.mode=MULTIRUN does not start a sweep here. Pass -m instead.")
    process_age = max(0, time.time() - psutil.Process().create_time())
    started, values = time.monotonic() - process_age, plain_values(config)
    with recording_failure(OmegaConf.select(config, "run.dir", throw_on_resolution_failure=False)):
        plan = resolve(values)
    train(plan, started)
