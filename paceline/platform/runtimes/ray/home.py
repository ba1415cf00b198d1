"""An embedded Ray starts with a private HOME. This gives its workers the real one back."""

import os

REAL_HOME_VARIABLE = "PACELINE_REAL_HOME"


def restore_home() -> None:
    """Call this before any of the user's code, so that environments find the user's files."""
    if REAL_HOME_VARIABLE in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME_VARIABLE]
