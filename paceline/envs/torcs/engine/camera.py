"""Pictures from TORCS's own 3D renderer."""

import os
import tempfile
from ctypes import POINTER, c_int, c_void_p
from pathlib import Path
from typing import NamedTuple

from paceline.envs.torcs.engine import layout
from paceline.envs.torcs.engine.backend import CAMERA_SIZE, VIDEO_SIZE
from paceline.envs.torcs.engine.layout import Car, Screen, Situation, Track
from paceline.envs.torcs.engine.libraries import bind, load
from paceline.envs.torcs.engine.simulator import Simulator
from paceline.envs.torcs.engine.xvfb import XvfbWindow


class CameraView(NamedTuple):
    """The size, viewpoint and overlay of a picture."""

    size: tuple[int, int]
    camera: int  # This is an index into TORCS's list of driver views.
    instruments: bool


ROAD = CameraView(CAMERA_SIZE, camera=4, instruments=False)
CHASE = CameraView(VIDEO_SIZE, camera=1, instruments=True)

_SCREEN = b"Display Mode/0"
_SWITCHED_OFF = {
    # Smoke and skid marks would make a picture depend on earlier pictures, and outlast a reset.
    b"Graphic": (b"smoke value", b"skid value"),
    _SCREEN: (
        b"camera head list",
        b"enable mirror",
        b"debug info",
        b"driver board",
        b"leader board",
        b"G graph",
    ),
}
_NO_MAP = 1
_FULL_DAMAGE = 10_000
_NO_COMPRESSION = """<params name="graph">
<section name="OpenGL Features"><attstr name="texture compression ARB" val="disabled"/></section></params>"""
_NO_SOUND = """<params name="sound">
<section name="Sound Settings"><attstr name="state" val="disabled"/></section></params>"""


class Camera:
    """Takes pictures of a simulator's first car with TORCS's renderer.

    The camera always draws the track of its first picture, so another track needs another simulator process.
    """

    def __init__(self, simulator: Simulator, largest: CameraView) -> None:
        self._simulator, self._torcs = simulator, simulator.torcs
        self._size = largest.size
        self._window = XvfbWindow(*largest.size)
        install = self._torcs.install
        os.chdir(install.data)  # The renderer finds models and textures by relative paths.
        # TORCS's libraries leave it to its executable to link these.
        for needed in ("libpng16.so.16", "libXrandr.so.2", "libplibssg.so.1"):
            load(needed)
        load(install.libraries / "lib/libmusicplayer.so")
        self._client = load(install.libraries / "lib/libtgfclient.so")
        self._renderer = renderer = load(install.libraries / "modules/graphic/ssggraph.so")
        race, screen = POINTER(Situation), POINTER(Screen)
        self._refresh = bind(renderer, "_Z7refreshP9Situation", c_int, race)
        self._apply_settings = bind(renderer, "_ZN9cGrScreen10loadParamsEP9Situation", None, screen, race)
        self._resize = bind(renderer, "_ZN9cGrScreen8activateEiiii", None, screen, *[c_int] * 4)
        self._follow = bind(
            renderer, "_ZN15cGrCarCamBehind6updateEP6CarEltP9Situation", None, c_void_p, POINTER(Car), race
        )
        self._view: CameraView | None = None

    def picture(self, view: CameraView) -> bytes:
        """Draws the scene and returns its RGB pixels, bottom row first."""
        simulator = self._simulator
        if self._view is None:
            self._load_scene()
        screen = POINTER(Screen).in_dll(self._renderer, "grScreens").contents
        if view != self._view:
            self._select(view, screen)
        if view == CHASE:
            # This camera closes a tenth of its lag at each update, and expects far more frames than we draw.
            for _ in range(60):
                self._follow(screen.camera, simulator.field[0].struct, simulator.situation)
        self._refresh(simulator.situation)
        return self._window.read(*view.size)

    def close(self) -> None:
        self._window.close()

    def _select(self, view: CameraView, screen: Screen) -> None:
        self._torcs.set_number(self._settings, _SCREEN, b"camera", None, view.camera)
        self._torcs.set_number(self._settings, _SCREEN, b"driver counter", None, view.instruments)
        self._apply_settings(screen, self._simulator.situation)
        self._resize(screen, 0, 0, *view.size)
        layout.check((screen.width, screen.height) == view.size, "the renderer's screen")
        self._view = view

    def _load_scene(self) -> None:
        torcs, renderer, simulator = self._torcs, self._renderer, self._simulator
        # A throwaway folder stands in for ~/.torcs, so the user's own settings are neither read nor changed.
        with tempfile.TemporaryDirectory() as home:
            config = Path(home, "config")
            config.mkdir()
            (config / "screen.xml").symlink_to(torcs.install.data / "config/screen.xml")
            (config / "sound.xml").write_text(_NO_SOUND)
            (config / "graph.xml").write_text(_NO_COMPRESSION)
            torcs.set_home(os.fsencode(f"{home}/"))
            bind(self._client, "_Z15checkGLFeaturesv", None)()
            bind(self._client, "_Z8gfuiInitv", None)()
            menu = bind(self._client, "_Z16GfuiScreenCreatev", c_void_p)()
            # TORCS shares an open parameter file among its readers, so the renderer sees what is set here.
            self._settings = torcs.read_parameters(config / "graph.xml")
            for section, names in _SWITCHED_OFF.items():
                for name in names:
                    torcs.set_number(self._settings, section, name, None, 0)
            torcs.set_number(self._settings, _SCREEN, b"map mode", None, _NO_MAP)
            for car in simulator.field:
                car.struct.driver_parameters = car.struct.parameters
            bind(renderer, "_Z9initTrackP6tTrack", c_int, POINTER(Track))(simulator.track.struct)
            bind(renderer, "_Z8initViewiiiiiPv", c_int, *[c_int] * 5, c_void_p)(0, 0, *self._size, 0, menu)
            # The damage gauge needs a damage limit. The limit is set on a copy of the situation, because
            # the physics would retire a car that reached it.
            situation = Situation.from_buffer_copy(simulator.situation)
            situation.damage_limit = _FULL_DAMAGE
            bind(renderer, "_Z8initCarsP9Situation", c_int, POINTER(Situation))(situation)
