"""Runs a simulator in a process of its own, for one that cannot be built twice in this one."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from traceback import format_exc
from typing import Any

import cloudpickle

from paceline.core.errors import RunError, UsageError
from paceline.envs.batched.places import HOST, Place
from paceline.envs.batched.simulator import BatchedStep, Simulator, copy_of_numbers

CLOSING_SECONDS = 30
# The child takes this process's import path before it imports anything of Paceline's or the user's.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


class Isolated(Simulator):
    """Passes every call to the simulator that `build` makes in a child process. The arrays are NumPy's."""

    def __init__(self, build: Callable[[], Simulator]) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)]
            # In a session of its own, the child outlasts Ctrl-C, and the run can finish its step and save.
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.place, self._is_busy = HOST, False
        try:
            self.count, self.observation_space, self.action_space = self._ask(_Served.start, build)
        except BaseException:
            self.close()
            raise

    def try_out(self) -> Place:
        return self._ask(_Served.try_out)

    def reset(self, seed: int, stagger: bool = False) -> Any:
        observation, self.staggered = self._ask(_Served.reset, seed, stagger)
        return observation

    def step(self, actions: Any) -> BatchedStep:
        return self._ask(_Served.step, HOST.take(actions))

    def close(self) -> None:
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(0 if self._is_busy else CLOSING_SECONDS)
        self._child.kill()
        self._child.wait()

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._is_busy = True
        try:
            self._pipe.send_bytes(cloudpickle.dumps((method, arguments)))
            answer, error = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise RunError(f"The simulator's process ended with status {self._child.wait()}.") from None
        self._is_busy = False
        if error:
            raise error
        return answer


class _Served:
    """The child's side of each call."""

    simulator: Simulator | None = None

    def start(self, build: Callable[[], Simulator]) -> object:
        self.simulator = simulator = build()
        return simulator.count, simulator.observation_space, simulator.action_space

    def try_out(self) -> Place:
        assert self.simulator
        return self.simulator.try_out()

    def reset(self, seed: int, stagger: bool) -> object:
        assert self.simulator
        return HOST.take(self.simulator.reset(seed, stagger)), self.simulator.staggered

    def step(self, actions: Any) -> BatchedStep:
        assert self.simulator
        step = self.simulator.step(actions)
        final_info = step.final_info and copy_of_numbers(step.final_info, HOST)
        return HOST.take(step._replace(info=copy_of_numbers(step.info, HOST), final_info=final_info))


def serve(descriptor: int) -> None:
    """Answers calls until the parent closes the pipe, or dies."""
    sys.argv[1:] = []  # Isaac Lab's launcher reads the command line.
    served, pipe = _Served(), Connection(descriptor)
    with suppress(EOFError, OSError):
        while request := pipe.recv_bytes():
            try:
                method, arguments = pickle.loads(request)
                reply = cloudpickle.dumps((method(served, *arguments), None))
            except Exception as error:
                reply = cloudpickle.dumps((None, _portable(error)))
            pipe.send_bytes(reply)
    if served.simulator:
        served.simulator.close()


def _portable(error: Exception) -> Exception:
    """Returns an error that the parent can read without importing the simulator's packages."""
    if isinstance(error, UsageError | RunError):
        return error
    is_plain = type(error).__module__ == "builtins"
    portable = error if is_plain else RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note(f"In the simulator's own process:\n{format_exc()}")
    return portable
