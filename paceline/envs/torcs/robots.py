"""Lap times of TORCS's built-in robots, measured by racing each alone in TORCS's own console mode."""

import os
import re
import subprocess
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from paceline.envs.torcs.engine.install import TorcsInstall, find_install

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
    <attnum name="rows" val="1"/><attnum name="distance to start" val="25"/>
    <attnum name="initial height" val="0.2"/>
  </section>
</section>
<section name="Drivers"><attnum name="maximum number" val="1"/><section name="1">
  <attstr name="module" val="{module}"/><attnum name="idx" val="{index}"/>
</section></section>
</params>"""


class RobotLaps(NamedTuple):
    """A robot's name and its lap times in seconds."""

    name: str
    lap_times: tuple[float, ...]  # The first lap is from a standing start.


class Robot(NamedTuple):
    """One of TORCS's built-in drivers, which TORCS knows by its module and its number in that module."""

    name: str
    module: str
    number: int


@cache
def best_robot(track: str, car: str = "car1-trb1") -> RobotLaps | None:
    """Returns the robot with the fastest lap in three, or None if no robot finishes in this car."""
    install = find_install()
    install.check_names([track], car)
    results = [RobotLaps(robot.name, race(install, robot, track)) for robot in robots_of(install, car)]
    finishers = [result for result in results if len(result.lap_times) == LAPS]
    return min(finishers, key=lambda result: min(result.lap_times), default=None)


def robots_of(install: TorcsInstall, car: str) -> list[Robot]:
    """Returns the installed robots that drive this car."""
    robots = []
    for module in sorted(path.stem for path in install.libraries.glob("drivers/*/*.so")):
        description = install.data / "drivers" / module / f"{module}.xml"
        if module == "human" or not description.is_file():
            continue
        # These files name external DTDs and mix encodings, which a strict XML parser refuses.
        text = description.read_text(errors="replace")
        for number, entry in re.findall(r'<section name="(\d+)">(.*?)</section>', text, re.DOTALL):
            fields = dict(re.findall(r'name="([^"]*)"\s+val="([^"]*)"', entry))
            if fields.get("car name") == car:
                robots.append(Robot(fields.get("name", f"{module} {number}"), module, int(number)))
    return robots


def race(install: TorcsInstall, robot: Robot, track: str) -> tuple[float, ...]:
    """Races a robot alone, with its own car set-up, and returns the times of the laps that it completes."""
    category = install.track_file(track).parents[1].name
    with tempfile.TemporaryDirectory() as home:  # This folder stands in for ~/.torcs.
        Path(home, "config").mkdir()
        Path(home, "config/raceengine.xml").symlink_to(install.data / "config/raceengine.xml")
        plan = Path(home, "race.xml")
        plan.write_text(
            _RACE.format(track=track, category=category, laps=LAPS, module=robot.module, index=robot.number)
        )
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
