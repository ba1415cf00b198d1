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

from tests.support.commands import checkpoint, rows, train, wait_until


def kill_once(folder, delay):
    events = len(rows(folder, "events"))
    if not (child := os.fork()):
        saving = "checkpoint.seconds=1e-6", "checkpoint.replay=true", "eval.every=64"
        os._exit(train(folder, "run.resume=true", "run.steps=null", *saving))
    if delay > 0.02:  # else the kill comes while it starts
        wait_until(lambda: len(rows(folder, "events")) > events, 30)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(folder):
    outcome, rng = {"statuses": [], "in_mid_save": 0, "steps": []}, random.Random(0)
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as warm_up:
        train(warm_up)
        for _ in range(50):
            outcome["statuses"].append(kill_once(folder, rng.uniform(0, 0.25)))
            outcome["in_mid_save"] += any(folder.glob("checkpoints/*.partial"))
            saved = checkpoint(folder)  # fails if the newest is damaged
            outcome["steps"].append(saved.manifest["progress"]["env_steps"] if saved else 0)
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
