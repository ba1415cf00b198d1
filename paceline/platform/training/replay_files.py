"""Saves replay to a bundle and loads it again. The shards write their own files while training goes on."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial

from paceline.platform.data_paths.base import ReturnSettings
from paceline.platform.runtimes.base import Runtime
from paceline.platform.runtimes.shard import SavedShard, Shard, read_piece
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import Bundle, BundleSeries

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

    def load(self, bundle: Bundle, saved_exponent: float, exactly: bool) -> int:
        """Returns how many transitions the shards then hold.

        With `exactly`, each transition goes back to its old slot, if the shards are as they were.
        """
        ask, shards = self._runtime.ask_shard, len(self._capacities)
        # A mass is a priority to the power of the exponent. Uniform replay has kept no priorities.
        power = self.returns.priority_exponent / (saved_exponent or 1)
        converting = saved_exponent != self.returns.priority_exponent
        exactly = exactly and bundle.manifest["layout"] == self._capacities and not converting
        for index in range(shards if exactly else 0):
            ask(index, Shard.restore, bundle.read(f"shard-{index}")).result()
        oldest_first = sorted(name for name in bundle.manifest["files"] if name.startswith("piece-"))
        for turn, name in enumerate(oldest_first):
            state, index = bundle.read(name), int(name.rpartition("-")[2])
            piece = read_piece(state)
            if converting:
                piece = piece._replace(rows=piece.rows._replace(priority=piece.rows.priority**power))
            if exactly:
                ask(index, Shard.put_back, state["first_key"], piece).result()
                continue
            # Each piece is split into equal slices of consecutive transitions, so that the shards fill evenly
            # and neighbours keep sharing frames.
            for part in range(shards):
                portion = piece.subset(slice(part * piece.size // shards, (part + 1) * piece.size // shards))
                ask((turn + part) % shards, Shard.adopt, portion, f"saved-{index}").result()
        return sum(ask(index, Shard.status).result().size for index in range(shards))


def _await_shard(runtime: Runtime, index: int, begun: Future[None]) -> SavedShard:
    begun.result()
    pause = FIRST_POLL_SECONDS
    while (result := runtime.ask_shard(index, Shard.save_result).result()) is None:
        time.sleep(pause)
        pause = min(LONGEST_POLL_SECONDS, 1.5 * pause)
    if isinstance(result, OSError):
        raise result
    return result
