"""The offsets of the struct fields that Paceline uses, as TORCS 1.3.7 lays them out on 64-bit Linux.

The simulator checks these offsets when it starts.
"""

from ctypes import CFUNCTYPE, POINTER, Structure, c_char, c_double, c_float, c_int, c_void_p, sizeof

from paceline.core.errors import UsageError

RIGHT_TURN, LEFT_TURN, STRAIGHT = 1, 2, 3


def check(matches: bool, what: str) -> None:
    """Raises a `UsageError` about the struct layout unless `matches` is true. `what` names the field."""
    if not matches:
        raise UsageError(
            f"This TORCS has a different struct layout from version 1.3.7 on x86-64 ({what} reads wrong). "
            "Install Debian's `torcs` package, or reach this build over the network with backend='scr'."
        )


def _fields(size: int, **placed: tuple[int, type]) -> list[tuple[str, type]]:
    """Turns `name=(offset, type)` pairs into `_fields_`, with padding in place of the unused fields."""
    fields: list[tuple[str, type]] = []
    end = 0
    for name, (offset, kind) in placed.items():
        fields += [(f"_before_{name}", c_char * (offset - end)), (name, kind)]
        end = offset + sizeof(kind)
    return [*fields, ("_rest", c_char * (size - end))]


class Surface(Structure):
    """The first fields of TORCS's struct for a kind of ground."""

    _fields_ = _fields(20, friction=(16, c_float))


class Segment(Structure):
    """TORCS's struct for a segment of track, which is a straight or an arc of constant radius."""


Segment._fields_ = _fields(
    264,
    kind=(12, c_int),
    length=(24, c_float),
    width=(28, c_float),
    from_start=(40, c_float),
    radius=(44, c_float),
    arc=(56, c_float),
    center=(60, c_float * 2),
    start_right=(84, c_float * 2),
    heading=(120, c_float),
    surface=(200, POINTER(Surface)),
    next=(232, POINTER(Segment)),
)


class Track(Structure):
    """TORCS's struct for a whole track."""

    _fields_ = _fields(
        248,
        parameters=(24, c_void_p),
        segment_count=(48, c_int),
        length=(56, c_float),
        width=(60, c_float),
        last_segment=(144, c_void_p),
    )


class TrackPosition(Structure):
    """TORCS's struct for a position, relative to the segment that it lies on."""

    _fields_ = _fields(
        32,
        segment=(0, c_void_p),
        to_start=(12, c_float),  # The unit is metres on a straight and radians in a turn.
        to_right=(16, c_float),
        to_middle=(20, c_float),  # The offset is positive to the left.
    )


class Wheel(Structure):
    """TORCS's struct for the state of one wheel."""

    _fields_ = _fields(88, spin=(24, c_float))


class Car(Structure):
    """TORCS's struct for a car, which holds its description, its state and the driver's commands."""

    _fields_ = _fields(
        2672,
        index=(0, c_int),
        name=(4, c_char * 32),
        team=(36, c_char * 32),
        model=(68, c_char * 32),
        skill=(144, c_int),
        body_length=(160, c_float),
        rear_wheel_radius=(272, c_float),
        x=(328, c_float),
        y=(332, c_float),
        z=(336, c_float),
        pitch=(344, c_float),
        yaw=(348, c_float),
        speed_x=(352, c_float),
        speed_y=(356, c_float),
        speed_z=(360, c_float),
        yaw_rate=(372, c_float),
        position=(544, TrackPosition),
        flags=(576, c_int),
        laps_begun=(736, c_int),
        laps_left=(744, c_int),
        place=(748, c_int),
        progress=(784, c_float),  # These are the metres past the start line, over all laps.
        from_start=(788, c_float),
        driver_parameters=(840, c_void_p),
        parameters=(848, c_void_p),
        robot_number=(856, c_int),
        robot_module=(860, c_char * 32),
        wheels=(896, Wheel * 4),
        gear=(1344, c_int),
        fuel=(1348, c_float),
        engine_speed=(1352, c_float),  # The unit is rad/s.
        red_line=(1356, c_float),
        gear_ratios=(1380, c_float * 10),  # The ratios start with reverse, neutral and first gear.
        collisions=(1460, c_int),  # The physics sets these flags, and never clears them.
        damage=(1496, c_int),
        steer_command=(1536, c_float),
        accel_command=(1540, c_float),
        brake_command=(1544, c_float),
        clutch_command=(1548, c_float),
        gear_command=(1552, c_int),
    )


class Situation(Structure):
    """TORCS's struct for the state of a race, which holds the clock and the cars."""

    _fields_ = _fields(
        64,
        car_count=(0, c_int),
        laps=(4, c_int),
        race_state=(8, c_int),
        race_type=(12, c_int),
        damage_limit=(16, c_int),
        since_robots_drove=(32, c_double),
        time=(40, c_double),
        cars=(56, POINTER(POINTER(Car))),
    )


class Screen(Structure):
    """The first fields of the renderer's object for one pane of a split screen."""

    _fields_ = _fields(264, camera=(192, c_void_p), width=(252, c_int), height=(256, c_int))


class RaceInfo(Structure):
    """TORCS's struct for the race manager, from which the physics takes the track."""

    _fields_ = _fields(400, track=(16, POINTER(Track)))


class RobotInterface(Structure):
    """TORCS's struct for the functions of one robot. Each takes the robot's number first."""

    _fields_ = _fields(
        56,
        new_track=(0, CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        new_race=(8, CFUNCTYPE(None, c_int, c_void_p, c_void_p)),
        drive=(24, CFUNCTYPE(None, c_int, c_void_p, c_void_p)),
        shut_down=(40, CFUNCTYPE(None, c_int)),
    )


class ModuleEntry(Structure):
    """TORCS's struct for one of the ten robots that a module can offer."""

    _fields_ = _fields(40, connect=(16, CFUNCTYPE(c_int, c_int, POINTER(RobotInterface))), number=(28, c_int))
