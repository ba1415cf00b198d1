"""The racing line and its top speeds, on roads whose answers are known."""

import math

import pytest

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.line import LINE_SIZE, RacingLine
from paceline.envs.torcs.engine.road import Ground
from tests.envs.torcs.roads import circle, square


def top_speed(line, metre):
    return -line.overspeed(Telemetry(from_start=metre))


def test_on_a_circle_the_top_speed_balances_grip_and_downforce():
    line = RacingLine(circle(100 * math.tau), lambda _: Ground(3, 0, 1.1))
    top = top_speed(line, 300)
    assert top**2 / 100 == pytest.approx(1.55 * 1.1 * (9.81 + 0.002 * top**2), rel=1e-4)
    values = line.read(Telemetry(from_start=620, speed_x=top + 5, track_pos=0.5, angle=0.1))
    assert len(values) == LINE_SIZE
    assert values == pytest.approx(
        [-1, 0.5] + [0] * 5 + [2 * (top + 5) / 100] * 4 + [2 * math.tanh(0.5)] * 3, abs=1e-3
    )


@pytest.mark.parametrize("turn", [1, -1], ids=["left", "right"])
def test_a_corner_is_entered_wide_and_cut_at_its_apex(turn):
    line = RacingLine(square(turn), lambda _: Ground(0, 0, 1))
    inward = [turn * line.metres_off(Telemetry(from_start=metre)) for metre in range(989)]
    assert max(map(abs, inward)) == pytest.approx(6 - 1.5)
    assert inward[224] > 4 and inward[150] < -3.5 and inward[297] < -3.5
    assert top_speed(line, 224) > 1.1 * math.sqrt(1.55 * 9.81 / (1 / 30 - 1.55 * 0.002))


@pytest.mark.parametrize(("rise", "span", "load"), [(0.05, 4, 1), (-0.1, 12, 0.6)], ids=["dip", "crest"])
def test_the_car_must_brake_in_time_for_a_kink_in_the_road(rise, span, load):
    line = RacingLine(circle(4000), lambda metre: Ground(rise * min(abs(metre - 1000), 500), 0, 1))
    squared = load * 9.81 * span / (2 * abs(rise))  # The slope changes by twice the rise.
    assert top_speed(line, 1000) == pytest.approx(math.sqrt(squared))
    # d(v²)/ds = 2 · 1.2 · (g + 0.002 v²) has an exponential solution.
    earlier = (squared + 9.81 / 0.002) * math.exp(2 * 1.2 * 0.002 * 100) - 9.81 / 0.002
    assert top_speed(line, 900) == pytest.approx(math.sqrt(earlier), rel=2e-3)


def test_a_change_of_banking_is_a_dip_on_the_side_of_the_road_that_rises():
    line = RacingLine(square(1), lambda metre: Ground(0, -0.1 * max(0, 8 - abs(metre - 138)), 1))
    aside = -line.metres_off(Telemetry(from_start=134))
    assert aside == pytest.approx(4.5, abs=0.1)
    assert top_speed(line, 130) == pytest.approx(math.sqrt(9.81 * 4 / (0.1 * aside)), rel=1e-3)
