"""A program that waits for its input to close, and then clears away the embedded Ray of a killed driver.

Some of Ray's processes end themselves with SIGTERM, which they have been made deaf to. The arguments are
Ray's folder, and the name of a variable that holds that folder in the environment of each of its processes.
"""

import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_SECONDS = 2.0


def _is_ray_logging_to(folder: str, process: psutil.Process) -> bool:
    """Finds a process that has given itself a title, which overwrites what others see of its environment."""
    if not " ".join(process.cmdline()).startswith("ray::"):
        return False
    return any(Path(file.path).is_relative_to(Path(folder).resolve()) for file in process.open_files())


def main(folder: str, variable: str) -> None:
    sys.stdin.read()
    time.sleep(GRACE_SECONDS)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) == folder or _is_ray_logging_to(folder, process):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
