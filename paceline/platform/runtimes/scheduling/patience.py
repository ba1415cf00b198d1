"""Decides how long a worker may be silent before it is taken for dead."""

PACE_FACTOR = 3.0
UNMEASURED_FACTOR = 10.0


class Patience:
    """The limit on the silence of one kind of worker, which follows the pace that they have shown."""

    def __init__(self, timeout: float, setting: str, measured: bool = False) -> None:
        """`timeout` is the lowest limit, and `setting` the key by which a user raises it."""
        self.timeout, self.setting = timeout, setting
        self.measured = measured
        """Whether a worker has done each kind of its work once, so that its slowest is known."""
        self._longest = 0.0

    @property
    def seconds(self) -> float:
        return max(PACE_FACTOR * self._longest, self.timeout * (1 if self.measured else UNMEASURED_FACTOR))

    def heard_after(self, silence: float) -> None:
        # A silence beyond the limit means that the driver itself was held up.
        if self._longest < silence <= self.seconds:
            self._longest = silence
