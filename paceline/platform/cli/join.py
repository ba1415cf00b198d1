"""`paceline join`: trains on this machine, without Ray, and merges its weights through a hub."""

import time
from contextlib import ExitStack
from typing import Any

from paceline.core.errors import UsageError
from paceline.platform.cli.arguments import Parser
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.config.schema import network_difference
from paceline.platform.hub.assignment import worker_plan
from paceline.platform.hub.client import HubClient, Unreachable
from paceline.platform.hub.wire import SyncHeader
from paceline.platform.hub.worker import HubWorker
from paceline.platform.hub.worker_folder import claim_folder, identity_of, remember, remembered
from paceline.platform.planning.pairings import check_pairings
from paceline.platform.planning.plan import Plan
from paceline.platform.storage.folder import RunFolder
from paceline.platform.training.machine_check import check_machine
from paceline.platform.training.opening import open_session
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
        name, folder = claim_folder(stack, hub.url, arguments.name, overrides.get("run", {}).get("dir"))
        identity = identity_of(folder)
        while True:
            assignment = _fetch_assignment(hub, folder, arguments.wait)
            plan = _checked_plan(assignment, overrides, identity, folder)
            remember(folder, assignment)
            sender = SyncHeader(worker=name, identity=identity, assignment=assignment.get("id", "unknown"))
            with open_session(folder, plan, started) as session:
                worker = HubWorker(session, hub, sender, arguments.sync_seconds)
                worker.work()
            if not worker.reassigned:
                return
            started = time.monotonic()


def _checked_plan(
    assignment: dict[str, Any], overrides: dict[str, Any], identity: str, folder: RunFolder
) -> Plan:
    plan = worker_plan(assignment, overrides, identity)
    if key := network_difference(assignment["settings"]["algo"], plan.settings()["algo"]):
        raise UsageError(f"algo.{key} shapes the network, which is the hub's to choose. Leave it out.")
    check_pairings(plan, "hub worker")
    check_machine(plan := plan.with_settings({"run.dir": folder.location}))
    return plan


def _fetch_assignment(hub: HubClient, folder: RunFolder, wait: float) -> dict[str, Any]:
    """Returns the hub's assignment, or the copy in the folder if the hub cannot be reached."""
    deadline, announced = time.monotonic() + wait, False
    while True:
        try:
            return hub.assignment()
        except Unreachable as error:
            if assignment := remembered(folder):
                return assignment
            if time.monotonic() >= deadline:
                raise UsageError(
                    f"Cannot reach a hub at {hub.url} ({error}). "
                    "Check the address, and that the hub's --host lets you in."
                ) from None
            if not announced:
                announced = True
                print(f"Waiting up to {wait:g} s for the hub at {hub.url} ({error}).", flush=True)
            time.sleep(1)
