"""A hundred simulated workers upload to and download from one hub on loopback, as fast as it answers.

python -m benchmarks.hub_load [--workers 100] [--seconds 30]
"""

import argparse
import http.client
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors.numpy

from benchmarks.measurement import BenchmarkError
from benchmarks.runs import TOKEN, hub
from paceline.platform.hub.wire import SyncHeader, pack, unpack


def call(connection: http.client.HTTPConnection, method: str, path: str, body: bytes | None = None) -> bytes:
    connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}"})
    response = connection.getresponse()
    if response.status != 200:
        raise BenchmarkError(f"{path} answered {response.status}: {response.read()!r}")
    return response.read()


def work(address: str, name: str, until: float) -> int:
    connection, uploads = http.client.HTTPConnection(address, timeout=60), 0
    arrays = safetensors.numpy.load(call(connection, "GET", "/download"))
    body = pack(
        arrays, SyncHeader(worker=name, steps=100, updates=10, episodes=[(100.0, 100)], metrics={"loss": 1.0})
    )
    while time.monotonic() < until:
        call(connection, "POST", "/upload", body)
        call(connection, "GET", "/download")
        uploads += 1
    return uploads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        hub(Path(folder, "hub"), "experiment=td3_pendulum") as (process, url),
    ):
        address, began, memory = url.removeprefix("http://"), time.monotonic(), []
        with ThreadPoolExecutor(arguments.workers) as pool:
            jobs = [
                pool.submit(work, address, f"worker {i}", began + arguments.seconds)
                for i in range(arguments.workers)
            ]
            for _ in range(6):
                time.sleep(arguments.seconds / 6)
                memory.append(process.memory_info().rss / 1e6)
            uploads = sum(job.result() for job in jobs)
        seconds = time.monotonic() - began
        target = call(http.client.HTTPConnection(address), "GET", "/download")
        merges = unpack(target)[1].version
    print(f"{uploads / seconds:,.0f} uploads a second of {len(target) / 1e3:,.0f} kB, each with a download")
    print(f"{uploads:,} sent, {merges:,} merged; hub MB: {', '.join(f'{size:.0f}' for size in memory)}")


if __name__ == "__main__":
    main()
