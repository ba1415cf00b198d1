"""A stored run as an ASGI app, which can follow the run while it trains."""

import asyncio
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from paceline.actors.acting import Acting
from paceline.core.errors import UsageError
from paceline.envs.plain_spaces import plain_spaces
from paceline.platform.deploy.saved_policy import NoCheckpoint, Which, load_policy
from paceline.platform.serving.app import ProtocolApp
from paceline.platform.serving.calls import Contract
from paceline.platform.serving.limits import Limits
from paceline.platform.serving.stored_policy import Offer, StoredPolicy
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.remote import is_remote

FOLLOW_SECONDS = 1.0
REMOTE_FOLLOW_SECONDS = 60.0  # Each look at an object store downloads the checkpoints.


def served(
    location: str,
    which: Which,
    given: dict[str, Any],
    limits: Limits,
    token: str | None,
    *,
    follow: bool,
    stochastic: bool,
) -> ProtocolApp:
    if follow and which.step is not None:
        raise UsageError("One checkpoint never changes, so it cannot be followed. Leave out one of the two.")
    backend = StoredPolicy(limits, np.random.default_rng() if stochastic else None)
    seen = _candidates(location, which)
    try:
        backend.offer = _load(location, which, given)
    except NoCheckpoint:
        if not follow:
            raise
        print("Waiting for the run's first checkpoint.", file=sys.stderr)
    if follow:
        backend.follow = partial(_follow, backend, location, which, given, seen)
    return ProtocolApp(backend, token)


def _load(location: str, which: Which, given: dict[str, Any]) -> Offer:
    saved = load_policy(location, which, given)
    acting, contract = Acting(saved.policy, saved.task), Contract(saved.spaces, saved.codec, saved.saturating)
    return Offer(acting, contract, dict(saved.origin), acting.initial_state(1))


def _candidates(location: str, which: Which) -> object:
    """Returns a value that changes when the run may have other weights to offer."""
    if is_remote(location):
        return object()
    checkpoints = Checkpoints(Path(location).expanduser(), print)
    bests = checkpoints.bests.paths() if which.best is not False else []
    try:  # The best policy's manifest changes when it gets its score.
        return [(path, path.stat().st_mtime_ns) for path in bests or checkpoints.states.paths()]
    except OSError:
        return object()


async def _follow(
    backend: StoredPolicy, location: str, which: Which, given: dict[str, Any], seen: object
) -> None:
    """Loads newer weights on another thread. Whatever goes wrong with them, the present ones stay."""
    trouble = ""
    while True:
        await asyncio.sleep(REMOTE_FOLLOW_SECONDS if is_remote(location) else FOLLOW_SECONDS)
        if (candidates := await asyncio.to_thread(_candidates, location, which)) == seen:
            continue
        try:
            offer = await asyncio.to_thread(_load, location, which, given)
            if backend.offer and _form(offer) != _form(backend.offer):
                seen = candidates
                raise UsageError("They are for other observations or actions.")
            backend.offer, seen = offer, candidates
        except NoCheckpoint:
            seen = candidates
        except Exception as error:
            if str(error) != trouble:
                print(f"Warning: the run's newer weights are not served. {error}", file=sys.stderr)
            trouble = str(error)


def _form(offer: Offer) -> object:
    return offer.acting.task, plain_spaces(*offer.contract.spaces)
