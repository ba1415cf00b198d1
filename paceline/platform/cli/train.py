"""`paceline train`, a Hydra app."""

import time

import psutil
from omegaconf import DictConfig

from paceline.core.errors import UsageError
from paceline.platform.config.composition import parse_command_line, plain_values, run_hydra
from paceline.platform.planning.resolve import make_plan
from paceline.platform.training.run import train


def main(argv: list[str]) -> None:
    command = parse_command_line(argv)
    if command.multirun and not command.information:
        from paceline.platform.sweeps.launch import sweep

        sweep(command)
        return
    # The run happens outside Hydra's task, whose failure would print the command line, secrets included.
    configs: list[DictConfig] = []
    run_hydra(command.for_hydra(), lambda config: configs.append(config))
    if len(configs) > 1:
        raise UsageError("hydra.mode=MULTIRUN does not start a sweep here. Pass -m instead.")
    for config in configs:  # none after --help or --cfg
        process_age = max(0, time.time() - psutil.Process().create_time())
        train(make_plan(plain_values(config)), started=time.monotonic() - process_age)
