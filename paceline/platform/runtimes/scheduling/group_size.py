"""Sizes the learner's groups by the time that they take, so that the work around each one hardly counts."""

from dataclasses import dataclass

GROUP_SECONDS = 0.4  # A longer group would hold up the weights and the backups.
# Actors hear of a group's updates only after it, so it stays small beside all that has been learned.
SHARE_OF_UPDATES = 1 / 32
# Priorities change only between groups, so a group that drew much of replay would draw by stale ones.
SHARE_OF_PRIORITIZED_REPLAY = 1 / 16


@dataclass(frozen=True)
class GroupSize:
    """The planned size of a group, and how far it may grow."""

    batches: int
    samples: int
    largest_multiple: int
    prioritized: bool

    def multiple(self, seconds: float | None, updates: int, stored: int, samples_left: float) -> int:
        """Returns how many planned groups, each of which takes `seconds`, the next one should hold.

        It is a power of two, so that it seldom changes. It shrinks as a run ends, so that the ratio is kept.
        """
        most = min(
            self.largest_multiple,
            GROUP_SECONDS / seconds if seconds else 1,
            SHARE_OF_UPDATES * updates / self.batches,
            SHARE_OF_PRIORITIZED_REPLAY * stored / self.samples
            if self.prioritized
            else self.largest_multiple,
            samples_left / self.samples / 2,
        )
        return 1 << max(1, int(most)).bit_length() - 1
