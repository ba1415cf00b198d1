"""Finding the processes of a run. The benchmarks use this too, so it must not need pytest."""

from contextlib import suppress

import psutil


def workers(run: psutil.Process, kind: str) -> list[psutil.Process]:
    """Returns a run's Ray workers of one class, oldest first."""
    found = []
    for process in run.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).startswith(f"ray::{kind}"):
                found.append(process)
    return sorted(found, key=lambda process: process.create_time())
