"""Saves replay to a bundle and loads it again. The shards write their own files while training goes on."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

from paceline.core.data import Transitions
from paceline.platform.data_paths.base import ReturnSettings
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.runtimes.shard import SavedShard, Shard, read_piece
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import Bundle, BundleSeries
from paceline.platform.storage.checkpoints import Checkpoints

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.02, 0.5


class ReplayFiles:
    """Saves what a runtime's shards hold, and loads it into shards of any number and size."""

    def __init__(self, runtime: Runtime, capacities: Sequence[int], returns: ReturnSettings) -> None:
        self.returns = returns
        self._runtime, self._capacities = runtime, list(capacities)

    def begin_save(self, series: BundleSeries, env_steps: int) -> Future[None]:
        """Saves what the shards hold now. The future ends in `OSError` or `WorkerLost` if that fails."""
        runtime, draft = self._runtime, series.draft()
        begun = [runtime.ask_shard(i, Shard.begin_save, draft, i) for i in range(len(self._capacities))]

        def complete() -> None:
            with series.discarding(draft):
                outcomes = [in_background(partial(_await_shard, runtime, *pair)) for pair in enumerate(begun)]
                wait(outcomes)  # Even after one shard has failed, the others must not be left writing.
                shards = [outcome.result() for outcome in outcomes]
                layout = self._capacities if all(shard.exact for shard in shards) else None
                manifest = {"env_steps": env_steps, "layout": layout, "recipe": self.returns._asdict()}
                checksums = {name: checksum for shard in shards for name, checksum in shard.checksums.items()}
                series.commit(draft, manifest, checksums, keep=1)

        return in_background(complete)

    def load(self, bundle: Bundle | None, exactly: bool) -> tuple[int, str]:
        """Returns how many transitions the shards then hold, and a sentence that tells the user so.

        With `exactly`, each transition goes back to its old slot, if the shards are as they were.
        """
        if bundle is None:
            return 0, "No replay was saved, so it warms up again."
        saved = ReturnSettings(**bundle.manifest["recipe"])
        if changed := " and ".join(saved.differences(self.returns)):
            return 0, f"The saved replay holds returns for another {changed}, so it warms up again."
        ask, shards = self._runtime.ask_shard, len(self._capacities)
        converting = saved.priority_exponent != self.returns.priority_exponent
        exactly = exactly and bundle.manifest["layout"] == self._capacities and not converting
        for index in range(shards if exactly else 0):
            ask(index, Shard.restore, bundle.read(f"shard-{index}")).result()
        for turn, (index, first_key, piece) in enumerate(self._pieces(bundle)):
            if exactly:
                ask(index, Shard.put_back, first_key, piece).result()
                continue
            # Each piece is split into equal slices of consecutive transitions, so that the shards fill evenly
            # and neighbours keep sharing frames.
            for part in range(shards):
                portion = piece.subset(slice(part * piece.size // shards, (part + 1) * piece.size // shards))
                ask((turn + part) % shards, Shard.adopt, portion, f"saved-{index}").result()
        return (stored := self._stored()), f"Loaded {stored:,} transitions into replay."

    def is_up(self, shard: int) -> bool:
        answer = self._runtime.ask_shard(shard, Shard.status)
        return not (answer.done() and isinstance(answer.exception(), WorkerLost))

    def reload(self, checkpoints: Checkpoints, shard: int) -> int:
        """Gives a new shard what was saved of the one that it replaces, and returns how many transitions."""
        bundle, ask = checkpoints.replay(), self._runtime.ask_shard
        if not bundle or ReturnSettings(**bundle.manifest["recipe"]).differences(self.returns):
            return 0
        count = 0
        for index, _, piece in self._pieces(bundle, only=shard):
            count += ask(shard, Shard.adopt, piece, f"saved-{index}").result()
        with suppress(WorkerLost):  # Another shard is down, and its own reload will do this.
            self._runtime.refill(self._stored())
        return count

    def _stored(self) -> int:
        return sum(
            self._runtime.ask_shard(i, Shard.status).result().size for i in range(len(self._capacities))
        )

    def _pieces(self, bundle: Bundle, only: int | None = None) -> Iterator[tuple[int, int, Transitions]]:
        """Yields the saved pieces, oldest first, each with the index of its shard and its first key."""
        saved_exponent = bundle.manifest["recipe"]["priority_exponent"]
        # A mass is a priority to the power of the exponent. Uniform replay has kept no priorities.
        power = self.returns.priority_exponent / (saved_exponent or 1)
        for name in sorted(name for name in bundle.manifest["files"] if name.startswith("piece-")):
            index = int(name.rpartition("-")[2])
            if only in (None, index % len(self._capacities)):
                piece = read_piece(state := bundle.read(name))
                if saved_exponent != self.returns.priority_exponent:
                    piece = piece._replace(rows=piece.rows._replace(priority=piece.rows.priority**power))
                yield index, state["first_key"], piece


def _await_shard(runtime: Runtime, index: int, begun: Future[None]) -> SavedShard:
    begun.result()
    pause = FIRST_POLL_SECONDS
    while (result := runtime.ask_shard(index, Shard.save_result).result()) is None:
        time.sleep(pause)
        pause = min(LONGEST_POLL_SECONDS, 1.5 * pause)
    if isinstance(result, OSError):
        raise result
    return result
