"""What learners on GPUs ask of NCCL, with gloo standing in for it. test_gpu.py has the real thing."""

import os
import signal
import socket
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from paceline.learners.execution import process_group
from tests.support.lost_peers import lose_the_second_learner

INTERFACES = {
    "lo": [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")],
    "eth1": [(socket.AF_INET, "192.0.2.7"), (-1, "02:00:00:00:00:01")],
    "eth10": [(socket.AF_INET6, "fe80::1%eth10"), (socket.AF_INET6, "2001:db8::7")],
}


def environment_of_a_learner_at(host, **given):
    entries = {
        name: [SimpleNamespace(family=family, address=address) for family, address in addresses]
        for name, addresses in INTERFACES.items()
    }
    with (
        mock.patch.dict(os.environ, given, clear=True),
        mock.patch("psutil.net_if_addrs", return_value=entries),
        mock.patch.object(process_group, "distributed") as distributed,
        mock.patch.object(process_group, "PeerWatch"),
    ):
        seen = {}
        distributed.init_process_group.side_effect = lambda *_, **__: seen.update(os.environ)
        process_group.ProcessGroup((host, 1), host, 0, 2, "cuda", 1)
    return seen


@pytest.mark.parametrize(
    ("host", "interface"),
    [("127.0.0.1", "lo"), ("127.0.0.2", "lo"), ("192.0.2.7", "eth1"), ("2001:db8:0::7", "eth10")],
)
def test_nccl_keeps_to_the_interface_of_rays_address(host, interface):
    seen = environment_of_a_learner_at(host)
    assert (seen["GLOO_SOCKET_IFNAME"], seen["NCCL_SOCKET_IFNAME"]) == (interface, f"={interface}")


def test_the_user_may_choose_another_interface():
    assert environment_of_a_learner_at("192.0.2.7", NCCL_SOCKET_IFNAME="ib0")["NCCL_SOCKET_IFNAME"] == "ib0"


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "falls silent"])
def test_the_survivor_aborts_the_group_keeps_its_state_and_can_join_another(loss):
    before, after, seconds, mean = lose_the_second_learner("cpu", loss)
    assert before["updates"] == 6
    np.testing.assert_equal(after, before)
    assert seconds < 30  # The process group's own limit is 60 s.
    assert mean == 7
