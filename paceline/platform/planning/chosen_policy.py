"""Finds the policy that a stored run hands over."""

from contextlib import suppress

from paceline.core.errors import UsageError
from paceline.core.nesting import dotted
from paceline.platform.planning.stored_settings import EVALUATED, without_address
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.progress import Progress


def chosen_bundle(checkpoints: Checkpoints) -> Bundle | None:
    """Returns the best policy's bundle, or the latest if the run has no best that still stands for it."""
    if (best := checkpoints.best()) is None:
        return checkpoints.latest()
    with suppress(UsageError):  # A damaged state does not spoil the best policy.
        if (latest := checkpoints.latest()) and _has_moved_on(latest, best):
            return latest
    return best


def _has_moved_on(latest: Bundle, best: Bundle) -> bool:
    """Whether the run went on training without evaluations, or for a task that `best` was not judged on."""
    then, now = (dotted(without_address(bundle.manifest["config"])) for bundle in (best, latest))
    progress = Progress(**latest.manifest["progress"])
    if now["eval.every"] is None:
        return progress.step > progress.evaluated_at
    changed = [key for key in then.keys() | now.keys() if then.get(key) != now.get(key)]
    groups = {".".join(key.split(".")[:2]) for key in changed}
    return progress.step > best.manifest["step"] and not groups.isdisjoint(EVALUATED)
