import math
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.sensors import SCR_SENSORS
from paceline.envs.torcs.scr import messages as scr
from tests.envs.torcs.drivers import play
from tests.envs.torcs.support import SERVER, all_end
from tests.support.commands import ROOT

GREETING = b"SCR(init -90 -75 -60 -45 -30 -20 -15 -10 -5 0 5 10 15 20 30 45 60 75 90)"
MALFORMED = [
    b"",
    b"\xff\xfe\x00",
    b"(((",
    b")(accel",
    b"(accel)",
    b"(accel fast)",
    b"(steer nan)(gear inf)(trackPos 1e999)",
    b"(track 1 2 3)",
    b"SCR(init)",
    b"(a " * 20_000,
]


@pytest.fixture
def udp(closing):
    def bound():
        connection = closing(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        connection.bind(("127.0.0.1", 0))
        connection.settimeout(20)
        return connection

    return bound


def ask(driver, datagram):
    driver.send(datagram)
    return driver.recv(scr.MAX_DATAGRAM)


def greet(driver, server):
    driver.connect(("127.0.0.1", server.port))
    assert ask(driver, GREETING) == b"***identified***\0"
    return driver.recv(scr.MAX_DATAGRAM)


def test_parse_keeps_the_good_groups():
    datagram = b"SCR(accel 1)(steer left)(brake nan)( focus -90 .5 1e1 )(gear 2\0"
    assert scr.parse(datagram) == {"accel": [1], "focus": [-90, 0.5, 10]}


@given(st.binary() | st.text("() a1e9.-nif\0").map(str.encode))
def test_parse_gives_only_finite_numbers_whatever_it_reads(datagram):
    assert all(math.isfinite(value) for values in scr.parse(datagram).values() for value in values)


def test_our_client_laps_against_the_server_as_the_simulator_does(serve, make):
    env = make(backend="scr", port=serve("--track", "e-track-5").port, laps=1)
    local = make(track="e-track-5", start="standing", laps=1)
    info = play(env)[-1][4]
    assert info["end"] == "laps"
    assert info["lap_times"] == pytest.approx(play(local)[-1][4]["lap_times"], rel=0.03)  # Gears differ.
    np.testing.assert_allclose(env.reset()[0], local.reset()[0], atol=1e-5)


def test_the_server_speaks_scr(serve, udp):
    server, driver = serve("--track", "b-speedway"), udp()
    first = greet(driver, server)
    sensors = scr.parse(first)
    assert first.endswith(b")\0")
    sizes = {"opponents": 36, "track": 19, "wheelSpinVel": 4, "focus": 5}
    assert all(len(sensors[name]) == sizes.get(name, 1) for name in SCR_SENSORS)
    assert sensors["track"][0] + sensors["track"][18] == pytest.approx(30, abs=0.1)  # The road is 30 m wide.

    focus = [scr.parse(ask(driver, b"(accel 0.6)(gear 1)(focus -90)"))["focus"][2] for _ in range(99)]
    assert [step for step, value in enumerate(focus) if value != -1] == [0, 50]
    assert focus[0] == pytest.approx(sensors["track"][0], abs=0.1)
    before, after = (scr.parse(ask(driver, b"(meta 0)")) for _ in range(2))
    assert before["curLapTime"] == [2]
    metres = after["distRaced"][0] - before["distRaced"][0]
    assert after["speedX"][0] == pytest.approx(metres / 0.02 * 3.6, rel=0.02) and metres > 0.1

    assert ask(driver, b"(meta 1)") == b"***restart***\0"
    assert greet(driver, server) == first
    processes = psutil.Process(server.process.pid).children()
    server.close()
    assert driver.recv(100) == b"***shutdown***\0"
    assert server.process.returncode == 143 and all_end(processes)


def test_the_server_ignores_malformed_datagrams_and_strangers(serve, udp):
    server, driver, stranger = serve(), udp(), udp()
    greet(driver, server)
    for datagram in [*MALFORMED, b"(meta 1)", b"(accel 1)"]:
        stranger.sendto(datagram, ("127.0.0.1", server.port))
    assert scr.parse(ask(driver, b"(gear 1e20)(accel -1e20)(steer 5 5)"))["curLapTime"] == [0.02]
    for datagram in MALFORMED:
        driver.send(datagram)
    assert scr.parse(ask(driver, b"(accel 1)"))["curLapTime"] == [0.04]


def test_with_a_timeout_the_server_repeats_the_last_action(serve, udp):
    driver = udp()
    greet(driver, serve("--timeout", "0.002"))
    driver.send(b"(accel 1)(gear 1)")
    assert any(scr.parse(driver.recv(scr.MAX_DATAGRAM))["speedX"][0] > 20 for _ in range(500))


def test_the_server_restarts_the_race_when_its_simulator_process_is_killed(serve, udp):
    server, driver = serve(), udp()
    first = greet(driver, server)
    (process,) = psutil.Process(server.process.pid).children()
    process.kill()
    assert ask(driver, b"(accel 1)") == b"***restart***\0"
    assert greet(driver, server) == first


def test_the_server_refuses_bad_input_with_status_2(install, udp):
    taken = str(udp().getsockname()[1])
    for arguments, message in ((["--track", "monza"], "g-track-1"), (["--port", taken], "Choose another")):
        result = subprocess.run([*SERVER, *arguments], cwd=ROOT, capture_output=True, text=True)
        assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr


class ScriptedServer:
    """Answers each of a client's datagrams with whatever the test says."""

    def __init__(self, connection):
        self.connection, self.port = connection, connection.getsockname()[1]

    def answer(self, call, *datagrams):
        with ThreadPoolExecutor() as pool:
            result = pool.submit(call)
            _, client = self.connection.recvfrom(1000)
            for datagram in datagrams:
                self.connection.sendto(datagram, client)
            return result.result()


def readings(**values):
    return scr.encode({name: [values.get(name, 0)] * sensor.size for name, sensor in SCR_SENSORS.items()})


@pytest.fixture
def scripted(udp, closing):
    server = ScriptedServer(udp())
    env = closing(gym.make("paceline/Torcs-v0", backend="scr", port=server.port, action_repeat=1, timeout=1))
    server.answer(env.reset, b"noise", scr.IDENTIFIED, readings())
    return lambda *datagrams: server.answer(lambda: env.step([0, 1]), *datagrams)


def test_the_client_skips_malformed_datagrams(scripted):
    observation, reward, *_ = scripted(*MALFORMED, readings(speedX=100, distRaced=2))
    assert (observation[2], reward) == pytest.approx((0.5, 0.2))


def test_a_lap_counts_only_if_the_car_stayed_on_the_track(scripted):
    assert scripted(readings(lastLapTime=50))[4]["lap_times"] == (50,)
    assert scripted(readings(lastLapTime=50, trackPos=1.2))[2]
    assert scripted(readings(lastLapTime=40))[4]["lap_times"] == (50,)


@pytest.mark.parametrize(("datagrams", "message"), [([], "no readings"), ([scr.SHUTDOWN], "ended the race")])
def test_a_server_that_goes_away_truncates_the_episode(scripted, datagrams, message):
    with pytest.warns(RuntimeWarning, match=message):
        assert scripted(*datagrams)[2:4] == (False, True)


def test_a_silent_server_is_reported_after_a_bounded_wait(udp, closing):
    env = closing(gym.make("paceline/Torcs-v0", backend="scr", port=udp().getsockname()[1], timeout=0.6))
    started = time.monotonic()
    with pytest.raises(UsageError, match=r"No SCR server answered.*paceline torcs serve"):
        env.reset()
    assert 0.6 <= time.monotonic() - started < 10
