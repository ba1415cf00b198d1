"""Resumes a run that saves all the time and SIGKILLs it, fifty times. Forking saves fifty imports."""

import json
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.commands import checkpoint, train, wait_until


def saves_so_far(folder):
    return max((int(path.name[-8:]) for path in folder.glob("checkpoints/state-*")), default=0)


def is_saving(folder):
    return any(path for kind in ("state", "replay") for path in folder.glob(f"checkpoints/{kind}.partial*"))


def pause_in_mid_save(child, folder, rng):
    while True:
        os.kill(child, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
        if is_saving(folder):
            return
        os.kill(child, signal.SIGCONT)
        time.sleep(rng.uniform(0, 0.02))


def kill_once(folder, moment, rng):
    """Progress is counted in saves, not seconds, so that a slow machine gets as far as a fast one."""
    saves = saves_so_far(folder)
    if not (child := os.fork()):
        saving = "checkpoint.seconds=1e-6", "checkpoint.replay=true", "eval.every=64"
        os._exit(train(folder, "run.resume=true", "run.steps=null", *saving))
    try:
        if moment != "starting":
            wait_until(lambda: saves_so_far(folder) >= saves + 2, 60)
        time.sleep(rng.uniform(0, 0.3 if moment == "starting" else 0.05))
        if moment == "saving":
            pause_in_mid_save(child, folder, rng)
    finally:
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(folder):
    outcome, rng = {"statuses": [], "in_mid_save": 0, "steps": []}, random.Random(0)
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as warm_up:
        train(warm_up)
        for moment in ["starting", "training", "saving", "starting", "training"] * 10:
            outcome["statuses"].append(kill_once(folder, moment, rng))
            outcome["in_mid_save"] += moment != "starting" and is_saving(folder)
            saved = checkpoint(folder)  # fails if the newest is damaged
            outcome["steps"].append(saved.manifest["progress"]["env_steps"] if saved else 0)
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
