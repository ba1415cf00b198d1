"""An OpenGL window for the renderer, on a machine that may have no screen."""

import os
import shutil
import signal
import struct
import subprocess
import tempfile
from ctypes import CDLL, byref, c_char_p, c_int, create_string_buffer
from ctypes.util import find_library

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.libraries import load

_REMEDY = "Run `sudo apt install xvfb libgl1-mesa-dri`."
_PR_SET_PDEATHSIG = 1
_GLUT_DOUBLE, _GLUT_DEPTH = 0x2, 0x10
_GL_RGB, _GL_UNSIGNED_BYTE = 0x1907, 0x1401


class XvfbWindow:
    """An OpenGL window on a private Xvfb server, which ends when this process does."""

    def __init__(self, width: int, height: int) -> None:
        # Mesa draws on the calling thread, as the other cores belong to other simulators and the learner.
        os.environ.setdefault("LP_NUM_THREADS", "0")
        self._gl = load("libGL.so.1")
        load("libGLU.so.1")
        glut = load(find_library("glut") or "libglut.so.3")
        with tempfile.NamedTemporaryFile() as authority:
            authority.write(_random_cookie())
            authority.flush()
            self._server, number = _start_xvfb(width, height, authority.name)
            os.environ.update(DISPLAY=f":{number}", XAUTHORITY=authority.name)
            glut.glutInit(byref(c_int(1)), (c_char_p * 1)(b"torcs"))
            glut.glutInitDisplayMode(_GLUT_DOUBLE | _GLUT_DEPTH)
            glut.glutInitWindowSize(width, height)
            glut.glutCreateWindow(b"torcs")

    def read(self, width: int, height: int) -> bytes:
        """Returns the RGB pixels of the window's lower left corner, bottom row first."""
        pixels = create_string_buffer(width * height * 3)
        self._gl.glReadPixels(0, 0, width, height, _GL_RGB, _GL_UNSIGNED_BYTE, pixels)
        return pixels.raw

    def close(self) -> None:
        self._server.kill()
        self._server.wait()


def _random_cookie() -> bytes:
    """Returns an Xauthority entry for any display, which keeps the machine's other users out."""
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    return b"\xff\xff" + b"".join(struct.pack(">H", len(field)) + field for field in fields)


def _start_xvfb(width: int, height: int, authority: str) -> tuple[subprocess.Popen, int]:
    if not shutil.which("Xvfb"):
        raise UsageError(f"TORCS's pictures need Xvfb, which is not on PATH. {_REMEDY}")
    prctl = CDLL(None).prctl
    # Xvfb listens only on its abstract socket, so it leaves no file behind. Once it is ready, it prints
    # the number of the free display that it took.
    options = f"-screen 0 {width}x{height}x24 -nolisten tcp -nolisten unix -noreset -displayfd 1"
    server = subprocess.Popen(
        ["Xvfb", *options.split(), "-auth", authority],
        stdout=subprocess.PIPE,
        # The signal comes when the spawning thread ends, which here is the simulator process's main thread.
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    assert server.stdout
    number = server.stdout.readline().strip()
    if not number.isdigit():
        raise UsageError(f"Xvfb ended with status {server.wait()} instead of starting. {_REMEDY}")
    return server, int(number)
