"""Folders that look like runs, for tests of the pages that need exact numbers."""

import json
import time

import yaml

from paceline.core.nesting import merged


def made_up_run(
    folder, returns, status="finished", seed=0, lr=0.1, *, every=100, measures=None, ending=None, **settings
):
    """Has an evaluation every 100 steps. With no status, the run is still going.

    `measures` has further numbers of each evaluation, by name, and `ending` further entries of the summary.
    """
    folder.mkdir(parents=True, exist_ok=True)
    time.sleep(0.02)  # Runs are ordered by their files' times.
    config = {"seed": seed, "algo": {"name": "ppo", "lr": lr}, "env": {"id": "Made-v0"}}
    (folder / "config.yaml").write_text(yaml.safe_dump(merged(config, settings)))
    columns = {"return": returns, **(measures or {})}
    rows = [
        {"env_steps": every * i, "eval/weights_env_steps": every * i, "seconds": i}
        | {f"eval/{name}": values[i - 1] for name, values in columns.items()}
        for i in range(1, len(returns) + 1)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    headline = {"env_steps": every * len(returns), "eval_return": returns[-1] if returns else None}
    (folder / "status.json").write_text(json.dumps(headline | {"time": time.time()}))
    if status:
        (folder / "summary.json").write_text(json.dumps(headline | {"status": status} | (ending or {})))


def held_out(mean, margin=0, **stats):
    """The entries of a summary whose chosen policy has been scored."""
    interval = [mean - margin, mean + margin]
    return {"eval_return": mean, "eval_interval": interval, "eval_stats": {"return": mean, **stats}}
