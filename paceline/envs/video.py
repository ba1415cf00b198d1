"""Recording an episode to a video file."""

import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError

FORMATS = (".mp4", ".mkv", ".mov", ".gif")
MIN_HEIGHT = 160


def rendering_arguments() -> dict[str, Any]:
    """Returns the arguments that make an environment draw pictures, and lets MuJoCo do so with no screen."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    return {"render_mode": "rgb_array"}


class RecordFirstEpisode(gym.Wrapper):
    """Frames go to the file as they come, so a long episode takes no more memory than a short one."""

    def __init__(self, env: gym.Env, path: Path) -> None:
        super().__init__(env)
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise UsageError("This environment cannot render pictures (rgb_array). Leave out --video.")
        if path.suffix.lower() not in FORMATS:
            raise UsageError(
                f"Cannot write a video named {path.name}. End it in one of {', '.join(FORMATS)}."
            )
        self._path = path
        self._writer: Any = None
        self._finished = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.finish()
        result = self.env.reset(seed=seed, options=options)
        self._record()
        return result

    def step(self, action: Any) -> Any:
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

    def _open(self, size: tuple[int, ...]) -> Any:
        import imageio_ffmpeg

        gif = {"codec": "gif", "pix_fmt_out": "rgb8"} if self._path.suffix.lower() == ".gif" else {}
        fps = self.env.metadata.get("render_fps") or 30
        target = str(self._path.resolve())  # absolute, so that ffmpeg reads no option or protocol into it
        writer = imageio_ffmpeg.write_frames(
            target, size, fps=fps, macro_block_size=2, ffmpeg_log_level="error", **gif
        )
        writer.send(None)
        return writer

    def finish(self) -> None:
        if self._writer is not None and not self._finished:
            self._finished = True
            self._writer.close()
