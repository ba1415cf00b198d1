"""Folders that look like runs, for tests of the pages that need exact numbers."""

import json
import time

import yaml


def made_up_run(folder, returns, status="finished", seed=0, lr=0.1):
    """Has an evaluation every 100 steps. With no status, the run is still going."""
    folder.mkdir(parents=True)
    time.sleep(0.02)  # Runs are ordered by their files' times.
    config = {"seed": seed, "algo": {"name": "ppo", "lr": lr}, "env": {"id": "Made-v0"}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    rows = [
        {"env_steps": 100 * i, "eval/weights_env_steps": 100 * i, "seconds": i, "eval/return": value}
        for i, value in enumerate(returns, 1)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    headline = {"env_steps": 100 * len(returns), "eval_return": returns[-1]}
    (folder / "status.json").write_text(json.dumps(headline | {"time": time.time()}))
    if status:
        (folder / "summary.json").write_text(json.dumps(headline | {"status": status}))
