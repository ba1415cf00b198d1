"""The HTTP client through which a worker talks to its hub."""

import io
from typing import Any
from urllib.parse import urlparse

import requests

from paceline.core.errors import UsageError
from paceline.platform.hub.wire import (
    HEADER_BYTES,
    Arrays,
    BadWeights,
    SyncHeader,
    check_fit,
    pack,
    parse_note,
    size_limit,
    unpack,
)
from paceline.web.access import TOKEN_VARIABLE
from paceline.web.log_reader import parse_object

TIMEOUTS = (5.0, 15.0)
"""The seconds allowed to connect or send a block, and the seconds allowed between received bytes."""
ASSIGNMENT_BYTES = 64 << 20  # The spaces in it may list a bound for each of their entries.


class Unreachable(Exception):
    """The hub gave no usable answer, and a later attempt may succeed."""


class Reassigned(Exception):
    """The hub was started with other settings, or another hub has taken its address."""


class HubClient:
    """Calls a hub's routes. A call raises `Unreachable` if a retry may help, and `UsageError` if not."""

    def __init__(self, url: str, token: str) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            parts = urlparse(self.url)
            usable = (
                parts.scheme in ("http", "https")
                and parts.hostname
                and parts.port != 0
                and not parts.username
            )
        except ValueError:
            usable = False
        if not usable:
            raise UsageError("The hub's address should look like http://HOST:PORT or https://HOST.")
        self._session, self._token = requests.Session(), token
        self._session.auth = self._sign  # An entry in ~/.netrc would override a plain header.

    def assignment(self) -> dict[str, Any]:
        """Returns the hub's description of what its workers should train."""
        assignment = parse_object(self._call("GET", "/task", ASSIGNMENT_BYTES))
        if not assignment:
            raise Unreachable("it does not answer like a hub")
        return assignment

    def check_assignment(self, followed: str | None) -> None:
        """Raises `Reassigned` unless the hub's assignment still has this id."""
        if self.assignment().get("id", "") != followed:
            raise Reassigned

    def download(self, like: Arrays, followed: str | None) -> tuple[Arrays, SyncHeader]:
        """Returns the target weights, which have the names, shapes and types of `like`."""
        body = self._call("GET", "/download", size_limit(like))
        try:
            arrays, header = unpack(body)
            if header.assignment != followed:
                raise Reassigned
            check_fit(arrays, like)
        except BadWeights as error:  # The cause may well be a login page or a dropped connection.
            raise Unreachable(f"its weights do not fit: {error}") from None
        return arrays, header

    def upload(self, arrays: Arrays, header: SyncHeader) -> None:
        try:
            self._call("POST", "/upload", HEADER_BYTES, pack(arrays, header))
        except UsageError:
            self.check_assignment(header.assignment)  # The weights of another assignment need not fit.
            raise

    def report(self, header: SyncHeader) -> SyncHeader:
        """Tells the hub that the worker is there. The reply has the hub's `steps` and `finished`."""
        try:
            return parse_note(self._call("POST", "/report", HEADER_BYTES, header.model_dump_json().encode()))
        except BadWeights:
            raise Unreachable("it does not answer like a hub") from None

    def leave(self, header: SyncHeader) -> None:
        self._call("POST", "/leave", HEADER_BYTES, header.model_dump_json().encode())

    def _call(self, method: str, path: str, limit: int, sent: bytes | None = None) -> bytes:
        # A file is sent in blocks that are timed one by one, so a slow connection does not time out.
        body, data = bytearray(), io.BytesIO(sent) if sent else None
        try:
            with self._session.request(
                method, self.url + path, data=data, timeout=TIMEOUTS, stream=True, allow_redirects=False
            ) as response:
                for chunk in response.iter_content(1 << 16):
                    body += chunk
                    if len(body) > limit:
                        raise Unreachable(f"its answer has more than {limit:,} bytes")
        except requests.RequestException as error:
            raise Unreachable(type(error).__name__) from None
        if response.status_code == 401:
            raise UsageError(
                f"The hub at {self.url} refuses the token. Set {TOKEN_VARIABLE} to the hub's token."
            )
        if response.status_code == 409:
            raise Reassigned
        if response.status_code == 413 and sent:
            raise UsageError(
                f"An upload of {len(sent):,} bytes is too large for {self.url}. If a proxy stands before the "
                "hub, raise its limit, which is client_max_body_size in nginx."
            )
        if response.status_code == 400:
            detail = parse_object(bytes(body)).get("detail", "status 400")
            raise UsageError(f"The hub refuses this worker's weights: {detail!r} Join it with a new run.dir.")
        if response.status_code != 200:
            raise Unreachable(f"status {response.status_code}")
        return bytes(body)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
