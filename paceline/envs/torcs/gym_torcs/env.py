"""`paceline/GymTorcs-v0`, which puts the `gym-torcs` package behind the Gymnasium interface."""

import contextlib
import inspect
import os
import shutil
import socket
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.env import episode_stats
from paceline.envs.torcs.gym_torcs.host import (
    PACKAGE_PORT,
    SilentServerError,
    hosting,
    import_package,
    write_launcher,
)
from paceline.envs.torcs.scr.server import HOST

# The fields of the package's observation are flattened in the order of its own observation space.
_FIELDS = ("angle", "track", "trackPos", "speedX", "speedY", "speedZ", "wheelSpinVel", "rpm", "opponents")
_OBSERVATION_SIZE = 65


class GymTorcsEnv(gym.Env):
    """Adapts `gym-torcs`, which does the launching, protocol, observation, reward and termination itself.

    With `patched_torcs` the package launches the `torcs` on PATH, on its fixed port. Otherwise it launches
    Paceline's server on a free port, so that several can run at once. Other keywords go to the package's
    `TorcsEnv`.
    """

    def __init__(
        self,
        track: str = "g-track-1",
        car: str = "car1-trb1",
        throttle: bool = False,
        patched_torcs: bool = False,
        render_mode: None = None,
        **keywords: object,
    ) -> None:
        self._package = import_package()
        self._keywords = {"throttle": throttle, "rendering": False, **keywords}
        self._check_keywords(render_mode)
        self._track, self._car, self._patched_torcs = track, car, patched_torcs
        if not patched_torcs:
            find_install().check_names([track], car)
            # The package relaunches TORCS to contain a memory leak, which Paceline's server does not have.
            self._keywords.setdefault("hard_reset_interval", sys.maxsize)
        elif not shutil.which("torcs"):
            raise UsageError("No `torcs` is on PATH. Add your patched build, or leave out patched_torcs.")
        self.observation_space = spaces.Box(-np.inf, np.inf, (_OBSERVATION_SIZE,), np.float32)
        self.action_space = spaces.Box(-1, 1, (2 if throttle else 1,), np.float32)
        self._env: Any = None  # The first reset makes the package's environment, which launches TORCS.
        self._cleanup = contextlib.ExitStack()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._env is None:
            self._prepare_launch()
        self._lap_times: tuple[float, ...] = ()
        try:
            with hosting(self._package, self._path, self._port):
                self._env = self._env or self._package.TorcsEnv(**self._keywords)
                self._observation = _flatten(self._env.reset())
        except SilentServerError:
            self.close()
            raise UsageError(
                f"The `torcs` that gym-torcs launched did not answer on port {self._port}. It must be a "
                "build with the SCR server; leave out patched_torcs to use Paceline's."
            ) from None
        return self._observation, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._env is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        try:
            observation, reward, done, _ = self._env.step(np.asarray(action, np.float64).tolist())
            lost = self._env.client.so is None  # The client drops its socket when the server ends the race.
        except SilentServerError:
            lost = True
        info = self._info()
        final = {"episode_stats": episode_stats(info)}
        if lost:
            warnings.warn(
                "A gym-torcs episode was cut short: its server is gone.", RuntimeWarning, stacklevel=2
            )
            self.close()  # The next reset launches another server.
            return self._observation.copy(), 0.0, False, True, info | final
        self._observation = _flatten(observation)
        out_of_laps = int(observation.lap) > self._env.lap_limiter
        terminated = bool(done) and not out_of_laps
        return self._observation, float(reward), terminated, out_of_laps, info | final if done else info

    def close(self) -> None:
        if self._env is not None:
            with contextlib.suppress(psutil.Error):
                launched = psutil.Process(self._env.torcs_process_id)
                self._env.end()
                launched.wait(5)
        self._env = None
        self._cleanup.close()

    def _check_keywords(self, render_mode: str | None) -> None:
        # The package's spaces are broken with `vision` and `gear_change`, and it ships no template for
        # `randomisation`.
        refused = {"vision", "gear_change", "randomisation"}
        known = set(inspect.signature(self._package.TorcsEnv).parameters) - refused
        if unknown := self._keywords.keys() - known:
            raise UsageError(
                f"GymTorcs-v0 does not take {', '.join(sorted(unknown))}. "
                f"Choose from: track, car, patched_torcs, {', '.join(sorted(known))}."
            )
        if render_mode:
            raise UsageError("GymTorcs-v0 cannot render. Use paceline/Torcs-v0 with preset='gym_torcs'.")

    def _prepare_launch(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind((HOST, PACKAGE_PORT if self._patched_torcs else 0))
            except OSError:
                raise UsageError(
                    f"Port {PACKAGE_PORT} is taken, and a patched TORCS has no other. Run only one."
                ) from None
            self._port = probe.getsockname()[1]
        self._path = os.environ.get("PATH", os.defpath)
        if not self._patched_torcs:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory())
            write_launcher(Path(folder), self._port, self._track, self._car)
            self._path = folder + os.pathsep + self._path

    def _info(self) -> dict[str, Any]:
        readings = self._env.client.S.d
        if int(readings["lap"]) > len(self._lap_times) + 1 and abs(readings["trackPos"]) <= 1:
            self._lap_times += (readings["lastLapTime"],)
        return {"distance": readings["distRaced"], "damage": readings["damage"], "lap_times": self._lap_times}


def _flatten(observation: object) -> np.ndarray:
    return np.hstack([getattr(observation, field) for field in _FIELDS]).astype(np.float32)
