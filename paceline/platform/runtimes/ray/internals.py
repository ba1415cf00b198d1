"""The only module that uses names which Ray does not document. Nothing fails if one of them is gone."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

CLUSTER_SWITCH = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keeps a Ray that starts within this block off the network.

    Ray reads the environment variable once, on import. This process has already imported Ray, so Ray's copy
    of the value is changed too.
    """
    with mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"), ExitStack() as stack:
        with suppress(AttributeError, ImportError):
            stack.enter_context(mock.patch(CLUSTER_SWITCH, False))
        yield


def in_submitted_job() -> bool:
    """Returns whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
