"""Fills in the notes that a worker sends to its hub, with only what the hub's format can hold."""

from collections.abc import Mapping
from itertools import islice

from paceline.core.reports import Collected, Trained
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.hub.wire import (
    HEADER_BYTES,
    LARGEST_NUMBER,
    MAX_EPISODES,
    MAX_NAME_LENGTH,
    MAX_NAMES,
    MAX_TEXT_LENGTH,
    SyncHeader,
)


def count_steps(header: SyncHeader, report: Collected) -> None:
    listed = [
        (e.score, e.length, _numbers(e.stats)) for e in report.episodes if abs(e.score) <= LARGEST_NUMBER
    ]
    header.steps += report.steps
    header.acting_seconds += report.busy_seconds
    header.unlisted_episodes += len(report.episodes) - len(listed)
    header.episodes.extend(listed)
    _keep_newest_episodes(header, MAX_EPISODES)


def count_updates(header: SyncHeader, report: Trained) -> None:
    header.updates += report.updates
    header.learning_seconds += report.busy_seconds
    if header.since:
        header.since.updates += report.updates
    share, earlier = report.updates / header.updates, header.metrics
    means = {
        name: share * value + (1 - share) * earlier.get(name, value)
        for name, value in _numbers(report.metrics).items()
    }
    header.metrics = _numbers(earlier | means)


def make_fit(header: SyncHeader) -> None:
    """Stops listing the oldest episodes, if their measures make the note too long for an upload."""
    while header.episodes and len(header.model_dump_json().encode()) > HEADER_BYTES // 2:
        _keep_newest_episodes(header, len(header.episodes) // 2)


def sendable_warnings(warnings: Mapping[str, str]) -> dict[str, str]:
    return {
        one_line(topic, MAX_NAME_LENGTH): one_line(text)
        for topic, text in islice(warnings.items(), MAX_NAMES)
    }


def one_line(text: str, length: int = MAX_TEXT_LENGTH) -> str:
    """Returns the beginning of the text, without secrets and without characters that cannot be printed."""
    return "".join(letter if letter.isprintable() else " " for letter in hide_secrets(text)[:length])


def _keep_newest_episodes(header: SyncHeader, count: int) -> None:
    dropped = max(0, len(header.episodes) - count)
    header.unlisted_episodes += dropped
    del header.episodes[:dropped]


def _numbers(values: Mapping[str, float]) -> dict[str, float]:
    usable = (
        (name, float(value))
        for name, value in values.items()
        if abs(value) <= LARGEST_NUMBER and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()
    )
    return dict(islice(usable, MAX_NAMES))
