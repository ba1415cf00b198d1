"""The ways a command ends badly, which map to its exit status."""


class UsageError(Exception):
    """Bad input. The message names the cause and the remedy; the command exits 2 without a traceback."""


class RunError(Exception):
    """The run cannot go on. The command prints the message and exits 1."""


class Stopped(BaseException):
    """A signal ended the command, which exits 128 + its number. Not an `Exception`, so a sweep stops too."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
