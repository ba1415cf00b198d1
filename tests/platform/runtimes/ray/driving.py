"""Turns a Ray runtime by hand, so that a test can act between its steps."""

import math
import time

import psutil

from paceline.core.reports import Collected, Notice, Trained
from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.planning.resolve import resolve
from tests.support import processes
from tests.support.commands import TINY


def plan_for(*overrides):
    command = parse_command_line([*TINY, "actors.count=1", "replay.shards=1", *overrides])
    return resolve(plain_values(compose(command, command.overrides)))


def workers(kind, parent=None):
    """The live processes of one class of worker, oldest first, among those this test started."""
    return processes.workers(parent or psutil.Process(), kind)


class Drive:
    def __init__(self, runtime):
        self.runtime = runtime
        self.steps = self.updates = self.version = 0
        self.collected, self.notices, self.versions, self.trained = [], [], [], []
        runtime.start(None, 0)

    def until(self, condition, steps=math.inf):
        deadline = time.monotonic() + 150
        while not condition():
            assert time.monotonic() < deadline, [notice.text for notice in self.notices]
            for report in self.runtime.advance(self.steps, steps - self.steps):
                match report:
                    case Collected():
                        self.steps += report.steps
                        self.collected.append(report)
                    case Trained():
                        self.trained.append(report)
                        self.updates += report.updates
                        self.version = report.version
                        self.versions.append(report.version)
                    case Notice():
                        self.notices.append(report)

    def more_updates(self, count=20):
        goal = self.updates + count
        self.until(lambda: self.updates >= goal)

    def finish_at(self, steps):
        self.until(lambda: self.steps >= steps and self.runtime.settled, steps)

    def said(self, text):
        return any(text in notice.text for notice in self.notices)

    @property
    def restarted(self):
        return [notice.restarted for notice in self.notices if notice.restarted]
