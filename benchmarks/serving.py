"""The speed of `paceline serve`, and the speed and the learning of simulators that call in.

python -m benchmarks.serving serve [KEY=VALUE ...]    one core answers a lone session, and then 64
python -m benchmarks.serving speed [KEY=VALUE ...]    32 CartPoles whose steps take 20 ms train a policy
python -m benchmarks.serving solve [KEY=VALUE ...]    the same until it is solved, and then a local run

The keys are those of `paceline train`.
"""

import argparse
import json
import os
import re
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil

from benchmarks.measurement import BenchmarkError
from benchmarks.runs import TOKEN, rows, start, summary

SESSIONS, SIMULATORS, STEP_SECONDS = 64, 32, 0.02
CARTPOLE = (
    "env=remote",
    "env.kwargs.port=0",
    "env.kwargs.observation={low:[-4.8,null,-0.42,null],high:[4.8,null,0.42,null]}",
    "env.kwargs.action={choices:2}",
)
Steps = list[tuple[float, float, float]]


class Client:
    """A bare socket, because an HTTP library would take more of the machine than the server does."""

    def __init__(self, port: int, session: int) -> None:
        self.link, self._session = socket.create_connection(("127.0.0.1", port)), str(session)

    def send(self, **body: Any) -> None:
        text = json.dumps(body | {"session": self._session})
        head = f"POST /act HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        self.link.sendall(f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode())

    def receive(self) -> Any:
        """Raises `EOFError` once the run has ended."""
        reply = b""
        while not reply.endswith(b"}"):
            reply += (part := self.link.recv(4096))
            if not part or reply[9:12] in (b"410", b"503"):
                raise EOFError
        if reply[9:12] != b"200":
            raise BenchmarkError(reply.decode())
        return json.loads(reply[reply.index(b"{") :])["action"]


@contextmanager
def listening(*arguments: object) -> Iterator[tuple[psutil.Popen, int]]:
    with tempfile.NamedTemporaryFile("w") as log:
        process = start(*arguments, stdout=log, stderr=subprocess.STDOUT)
        try:
            while not (found := re.search(r" at http://\S+:(\d+)", said := Path(log.name).read_text())):
                if process.poll() is not None:
                    raise BenchmarkError(said)
                time.sleep(0.1)
            yield process, int(found[1])
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()


def train(folder: Path, *overrides: str) -> None:
    if start(
        "train", f"run.dir={folder}", "wandb.mode=disabled", *overrides, stdout=subprocess.DEVNULL
    ).wait():
        raise BenchmarkError("The local run failed.")


def serve(folder: Path, overrides: list[str], seconds: float) -> None:
    if not folder.exists():
        brief = "runtime=inline", "run.steps=64", "eval.every=null"
        train(folder, "algo=sac", "env=pendulum", "algo.hidden=[256,256]", *brief, *overrides)
    with listening("serve", folder, "--port=0") as (server, port):
        ours, *_, theirs = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {ours})
        for thread in server.threads():
            os.sched_setaffinity(thread.id, {theirs})
        body = {"observation": [0.5403023, -0.8414709, 1.2345678], "reward": -1.0}
        clients, waits = [Client(port, i) for i in range(SESSIONS)], []
        for _ in range(1000):
            began = time.perf_counter()
            clients[0].send(**body)
            clients[0].receive()
            waits.append(1e3 * (time.perf_counter() - began))
        median, slow = statistics.median(waits), sorted(waits)[990]
        print(f"A lone call: {median:.2f} ms at the median, and 99% within {slow:.2f} ms")
        with selectors.DefaultSelector() as replies:
            for client in clients:
                replies.register(client.link, selectors.EVENT_READ, client)
                client.send(**body)
            answered, until = 0, time.monotonic() + seconds
            while time.monotonic() < until:
                for key, _ in replies.select():
                    key.data.receive()
                    key.data.send(**body)
                    answered += 1
        print(f"{SESSIONS} sessions: {answered / seconds:,.0f} calls a second")


def simulate(port: int, number: int, steps: Steps) -> None:
    """Plays until the run ends. For each step it notes its end, its own time and the wait before it."""
    env, client = gym.make("CartPole-v1", disable_env_checker=True), Client(port, number)
    action, seed, answered, waited = None, number, 0.0, 0.0
    try:
        while True:
            if action is None:
                client.send(observation=env.reset(seed=seed)[0].tolist())
            else:
                observation, reward, terminated, truncated, _ = env.step(action)
                time.sleep(STEP_SECONDS)
                steps.append((time.monotonic(), time.monotonic() - answered, waited))
                client.send(
                    observation=observation.tolist(),
                    reward=reward,
                    terminated=terminated,
                    truncated=truncated,
                )
            asked, action, seed = time.monotonic(), client.receive(), None
            waited = (answered := time.monotonic()) - asked
    except (EOFError, ConnectionError):
        return


@contextmanager
def called_run(folder: Path, *overrides: str) -> Iterator[tuple[psutil.Popen, Steps]]:
    steps: Steps = []
    arguments = *overrides, *CARTPOLE, f"run.dir={folder}", "wandb.mode=disabled"
    with ThreadPoolExecutor(SIMULATORS) as pool, listening("train", *arguments) as (run, port):
        jobs = [pool.submit(simulate, port, number, steps) for number in range(SIMULATORS)]
        yield run, steps
    for job in jobs:
        job.result()


def speed(folder: Path, overrides: list[str], seconds: float) -> None:
    with called_run(folder, "eval.every=null", "run.target_return=null", *overrides) as (run, steps):
        while run.poll() is None and not any(row["updates"] for row in rows(folder)):
            time.sleep(0.2)
        time.sleep(2)  # The first updates are slow, as they are recorded and checked.
        began = time.monotonic()
        time.sleep(seconds)
    _, own, waits = zip(*(step for step in steps if began < step[0] <= began + seconds), strict=True)
    shares = statistics.quantiles(waits, n=100)
    print("Calls:", ", ".join(f"{n}% within {1e3 * shares[n - 1]:.1f} ms" for n in (50, 90, 99)))
    print(
        f"{len(own) / seconds:,.0f} steps a second: {sum(own) / SIMULATORS / seconds:.1%} of their own speed"
    )


def solve(folder: Path, overrides: list[str], _: float) -> None:
    """A policy's step says when it was taken, whereas the run goes on while the simulators evaluate it."""
    goal = "run.target_return=475", "run.steps=200000"
    with called_run(folder / "remote", *goal, *overrides) as (run, _steps):
        run.wait()
    train(folder / "local", *goal, *overrides)
    for name in ("remote", "local"):
        result = summary(folder / name)
        step, score, end = (result[key] for key in ("best_step", "eval_return", "env_steps"))
        print(f"{name}: the policy of step {step:,} scores {score:.0f}, and the run ended at {end:,}")


def main() -> None:
    cases = {case.__name__: case for case in (serve, speed, solve)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=cases)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--dir", type=Path, help="where the runs are kept; by default they are removed")
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases[arguments.case](arguments.dir or Path(scratch, "run"), arguments.overrides, arguments.seconds)


if __name__ == "__main__":
    main()
