"""The script of a simulator process, which builds one object and calls its methods until the owner ends.

The script uses only the standard library, which keeps the process small and quick to start.
"""

import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import IO


def skip_package_imports() -> None:
    """Lets `paceline.envs.torcs` be imported without the `__init__` files above it, which load Gymnasium."""
    root = Path(__file__).parents[4]
    for name in ("paceline", "paceline.core", "paceline.envs"):
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(root.joinpath(*name.split(".")))]


def exit_with(owner: int) -> None:
    """Ends this process once its owner is gone.

    Waiting for the pipe to close is not enough: the owner's forks hold it open, and a busy simulator is not
    reading it.
    """
    while os.getppid() == owner:
        time.sleep(0.5)
    os._exit(0)


def answer(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Replies to each of the owner's requests with the result, or with the error that the call raised."""
    from paceline.core.errors import RunError, UsageError
    from paceline.envs.torcs.engine.backend import CarLostError

    hosted = None
    reply: object
    with suppress(EOFError, BrokenPipeError):
        while request := pickle.load(requests):
            method, arguments = request
            try:
                if hosted is None:  # The first request names a class.
                    hosted, reply = method(*arguments), None
                else:
                    reply = getattr(hosted, method)(*arguments)
            except (UsageError, CarLostError) as error:
                reply = error
            except Exception:
                reply = RunError(f"The TORCS simulator process failed:\n{traceback.format_exc()}")
            replies.write(pickle.dumps(reply))
            replies.flush()
    if close := getattr(hosted, "close", None):
        close()


if __name__ == "__main__":
    requests, replies, owner = map(int, sys.argv[1:])
    os.environ.pop("LD_PRELOAD", None)  # An X server that this process starts must not inherit the preload.
    threading.Thread(target=exit_with, args=(owner,), daemon=True).start()
    skip_package_imports()
    answer(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
    os._exit(0)  # TORCS's own exit handlers expect a whole game to have been running.
