"""A count of the calls that this process has made to its environments.

A vector of slow environments keeps its worker from answering for long. While this count rises, it is alive.
"""


class Pulse:
    """Holds the count. Raising it must cost next to nothing, since every step of every environment does."""

    beats = 0


PULSE = Pulse()
