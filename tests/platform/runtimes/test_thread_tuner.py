"""The choice of threads, on a made-up machine whose speed for each number of threads is known."""

import pytest

from paceline.platform.runtimes.thread_tuner import ThreadTuner

QUIET, CROWDED = {1: 0.8, 2: 0.5}, {1: 0.8, 2: 3.0}


def efficiency(tuner, seconds_by_threads, groups):
    """The share of the best fixed number's speed that the tuner gets."""
    total = 0
    for _ in range(groups):
        total += seconds_by_threads[tuner.threads]
        tuner.note_group(seconds_by_threads[tuner.threads], 100)
    return groups * min(seconds_by_threads.values()) / total


@pytest.mark.parametrize("machine", [QUIET, CROWDED, {1: 4, 2: 2, 4: 1, 8: 5}, {1: 2, 2: 1, 3: 4}, {1: 1}])
def test_it_settles_on_the_fastest_number(machine):
    assert efficiency(ThreadTuner(max(machine)), machine, 3000) > 0.96


def test_it_gives_a_core_up_at_once_and_takes_it_back_later():
    tuner = ThreadTuner(2)
    efficiency(tuner, QUIET, 5)
    assert tuner.threads == 2
    efficiency(tuner, CROWDED, 3)
    assert tuner.threads == 1
    assert efficiency(tuner, QUIET, 400) > 0.9
