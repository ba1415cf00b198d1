"""One of TORCS's built-in robots, loaded into the simulator process."""

import os
from ctypes import CDLL, addressof, byref, c_void_p
from functools import cache, partial

from paceline.envs.torcs.engine import layout
from paceline.envs.torcs.engine.install import Robot, TorcsInstall
from paceline.envs.torcs.engine.libraries import TorcsLibraries, bind

_ROBOTS_IN_A_MODULE = 10
# Some robots save what they learn under the user's home. No folder can be made here, so races repeat exactly.
_NO_HOME = b"/dev/null/"


@cache
def _entries(install: TorcsInstall, module: str) -> list[layout.ModuleEntry]:
    # The modules use the same names for their classes, so their symbols must stay private.
    library = CDLL(str(install.libraries / f"drivers/{module}/{module}.so"), os.RTLD_LOCAL | os.RTLD_LAZY)
    entries = (layout.ModuleEntry * _ROBOTS_IN_A_MODULE)()
    bind(library, module, None)(entries)
    return list(entries)


class RobotDriver:
    """A robot for the length of one race. It writes its commands into its car's struct."""

    def __init__(
        self, torcs: TorcsLibraries, robot: Robot, track: layout.Track, situation: layout.Situation
    ) -> None:
        self._torcs, self._robot, self._situation = torcs, robot, addressof(situation)
        self._interface = layout.RobotInterface()
        entries = [e for e in _entries(torcs.install, robot.module) if e.connect and e.number == robot.number]
        layout.check(len(entries) == 1, f"the robot {robot.name}")
        os.chdir(torcs.install.data)  # Robots find their set-ups by relative paths.
        torcs.set_home(_NO_HOME)
        entries[0].connect(robot.number, self._interface)

        stock, changes = torcs.read_car(robot.car), c_void_p()
        self._interface.new_track(robot.number, addressof(track), stock, byref(changes), self._situation)
        self.parameters = torcs.merge(stock, changes.value) if changes.value else stock
        """The robot's own set-up of its car, with the fuel that it wants for the race."""

    def take(self, car: layout.Car) -> None:
        """Gives the robot its car, once all the cars are on the track."""
        robot = self._robot
        car.name, car.team = robot.name.encode()[:31], robot.module.encode()
        car.robot_module, car.robot_number = robot.module.encode(), robot.number
        arguments = robot.number, addressof(car), self._situation
        self._interface.new_race(*arguments)
        self.drive = partial(self._interface.drive, *arguments)

    def close(self) -> None:
        self._torcs.set_home(_NO_HOME)
        if self._interface.shut_down:
            self._interface.shut_down(self._robot.number)
        self._torcs.release(self.parameters)
