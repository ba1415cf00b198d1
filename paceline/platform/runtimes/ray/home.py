"""An embedded Ray starts with a private HOME and with stop signals blocked. This undoes both in a worker."""

import os
import signal
import threading

REAL_HOME_VARIABLE = "PACELINE_REAL_HOME"
SHIELDED_SIGNALS = signal.SIGTERM, signal.SIGHUP


def restore_home() -> None:
    """Call this before any of the user's code, so that environments find the user's files."""
    if REAL_HOME_VARIABLE in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME_VARIABLE]
        _shield_only_this_process()


def _shield_only_this_process() -> None:
    """Ignores the stop signals in a way that no child inherits, so that a simulator can be ended."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    if signal.SIGTERM in blocked and threading.current_thread() is threading.main_thread():
        for number in SHIELDED_SIGNALS:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=_obey_signals)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SHIELDED_SIGNALS)


def _obey_signals() -> None:
    for number in SHIELDED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
