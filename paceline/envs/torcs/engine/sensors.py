"""The sensors that an observation can hold, by their SCR names, and how each is scaled."""

from typing import NamedTuple

from paceline.envs.torcs.engine.backend import KMH, RANGE_ANGLES
from paceline.envs.torcs.engine.edges import EDGES_SIZE
from paceline.envs.torcs.engine.geometry import CURVATURE_WINDOWS, MAX_RANGE
from paceline.envs.torcs.engine.line import LINE_SIZE
from paceline.envs.torcs.engine.road import ROAD_SIZE
from paceline.envs.torcs.engine.traffic import LANES_SIZE, OPENINGS_SIZE, RIVALS_SIZE, SECTORS


class Sensor(NamedTuple):
    """How many values a sensor gives, where they come from and how they are scaled."""

    size: int
    unit: float  # A reading of this much, in SCR's units, is observed as 1.
    field: str | None = None  # This field of `Telemetry` holds the reading, if any does.
    to_scr: float = 1.0  # This factor converts the field to SCR's units.


SCR_SENSORS = {
    "angle": Sensor(1, 1, "angle"),
    "curLapTime": Sensor(1, 100, "lap_time"),
    "damage": Sensor(1, 10_000, "damage"),
    "distFromStart": Sensor(1, 5_000, "from_start"),
    "distRaced": Sensor(1, 10_000, "distance"),
    "fuel": Sensor(1, 100, "fuel"),
    "gear": Sensor(1, 6, "gear"),
    "lastLapTime": Sensor(1, 100, "last_lap_time"),
    "opponents": Sensor(SECTORS, MAX_RANGE),
    "racePos": Sensor(1, 1, "place"),
    "rpm": Sensor(1, 10_000, "rpm"),
    "speedX": Sensor(1, 200, "speed_x", KMH),
    "speedY": Sensor(1, 30, "speed_y", KMH),
    "speedZ": Sensor(1, 30, "speed_z", KMH),
    "track": Sensor(len(RANGE_ANGLES), MAX_RANGE),
    "trackPos": Sensor(1, 1, "track_pos"),
    "wheelSpinVel": Sensor(4, 170),
    "z": Sensor(1, 1),
    "focus": Sensor(5, MAX_RANGE),
}
SIMULATOR_SENSORS = {
    "curvature": Sensor(len(CURVATURE_WINDOWS), 1 / 50),
    "yawRate": Sensor(1, 1),
    "wheelSlip": Sensor(4, 0.25),
    "road": Sensor(ROAD_SIZE, 1),
    "line": Sensor(LINE_SIZE, 1),
    "edges": Sensor(EDGES_SIZE, 1),
    "rivals": Sensor(RIVALS_SIZE, 1),
    "lanes": Sensor(LANES_SIZE, 1),
    "openings": Sensor(OPENINGS_SIZE, 1),
}
SENSORS = {**SCR_SENSORS, **SIMULATOR_SENSORS, "lastSteer": Sensor(1, 1)}

GYM_TORCS_UNITS = {"speedX": 50, "speedY": 50, "speedZ": 50, "rpm": 1, "wheelSpinVel": 1}
