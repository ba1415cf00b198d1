"""Bundles are folders of files that appear whole or not at all, with checksums that reveal later damage."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from paceline.core.data import State
from paceline.core.errors import UsageError
from paceline.platform.storage.arrays import decode, encode
from paceline.platform.storage.atomic import PARTIAL, write_atomically, write_durably
from paceline.platform.storage.migrations import FORMAT, upgraded_manifest, upgraded_state

MANIFEST = "manifest.json"
_DAMAGE = (OSError, ValueError, KeyError, TypeError)  # Opening a damaged bundle raises one of these.


def write_file(draft: Path, name: str, state: State) -> int:
    """Writes one file of a bundle, and returns its checksum."""
    data = encode(state)
    write_durably(draft / f"{name}.safetensors", data)
    return zlib.crc32(data)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bundle:
    """A stored bundle whose files have been checked against the checksums in its manifest."""

    def __init__(self, path: Path) -> None:
        """Raises `ValueError` or `OSError` if any file is missing or differs from what was written."""
        self.path = path
        self.manifest: dict[str, Any] = json.loads((path / MANIFEST).read_text())
        if self.manifest["format"] > FORMAT:
            raise UsageError(
                f"{path} has checkpoint format {self.manifest['format']}, and this Paceline reads up to "
                f"{FORMAT}. Upgrade Paceline."
            )
        for name, checksum in self.manifest["files"].items():
            if zlib.crc32(self._file(name).read_bytes()) != checksum:
                raise ValueError(f"{name} does not match its checksum")
        self.manifest = upgraded_manifest(self.manifest, self.read)

    def read(self, name: str) -> State:
        return upgraded_state(decode(self._file(name).read_bytes()), self.manifest["format"])

    def _file(self, name: str) -> Path:
        return self.path / f"{Path(name).name}.safetensors"


class BundleSeries:
    """The bundles named `<kind>-<number>` in one folder. The newest has the highest number."""

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder = folder
        self._kind = kind

    def write(
        self, manifest: Mapping[str, object], files: Iterable[tuple[str, State]], keep: int | None
    ) -> None:
        """Adds a bundle, and removes all but the newest `keep`, if that is given."""
        with self.discarding(self.draft()) as draft:
            checksums = {name: write_file(draft, name, state) for name, state in files}
            self.commit(draft, manifest, checksums, keep)

    def draft(self) -> Path:
        """Makes a folder for the next bundle, with a random name that no other machine has by chance."""
        for abandoned in self._folder.glob(f"{self._kind}{PARTIAL}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = self._partial_path()
        draft.mkdir(parents=True)
        return draft

    @contextmanager
    def discarding(self, draft: Path) -> Iterator[Path]:
        """Removes the draft afterwards, unless it has been committed."""
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def commit(
        self, draft: Path, manifest: Mapping[str, object], checksums: dict[str, int], keep: int | None
    ) -> None:
        """Makes the draft the newest bundle, and only then removes all but the newest `keep`."""
        text = json.dumps({**manifest, "format": FORMAT, "files": checksums}, indent=1)
        write_durably(draft / MANIFEST, text.encode())
        _sync_folder(draft)
        self.adopt(draft)
        _sync_folder(self._folder)
        for path in self.paths()[:-keep] if keep else []:
            self.remove(path)

    def remove(self, path: Path) -> None:
        """Renames the bundle first, so that a kill during the removal leaves no incomplete one."""
        shutil.rmtree(path.rename(self._partial_path()), ignore_errors=True)

    def amend(self, changes: Mapping[str, object], bundle: Bundle | None = None) -> None:
        """Changes entries in the stored manifest of `bundle`, or else of the newest one."""
        path = (bundle.path if bundle else self.paths()[-1]) / MANIFEST
        write_atomically(path, json.dumps({**json.loads(path.read_text()), **changes}, indent=1))

    def newest(self, warn: Callable[[str], None]) -> Bundle | None:
        """Returns the newest intact bundle, or None if none exists. All being damaged is a `UsageError`."""
        paths = self.paths()
        for path in reversed(paths):
            try:
                return Bundle(path)
            except _DAMAGE as error:
                warn(f"Warning: {path.name} is damaged ({error}). Falling back to the one before.")
        if paths:
            raise UsageError(
                f"Every {self._kind}-* folder in {self._folder} is damaged. "
                "Restore one from a backup, or move them away to go on without them."
            )
        return None

    def intact(self) -> Iterator[Bundle]:
        """Yields the bundles that are not damaged, oldest first."""
        for path in self.paths():
            with suppress(*_DAMAGE):
                yield Bundle(path)

    def adopt(self, path: Path) -> None:
        """Makes a finished draft, or another series' bundle, the newest of this one."""
        number = max((int(own.name.rpartition("-")[2]) for own in self.paths()), default=0) + 1
        path.rename(self._folder / f"{self._kind}-{number:08d}")

    def _partial_path(self) -> Path:
        return self._folder / f"{self._kind}{PARTIAL}-{uuid.uuid4().hex[:12]}"

    def paths(self) -> list[Path]:
        """Returns the bundles' folders, oldest first."""
        return sorted(self._folder.glob(f"{self._kind}-{'[0-9]' * 8}"))
