"""Leaves a record of a run that fails before it has opened its folder, so that the pages can show why."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from paceline.core.errors import RunError, UsageError
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.storage.folder import locate, open_for_writing
from paceline.platform.storage.remote import is_remote


def describe_error(error: BaseException) -> str:
    """Returns the message of one of Paceline's own errors, or the type, message and traceback of another."""
    text = str(error)
    if not isinstance(error, RunError | UsageError):
        text = f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error))}"
    return hide_secrets(text)


@contextmanager
def recording_failure(run_dir: object, refusals_too: bool = False) -> Iterator[None]:
    """Writes the block's error into a summary in `run_dir`, unless that folder already holds a run."""
    try:
        yield
    except Exception as error:
        is_local = run_dir and isinstance(run_dir, str) and not is_remote(run_dir)
        if is_local and (refusals_too or not isinstance(error, UsageError)):
            location = locate(str(run_dir), "")
            with suppress(UsageError, OSError), open_for_writing(location, resume=False) as folder:
                folder.write_summary({"status": "failed", "error": describe_error(error)})
        raise
