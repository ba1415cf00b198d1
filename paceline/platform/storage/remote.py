"""Keeps a local folder in sync with a folder in object storage, through fsspec."""

import contextlib
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import fsspec

from paceline.core.errors import RunError, UsageError
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.storage.atomic import PARTIAL
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import MANIFEST

LEASE = ".lease"
LEASE_SECONDS = 3.0


class _Replaced(Exception):
    """A checkpoint was removed while it was being downloaded, so there is a newer one."""


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def _upload_order(name: str) -> tuple[bool, bool, bool, bool]:
    """Puts checkpoints first, because a run that is being stopped may have only seconds and long logs."""
    return (
        name == "summary.json",
        not name.startswith("checkpoints/"),
        "/state-" not in name,
        name.endswith(MANIFEST),
    )


def _size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def _hard_links(folder: Path) -> Iterator[dict[str, Path]]:
    """Yields a hard link to each file, by name, so that pruning a checkpoint cannot break its upload."""
    while True:
        with tempfile.TemporaryDirectory(PARTIAL, dir=folder) as scratch:
            try:
                links = {name: Path(scratch, str(number)) for number, name in enumerate(_files_in(folder))}
                for name, link in links.items():
                    os.link(folder / name, link)
            except FileNotFoundError:  # A checkpoint was just pruned, so the list may lack a newer one.
                continue
            yield links
            return


def _files_in(folder: Path, prefix: str = "") -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if PARTIAL in entry.name or entry.is_symlink():
            continue
        if entry.is_dir():
            yield from _files_in(Path(entry), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name


class RemoteFolder:
    """A folder in object storage, copied to and from a local one. Its methods block on the object store."""

    def __init__(self, uri: str, local: Path) -> None:
        self.name = hide_secrets(uri)
        self.answered = time.monotonic()
        """The time at which the object store last completed a request, by `time.monotonic`."""
        self._local = local
        self._owner = uuid.uuid4().hex
        self._uploaded: dict[str, tuple[int, int] | None] = {}
        try:
            self._store, self._root = fsspec.core.url_to_fs(
                uri, use_listings_cache=False, skip_instance_cache=True
            )
        except (ImportError, ValueError) as error:
            remedy = "pip install '.[s3]'" if uri.startswith("s3://") else "install fsspec's package for it"
            raise UsageError(
                f"Cannot open {self.name}: {error}. In your Paceline checkout, {remedy}."
            ) from None

    def download(self, skip: tuple[str, ...]) -> None:
        """Downloads every file whose name does not start with a prefix in `skip`."""
        with self._as_usage_error():
            while True:
                with contextlib.suppress(_Replaced):
                    return self._download_listed(skip)

    def _download_listed(self, skip: tuple[str, ...]) -> None:
        names = [path.removeprefix(f"{self._root}/") for path in self._store.find(self._root)]
        # The newest states come first, because a run that is going on soon replaces them.
        for name in sorted(
            names, key=lambda name: (name.startswith("checkpoints/state-"), name), reverse=True
        ):
            if name.startswith((LEASE, *skip)) or ".." in Path(name).parts or self._uploaded.get(name):
                continue
            # A bundle whose manifest never arrived is left out, and removed by the next upload.
            if name.startswith("checkpoints/") and f"{name.rpartition('/')[0]}/{MANIFEST}" not in names:
                self._uploaded[name] = None
                continue
            (path := self._local / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                self._store.get_file(f"{self._root}/{name}", str(path))
            except FileNotFoundError:
                if not name.startswith("checkpoints/"):
                    raise
                shutil.rmtree(path.parent)
                raise _Replaced from None
            self._uploaded[name] = _size_and_mtime(path)

    def upload(self, skip: tuple[str, ...] = ()) -> None:
        """Uploads the local changes. Raises `OSError` if the object store fails.

        A manifest is uploaded after its bundle's files, and deleted before them.
        """
        try:
            if not self._holds_lease():
                raise RunError(f"Another run has taken over {self.name}, so this one stops writing to it.")
            with _hard_links(self._local) as present:
                for name in sorted(present, key=_upload_order):
                    if not name.startswith(skip) and self._uploaded.get(name) != (
                        stamp := _size_and_mtime(present[name])
                    ):
                        self._store.put_file(str(present[name]), f"{self._root}/{name}")
                        self._uploaded[name], self.answered = stamp, time.monotonic()
            for name in sorted(self._uploaded.keys() - present, key=lambda name: not name.endswith(MANIFEST)):
                self._store.rm_file(f"{self._root}/{name}")
                del self._uploaded[name]
        except RunError:
            raise
        except Exception as error:  # Each store's client has exceptions of its own.
            raise OSError(f"cannot write to {self.name}: {error}") from error

    @contextlib.contextmanager
    def lease(self) -> Iterator[None]:
        """Keeps other runs from writing to the folder.

        Object stores have no locks, so the writer keeps rewriting a lease file. A lease that stops changing
        belongs to a dead run, and is taken over.
        """
        with self._as_usage_error():
            if found := self._read_lease():
                for _ in range(8):
                    time.sleep(LEASE_SECONDS / 2)
                    if self._read_lease() not in (found, b""):
                        raise UsageError(
                            f"Another run is writing to {self.name}. Stop it, or choose another run.dir."
                        )
            self._write_lease()
        done = threading.Event()
        renewal = threading.Thread(target=self._renew, args=[done], daemon=True)
        renewal.start()
        try:
            yield
        finally:
            done.set()
            renewal.join(LEASE_SECONDS)
            with contextlib.suppress(Exception):  # A lease that is left behind only delays the next run.
                in_background(self._release).result(LEASE_SECONDS)

    def _release(self) -> None:
        if self._holds_lease():
            self._store.rm_file(f"{self._root}/{LEASE}")

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS):
            with contextlib.suppress(Exception):  # If the store is down, `upload` raises the error.
                if self._holds_lease():
                    self._write_lease()

    def _holds_lease(self) -> bool:
        return self._read_lease().startswith(self._owner.encode())

    def _read_lease(self) -> bytes:
        try:
            return self._store.cat_file(f"{self._root}/{LEASE}")
        except FileNotFoundError:
            return b""

    def _write_lease(self) -> None:
        self._store.pipe_file(f"{self._root}/{LEASE}", f"{self._owner} {time.time()}".encode())
        self.answered = time.monotonic()

    @contextlib.contextmanager
    def _as_usage_error(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except Exception as error:  # Each store's client has exceptions of its own.
            raise UsageError(
                f"Cannot use {self.name}: {error}. Check that the bucket exists and that its "
                "credentials are in the environment."
            ) from error
