"""Where compiled updates are kept between runs."""

import hashlib
import os
import platform
import shutil
from contextlib import suppress
from pathlib import Path

import torch

from paceline.core.cache import cache_folder
from paceline.learners.execution.compiling.program import Program
from paceline.learners.execution.compiling.tracing import Trace

CHECKSUM = "checksum"


def place_of(trace: Trace, threads: int, device: torch.device) -> Path:
    """Returns the folder for a trace's compiled form. Its name covers all that shapes the machine code."""
    gpu = torch.cuda.get_device_name() if device.type == "cuda" else None
    machine = platform.machine(), platform.libc_ver(), sorted(torch.cpu.get_capabilities().items()), gpu
    compiler = (
        torch.__version__,
        torch.version.git_version,
        Path(__file__).with_name("compiler.py").read_text(),
    )
    name = hashlib.sha256(repr((trace, threads, machine, compiler)).encode()).hexdigest()
    return cache_folder("compiled") / name


def store(package: Path, place: Path) -> None:
    """Moves a package into the cache, unpacked, since torch would unpack it anew in every run."""
    shutil.unpack_archive(package, package.parent, "zip")
    unpacked = package.with_suffix("")
    (unpacked / CHECKSUM).write_text(_checksum(unpacked))
    with suppress(OSError):  # Another run may have put the same there meanwhile.
        unpacked.rename(place)


def load(program: Program, place: Path) -> bool:
    """Returns whether the place held the program's compiled form. If it did not, it is left free for that."""
    place.parent.mkdir(0o700, parents=True, exist_ok=True)
    if (status := place.parent.stat()).st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {place.parent}, whose contents a run would execute")
    if not place.exists():
        return False
    with suppress(OSError, RuntimeError):
        if (place / CHECKSUM).read_text() == _checksum(place):  # Loading a damaged library could end the run.
            program.load(place)
            return True
    shutil.rmtree(place, ignore_errors=True)
    return False


def _checksum(folder: Path) -> str:
    files = sorted(path for path in (folder / "data").rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
