"""The program behind `WandbProcess`: copies the lines of metrics.jsonl to a wandb run.

Input and output are JSON lines. The first line of input describes the run, later ones name videos, and one
with an exit code ends it, as does the end of input. This file imports nothing of Paceline's.
"""

import json
import netrc
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

PROBE_SECONDS = 5
INIT_SECONDS = 20
LINGER_SECONDS = 600
"""The relay of a run that was killed gives up after this long."""
Message = dict[str, Any]


def log_video(run: Any, path: str, env_steps: int) -> None:
    import wandb

    run.log({"env_steps": env_steps, "eval/video": wandb.Video(path, format="mp4")})


def log_policy(run: Any, checkpoint: str) -> None:
    """Lays the artifact out as a run's folder, so that `paceline.load(..., best=True)` opens it."""
    import wandb

    artifact = wandb.Artifact(f"policy-{run.id}", type="model")
    artifact.add_dir(checkpoint, name=f"checkpoints/{Path(checkpoint).name}")
    run.log_artifact(artifact, aliases=["best"])


def _has_key(settings: Any) -> bool:
    """Answers without a request, which `wandb.login` would make."""
    if settings.api_key or settings.identity_token_file:
        return True
    logins = Path(os.environ.get("NETRC", "~/.netrc")).expanduser()
    try:
        return urlparse(settings.base_url).netloc in netrc.netrc(logins).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def _choose_mode(asked: str, settings: Any) -> str:
    """`settings` are wandb's own, from its environment variables and its settings files."""
    if asked != "auto":
        return asked
    if settings.mode == "disabled":
        return "disabled"
    return "online" if settings.mode not in ("offline", "dryrun") and _has_key(settings) else "offline"


def _start_run(job: Message, mode: str, settings: Any, say: Callable[[Message], None]) -> Any:
    import requests
    import wandb

    arguments = job["chosen"] | {
        "project": job["chosen"]["project"] or settings.project or "paceline",
        "id": settings.run_id or job["id"],
        "name": settings.run_name or job["name"],
        "config": job["config"],
        "dir": job["folder"],
        "resume": "allow",  # Offline too, or syncing the later part of a run would overwrite the earlier.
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
            say({"warning": f"{problem}, so the run is kept offline. {remedy}."})
    return wandb.init(mode="offline", **arguments)


class DeliveryReceipt:
    """Remembers the `time` of the last row that wandb is known to hold, so that a resume sends the rest."""

    def __init__(self, folder: Path, run: Any, earlier_rows_kept: bool) -> None:
        """`earlier_rows_kept` says that offline files without a receipt hold the earlier rows."""
        self._path = folder / "wandb" / f"delivered-{run.id}.txt"
        known = time.time() if run.offline and earlier_rows_kept else 0.0
        with suppress(OSError, ValueError):
            known = float(self._path.read_text())
        self.time = max(known, 0 if run.offline else run.summary.get("time", 0))
        self.save()

    def save(self) -> None:
        self._path.write_text(str(self.time))


def _relay(job: Message, inbox: "queue.SimpleQueue[Message]", say: Callable[[Message], None]) -> None:
    import wandb

    folder, settings = Path(job["folder"]), wandb.setup().settings
    if (mode := _choose_mode(job["mode"], settings)) == "disabled":
        return
    has_receipts = any((folder / "wandb").glob("delivered-*"))
    run = _start_run(job, mode, settings, say)
    receipt = DeliveryReceipt(folder, run, earlier_rows_kept=bool(job["logged_bytes"]) and not has_receipts)
    # wandb drops rows whose step goes back, as it does after a resume, so steps are a metric instead.
    run.define_metric("*", step_metric="env_steps")
    message: Message = {}
    with (folder / "metrics.jsonl").open("rb") as metrics:
        while "exit_code" not in message:
            try:
                message = inbox.get(timeout=1)
            except queue.Empty:
                message = {}
            while (line := metrics.readline()).endswith(b"\n"):
                row = json.loads(line)
                if metrics.tell() > job["logged_bytes"] or row["time"] > receipt.time:
                    run.log(row)
                    receipt.time = row["time"]
            metrics.seek(-len(line), os.SEEK_CUR)
            if "video" in message:
                log_video(run, message["video"], message["env_steps"])
    if message.get("policy"):
        log_policy(run, message["policy"])
    run.finish(message["exit_code"])
    receipt.save()


def _read_input(inbox: "queue.SimpleQueue[Message]") -> None:
    with open(os.dup(0), "rb") as lines:  # noqa: PTH123
        for line in lines:
            inbox.put(json.loads(line))
    inbox.put({"exit_code": 1})
    signal.alarm(LINGER_SECONDS)


def main() -> None:
    if sys.argv[1:] == ["has-key"]:
        import wandb

        sys.exit(not _has_key(wandb.setup().settings))
    # `ray job stop` kills every descendant of the driver, so the relay stops being one.
    if os.fork():
        os._exit(0)
    os.nice(5)
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)

        def say(message: Message) -> None:
            with suppress(OSError):  # The run may have been killed.
                os.write(output.fileno(), json.dumps(message).encode() + b"\n")

        say({"pid": os.getpid()})
        inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=_read_input, args=[inbox], daemon=True).start()
        _relay(inbox.get(), inbox, say)
        say({"finished": True})


if __name__ == "__main__":
    main()
