"""The program behind `WandbProcess`: copies new lines of `metrics.jsonl` to a wandb run.

Its first line of input says which run. A second line, or the end of input, ends it.
"""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `ray job stop` sends one to every descendant
    os.nice(5)
    job = json.loads(sys.stdin.readline())
    ending = ThreadPoolExecutor(1).submit(sys.stdin.readline)
    import wandb

    # The machine's details and this process's command line say nothing about the run.
    settings = wandb.Settings(
        x_disable_meta=True, x_disable_machine_info=True, disable_git=True, console="off"
    )
    run = wandb.init(dir=job["folder"], settings=settings, **job["init"])
    # wandb drops rows whose step goes back, as it does after a resume, so steps are a metric instead.
    run.define_metric("*", step_metric="env_steps")
    with Path(job["folder"], "metrics.jsonl").open("rb") as metrics:
        metrics.seek(job["offset"])
        last_pass = False
        while not last_pass:
            last_pass = bool(wait([ending], timeout=1).done)
            while (line := metrics.readline()).endswith(b"\n"):
                run.log(json.loads(line))
            metrics.seek(-len(line), os.SEEK_CUR)
    run.finish(json.loads(ending.result() or '{"exit_code": 1}')["exit_code"])


if __name__ == "__main__":
    main()
