"""The exceptions that end a command, each with its own exit status."""

import errno

DISK_FULL = errno.ENOSPC, errno.EDQUOT
"""The numbers of the `OSError`s that making room would mend."""


class UsageError(Exception):
    """The user's input is wrong.

    The message names the cause and the remedy. The command prints it without a traceback, and exits 2.
    """


class RunError(Exception):
    """The run cannot go on. The command prints the message and exits 1."""


class Stopped(BaseException):
    """A signal ended the command, which exits with 128 plus the signal's number.

    This is not an `Exception`, so that it stops a whole sweep and not just one job.
    """

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class Interrupted(Stopped):
    """A signal has cut short a slow call to an environment. The run still saves before it stops."""


class PeerLost(Exception):
    """Another learner of the run has died or stopped answering, so the learners must join up anew."""
