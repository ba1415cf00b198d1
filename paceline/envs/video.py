"""A wrapper that records an episode to a video file."""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError

FORMATS = (".mp4", ".mkv", ".mov", ".gif")
MIN_HEIGHT = 160


def rendering_arguments() -> dict[str, str]:
    """Returns the arguments that make an environment draw pictures, and lets MuJoCo do so with no screen."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    return {"render_mode": "rgb_array"}


class RecordFirstEpisode(gym.Wrapper):
    """Records an environment's first episode to a video file.

    Frames go to the file as they come, so a long episode takes no more memory than a short one.
    """

    def __init__(self, env: gym.Env, path: Path) -> None:
        super().__init__(env)
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise UsageError("This environment cannot render pictures (rgb_array). Leave out --video.")
        if path.suffix.lower() not in FORMATS:
            raise UsageError(
                f"Cannot write a video named {path.name}. End the name in one of {', '.join(FORMATS)}."
            )
        self._path = path
        self._writer: Generator[None, np.ndarray | None, None] | None = None
        self._finished = False

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.finish()
        result = self.env.reset(**arguments)
        self._record()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._record()
        return result

    def close(self) -> None:
        self.finish()
        super().close()

    def _record(self) -> None:
        if self._finished:
            return
        frame = np.asarray(self.env.render())
        if frame.dtype.kind == "f":
            frame = (frame * 255).astype(np.uint8)
        zoom = -(-MIN_HEIGHT // len(frame))
        frame = frame.repeat(zoom, 0).repeat(zoom, 1)
        if self._writer is None:
            self._writer = self._open(frame.shape[1::-1])
        self._writer.send(np.ascontiguousarray(frame))

    def _open(self, size: tuple[int, ...]) -> Generator[None, np.ndarray | None, None]:
        import imageio_ffmpeg

        gif = {"codec": "gif", "pix_fmt_out": "rgb8"} if self._path.suffix.lower() == ".gif" else {}
        fps = self.env.metadata.get("render_fps") or 30
        # The path is absolute so that ffmpeg cannot mistake it for an option or a protocol.
        target = str(self._path.resolve())
        writer = imageio_ffmpeg.write_frames(
            target, size, fps=fps, macro_block_size=2, ffmpeg_log_level="error", **gif
        )
        writer.send(None)
        return writer

    def finish(self) -> None:
        """Closes the video file, if one has been started."""
        if self._writer is not None and not self._finished:
            self._finished = True
            self._writer.close()
