"""Lap times of TORCS's built-in robots, measured by racing each alone in TORCS's own console mode."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from paceline.envs.torcs.engine.install import Robot, TorcsInstall, find_install
from paceline.envs.torcs.engine.track import Grid

LAPS = 3
_RACE_SECONDS = 30  # A race needs a time limit, because a robot that is stuck never finishes.
_RACE = """<params name="Quick Race">
<section name="Header"><attstr name="name" val="Quick Race"/></section>
<section name="Tracks"><section name="1">
  <attstr name="name" val="{track}"/><attstr name="category" val="{category}"/>
</section></section>
<section name="Races"><section name="1"><attstr name="name" val="Quick Race"/></section></section>
<section name="Quick Race">
  <attstr name="type" val="race"/><attstr name="starting order" val="drivers list"/>
  <attnum name="laps" val="{laps}"/>
  <section name="Starting Grid">
    <attnum name="rows" val="{grid.rows}"/><attnum name="distance to start" val="{grid.behind_line}"/>
    <attnum name="distance between columns" val="{grid.column_gap}"/>
    <attnum name="offset within a column" val="{grid.stagger}"/>
    <attnum name="initial height" val="{grid.height}"/>
  </section>
</section>
<section name="Drivers"><attnum name="maximum number" val="40"/>{drivers}</section>
</params>"""
_DRIVER = """<section name="{place}">
  <attstr name="module" val="{robot.module}"/><attnum name="idx" val="{robot.number}"/>
</section>"""


class RobotLaps(NamedTuple):
    """A robot's name and its lap times in seconds."""

    name: str
    lap_times: tuple[float, ...]  # The first lap is from a standing start.


@cache
def best_robot(track: str, car: str = "car1-trb1") -> RobotLaps | None:
    """Returns the robot with the fastest lap in three, or None if no robot finishes in this car."""
    install = find_install()
    install.check_names([track], car)
    results = [RobotLaps(r.name, race(install, [r], track)) for r in install.robots() if r.car == car]
    finishers = [result for result in results if len(result.lap_times) == LAPS]
    return min(finishers, key=lambda result: min(result.lap_times), default=None)


def race(install: TorcsInstall, robots: Sequence[Robot], track: str) -> tuple[float, ...]:
    """Races robots in this order on the grid, each with its own car set-up.

    Returns the seconds between the leader's crossings of the line, which for a lone robot are its laps.
    """
    category = install.track_file(track).parents[1].name
    with tempfile.TemporaryDirectory() as home:  # This folder stands in for ~/.torcs.
        Path(home, "config").mkdir()
        Path(home, "config/raceengine.xml").symlink_to(install.data / "config/raceengine.xml")
        plan = Path(home, "race.xml")
        drivers = "".join(_DRIVER.format(place=i, robot=robot) for i, robot in enumerate(robots, 1))
        grid = Grid.for_cars(len(robots))
        plan.write_text(_RACE.format(track=track, category=category, laps=LAPS, grid=grid, drivers=drivers))
        libraries = install.libraries
        try:
            output = subprocess.run(
                [libraries / "torcs-bin", "-l", home, "-L", libraries, "-D", install.data, "-r", plan],
                cwd=install.data,
                env={**os.environ, "LD_LIBRARY_PATH": str(libraries / "lib")},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_RACE_SECONDS,
            ).stdout
        except subprocess.TimeoutExpired:
            return ()
    clock = [0.0, *map(float, re.findall(rb"Sim Time:\s*([\d.]+)", output))]
    return tuple(round(after - before, 2) for before, after in pairwise(clock))
