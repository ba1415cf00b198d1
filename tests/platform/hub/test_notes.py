"""Whatever a worker has to report fits the hub's format."""

import math

import numpy as np

from paceline.core.reports import Collected, Episode, Trained
from paceline.platform.hub import notes
from paceline.platform.hub.wire import SyncHeader, pack, size_limit, unpack


def test_many_episodes_with_odd_measures_are_all_counted_and_fit_an_upload():
    stats = {f"{'measure ' * 10}{i}": i / 3 for i in range(100)}
    header, arrays = SyncHeader(), {"weight": np.zeros(1)}
    episodes = [Episode(1.0, 2, {"nan": math.nan, "two\nlines": 1.0, **stats})] * 1500 + [
        Episode(math.inf, 1)
    ]
    notes.count_steps(header, Collected(0, steps=3001, episodes=episodes))
    notes.count_updates(header, Trained(1, 1, {"Q1/loss": 1.0, "broken": math.nan}))
    notes.count_updates(header, Trained(4, 3, {"Q1/loss": 5.0}))
    notes.make_fit(header)
    body = pack(arrays, header)
    received = unpack(body)[1]
    assert len(body) <= size_limit(arrays)
    assert (len(received.episodes) + received.unlisted_episodes, received.metrics) == (1501, {"Q1/loss": 4})
    assert len(received.episodes[0][2]) == 64
    assert received.episodes[0][2].items() <= stats.items()
