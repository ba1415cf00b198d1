"""The script behind `WandbProcess`, which copies the lines of metrics.jsonl to a wandb run.

Input and output are JSON lines. The first line of input is a `RelayJob`, and each later one is a
`RelayCommand`. The end of input ends the wandb run as failed. This file imports nothing from Paceline.
"""

import json
import math
import netrc
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import urlparse

if TYPE_CHECKING:
    import wandb

PROBE_SECONDS = 5
INIT_SECONDS = 20
LINGER_SECONDS = 600
"""The relay of a run that was killed gives up after this long."""
Reply = Callable[[dict[str, object]], None]
"""A function that sends a message to `WandbProcess`."""


class RelayJob(TypedDict):
    """The description of the wandb run that the relay should write to."""

    folder: str
    mode: str
    chosen: dict[str, str | None]
    """The project, entity and group from the run's settings."""
    id: str
    name: str
    config: dict[str, Any]
    logged_bytes: int
    """The size of metrics.jsonl when the run was resumed, or 0 for a new run."""


class RelayCommand(TypedDict, total=False):
    """Either a `video` to log at `env_steps`, or the run's `exit_code`, `score` and a `policy` to keep."""

    video: str
    env_steps: int
    exit_code: int
    score: dict[str, Any]
    policy: str | None


def step_metric(settings: dict[str, Any]) -> str:
    """Returns the metric that charts are drawn against. A run without actors takes no steps."""
    return "updates" if settings.get("actors", {}).get("count") == 0 else "env_steps"


def log_video(run: "wandb.Run", path: str, env_steps: int) -> None:
    import wandb

    run.log({"env_steps": env_steps, "eval/video": wandb.Video(path, format="mp4")})


def log_outcome(run: "wandb.Run", score: dict[str, Any], policy: str | Path | None) -> None:
    """Puts the chosen policy's score in the summary, where wandb would leave the last candidate's."""
    import wandb

    entries = {name: value for name, value in score.items() if name != "eval_stats"}
    run.summary.update(entries | {f"eval/{name}": n for name, n in (score.get("eval_stats") or {}).items()})
    if policy:  # The artifact is laid out as a run's folder, so that `paceline.load` opens it.
        artifact = wandb.Artifact(f"policy-{run.id}", type="model")
        artifact.add_dir(str(policy), name=f"checkpoints/{Path(policy).name}")
        run.log_artifact(artifact, aliases=["best"])


def _has_key(settings: "wandb.Settings") -> bool:
    """Looks for credentials without the network request that `wandb.login` would make."""
    if settings.api_key or settings.identity_token_file:
        return True
    logins = Path(os.environ.get("NETRC", "~/.netrc")).expanduser()
    try:
        return urlparse(settings.base_url).netloc in netrc.netrc(logins).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def _choose_mode(asked: str, settings: "wandb.Settings") -> str:
    """`settings` are wandb's own, from its environment variables and its settings files."""
    if asked != "auto":
        return asked
    if settings.mode == "disabled":
        return "disabled"
    return "online" if settings.mode not in ("offline", "dryrun") and _has_key(settings) else "offline"


def _start_run(job: RelayJob, mode: str, settings: "wandb.Settings", reply: Reply) -> "wandb.Run":
    import requests
    import wandb

    arguments: dict[str, Any] = {
        **job["chosen"],
        "project": job["chosen"]["project"] or settings.project or "paceline",
        "id": settings.run_id or job["id"],
        "name": settings.run_name or job["name"],
        "config": job["config"],
        "dir": job["folder"],
        # An offline run needs this too, or syncing its later part would overwrite the earlier part.
        "resume": "allow",
        # The machine's details and this process's command line say nothing about the run.
        "settings": wandb.Settings(
            x_disable_meta=True,
            x_disable_machine_info=True,
            disable_git=True,
            console="off",
            init_timeout=INIT_SECONDS,
        ),
    }
    if mode == "online":
        try:
            requests.head(settings.base_url, timeout=PROBE_SECONDS)
            return wandb.init(mode="online", **arguments)
        except (requests.RequestException, wandb.Error) as error:
            reason = str(error).partition("\n")[0] if isinstance(error, wandb.Error) else "no answer"
            problem = f"wandb at {urlparse(settings.base_url).hostname} cannot be used ({reason})"
            remedy = "Upload it later with `wandb sync` on its wandb/offline-run-* folders"
            reply({"warning": f"{problem}, so the run is kept offline. {remedy}."})
    return wandb.init(mode="offline", **arguments)


class DeliveryReceipt:
    """Remembers the `time` of the last row that wandb is known to hold, so that a resume sends the rest."""

    def __init__(self, folder: Path, run: "wandb.Run") -> None:
        self._path = folder / "wandb" / f"delivered-{run.id}.txt"
        known = 0.0
        with suppress(OSError, ValueError):
            known = float(self._path.read_text())
        # The client can send a row's summary before the row, so the last row in the summary may be missing.
        before_summary = math.nextafter(0 if run.offline else run.summary.get("time", 0), 0)
        self.time = max(known, before_summary)
        self.save()

    def save(self) -> None:
        self._path.write_text(str(self.time))


def _relay(inbox: queue.SimpleQueue[bytes], reply: Reply) -> None:
    import wandb

    job: RelayJob = json.loads(inbox.get())
    folder, settings = Path(job["folder"]), wandb.setup().settings
    if (mode := _choose_mode(job["mode"], settings)) == "disabled":
        return
    run = _start_run(job, mode, settings, reply)
    receipt = DeliveryReceipt(folder, run)
    # wandb drops rows whose step goes back, as it does after a resume, so steps are a metric instead.
    run.define_metric("*", step_metric=step_metric(job["config"]))
    command: RelayCommand = {}
    with (folder / "metrics.jsonl").open("rb") as metrics:
        while "exit_code" not in command:
            try:
                command = json.loads(inbox.get(timeout=1))
            except queue.Empty:
                command = {}
            while (line := metrics.readline()).endswith(b"\n"):
                row = json.loads(line)
                if metrics.tell() > job["logged_bytes"] or row["time"] > receipt.time:
                    run.log(row)
                    receipt.time = row["time"]
            metrics.seek(-len(line), os.SEEK_CUR)
            if "video" in command:
                log_video(run, command["video"], command["env_steps"])
    log_outcome(run, command.get("score", {}), command.get("policy"))
    run.finish(command["exit_code"])
    receipt.save()


def _read_input(inbox: queue.SimpleQueue[bytes]) -> None:
    with open(os.dup(0), "rb") as lines:  # noqa: PTH123
        for line in lines:
            inbox.put(line)
    inbox.put(b'{"exit_code": 1}')
    signal.alarm(LINGER_SECONDS)


def main() -> None:
    if sys.argv[1:] == ["has-key"]:
        import wandb

        sys.exit(not _has_key(wandb.setup().settings))
    # `ray job stop` kills every descendant of the driver, so the relay detaches itself by forking.
    if os.fork():
        os._exit(0)
    os.nice(5)
    output = os.dup(1)  # It stays open, so that the run waits until this process has really ended.
    os.dup2(2, 1)

    def reply(message: dict[str, object]) -> None:
        with suppress(OSError):  # The run may have been killed.
            os.write(output, json.dumps(message).encode() + b"\n")

    reply({"pid": os.getpid()})
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_input, args=[inbox], daemon=True).start()
    _relay(inbox, reply)
    reply({"finished": True})


if __name__ == "__main__":
    main()
