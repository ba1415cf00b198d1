"""The two ways a command ends badly, which map to its exit status."""


class UsageError(Exception):
    """Bad input. The message names the cause and the remedy; the command exits 2 without a traceback."""


class RunError(Exception):
    """The run cannot go on. The command prints the message and exits 1."""
