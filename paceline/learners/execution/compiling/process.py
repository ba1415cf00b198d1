"""Runs the compiler in a process of its own, so that training keeps the GIL and gets the memory back."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paceline.learners.execution.compiling.tracing import Trace


class CompilerProcess:
    """Compiles traces into their places in the cache. It ends when it is closed or its owner dies."""

    def __init__(self, traces: "dict[Path, Trace]", threads: int) -> None:
        if not shutil.which(cxx := os.environ.get("CXX", "g++")):
            raise FileNotFoundError(f"the C++ compiler {cxx} is not installed")
        # The work is done beside the cache, so that a finished result can be moved in whole.
        self._scratch = Path(tempfile.mkdtemp(prefix="unfinished-", dir=next(iter(traces)).parent))
        (self._scratch / "job").write_bytes(pickle.dumps((traces, threads)))
        folders = dict.fromkeys(["TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], str(self._scratch))
        with (self._scratch / "log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._scratch,
                env=os.environ | folders | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def last_words(self) -> str:
        lines = (self._scratch / "log").read_text(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"the compiler ended with status {self._process.returncode}"

    def close(self) -> None:
        self._process.communicate(b".")


def _watch_over(group: int) -> None:
    """Ends the compiler and all that it started, once the owner writes to the pipe or dies."""
    os.setsid()
    os.read(0, 1)
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    shutil.rmtree(Path.cwd(), ignore_errors=True)


def _compile(traces: "dict[Path, Trace]", threads: int) -> None:
    from paceline.learners.execution.compiling.cache import store
    from paceline.learners.execution.compiling.compiler import compile_trace

    for place, trace in traces.items():
        compile_trace(trace, threads, package := Path(f"{place.name}.pt2").absolute())
        store(package, place)


if __name__ == "__main__":
    compiler = os.getpid()
    # The watcher is no child of the owner, because Ray kills a worker's children and not theirs.
    if not os.fork():
        _watch_over(compiler)
    else:
        try:
            _compile(*pickle.loads(Path("job").read_bytes()))
        except Exception as error:
            sys.exit(f"{type(error).__name__}: {error}".partition("\n")[0])
