"""`paceline join`: trains on this machine, without Ray, and merges its weights through a hub."""

import hashlib
import json
import socket
import time
from contextlib import ExitStack, closing
from typing import Any

from paceline.core.errors import UsageError
from paceline.platform.cli.arguments import Parser
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.config.schema import network_difference
from paceline.platform.hub.assignment import worker_plan
from paceline.platform.hub.client import HubClient, Unreachable
from paceline.platform.hub.worker import JoinedRuntime
from paceline.platform.storage.atomic import write_atomically
from paceline.platform.storage.folder import FolderBusy, RunFolder, locate, open_for_writing, slug
from paceline.platform.training.run import check_machine, train_in
from paceline.web.access import read_token

OWN_SETTINGS = (
    "algo.",
    "env.",
    "actors.",
    "replay.",
    "learner.",
    "run.",
    "eval.",
    "checkpoint.",
    "wandb.",
    "seed",
)


def main(argv: list[str]) -> None:
    started = time.monotonic()
    parser = Parser(prog="paceline join", description="Train here, and merge weights through a hub.")
    parser.add_argument("url", help="the hub's address")
    parser.add_argument(
        "overrides", nargs="*", default=[], help="this worker's own settings, such as algo.lr=1e-4"
    )
    parser.add_argument("--name", help="this worker's name on the hub's page (default: the machine's name)")
    parser.add_argument(
        "--sync-seconds", type=float, default=1.0, help="the shortest time between uploads (default: 1)"
    )
    parser.add_argument(
        "--wait", type=float, default=60.0, help="seconds to wait for a hub never seen before (default: 60)"
    )
    arguments = parser.parse_intermixed_args(argv)
    if arguments.name is not None and not (0 < len(arguments.name) <= 64 and arguments.name.isprintable()):
        raise UsageError("--name should be 1 to 64 printable characters.")
    if not (arguments.sync_seconds >= 0 and arguments.wait >= 0):
        raise UsageError("--sync-seconds and --wait should be 0 or more.")
    hub = HubClient(arguments.url, read_token("A worker") or "")
    overrides = parse_overrides(arguments.overrides, OWN_SETTINGS)

    with ExitStack() as stack:
        name, folder = _claim_folder(stack, hub.url, arguments.name, overrides.get("run", {}).get("dir"))
        assignment = _fetch_assignment(hub, folder, arguments.wait)
        plan = worker_plan(assignment, overrides, f"{name} {folder.location}")
        if key := network_difference(assignment["settings"]["algo"], plan.settings()["algo"]):
            raise UsageError(f"algo.{key} shapes the network, which is the hub's to choose. Leave it out.")
        if plan.config.run.init_from:
            raise UsageError("A worker starts from the hub's weights. Leave out run.init_from.")
        plan.config.run.dir = folder.location
        check_machine(plan)
        write_atomically(folder.path / "task.json", json.dumps(assignment))

        opened: list[JoinedRuntime] = []

        def open_runtime(*_: object) -> closing[JoinedRuntime]:
            opened.append(JoinedRuntime(plan, hub, name, folder.path, arguments.sync_seconds))
            return closing(opened[0])

        train_in(
            folder, plan, started, open_runtime=open_runtime, callbacks=[lambda _: opened[0].hub_finished]
        )


def _claim_folder(stack: ExitStack, url: str, name: str | None, run_dir: object) -> tuple[str, RunFolder]:
    """Returns the worker's name and its open folder.

    The folder is the same each time, so that a worker finds its local copy of the weights. Workers without a
    name take the machine's name and the first free number.
    """
    host = socket.gethostname()[:48]
    if run_dir:
        location = locate(str(run_dir), "worker")
        return name or f"{host}-{_digest(location)[:4]}", stack.enter_context(
            open_for_writing(location, resume=True)
        )
    number = 1
    while True:
        candidate = name or (host if number == 1 else f"{host}-{number}")
        location = locate(f"runs/worker_{slug(candidate)}_{_digest(f'{url} {candidate}')}", "worker")
        try:
            return candidate, stack.enter_context(open_for_writing(location, resume=True))
        except FolderBusy:
            if name:
                raise
            number += 1


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _fetch_assignment(hub: HubClient, folder: RunFolder, wait: float) -> dict[str, Any]:
    """Returns the hub's assignment, or the copy in the folder if the hub cannot be reached."""
    deadline, remembered = time.monotonic() + wait, folder.path / "task.json"
    announced = False
    while True:
        try:
            return hub.assignment()
        except Unreachable as error:
            if remembered.exists():
                return json.loads(remembered.read_text())
            if time.monotonic() >= deadline:
                raise UsageError(
                    f"Cannot reach a hub at {hub.url} ({error}). "
                    "Check the address, and that the hub's --host lets you in."
                ) from None
            if not announced:
                announced = True
                print(f"Waiting up to {wait:g} s for the hub at {hub.url} ({error}).", flush=True)
            time.sleep(1)
