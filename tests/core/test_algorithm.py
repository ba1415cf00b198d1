"""Schedules."""

import pytest

from paceline.core.algorithm import ReplayNeeds


def test_beta_rises_to_one_and_stays():
    needs = ReplayNeeds(1, beta_start=0.4, beta_steps=100)
    assert [needs.beta(steps) for steps in (0, 50, 100, 999)] == pytest.approx([0.4, 0.7, 1, 1])
