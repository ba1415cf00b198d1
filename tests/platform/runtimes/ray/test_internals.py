"""Ray's undocumented names are used where they exist, and are not missed where they do not."""

import os
import pkgutil
from types import SimpleNamespace

import pytest

from paceline.platform.runtimes.ray import internals


def test_the_installed_ray_has_the_switch_that_keeps_it_on_loopback():
    before = pkgutil.resolve_name(internals.CLUSTER_SWITCH)
    with internals.loopback_only():
        assert pkgutil.resolve_name(internals.CLUSTER_SWITCH) is False
    assert pkgutil.resolve_name(internals.CLUSTER_SWITCH) == before


def test_without_the_key_value_store_there_is_no_pulse(monkeypatch):
    monkeypatch.setattr(internals, "KEY_VALUE_STORE", "ray._gone:kv_")
    assert internals.read_pulse(SimpleNamespace(_actor_id=b"an actor")) is None


@pytest.mark.parametrize("missing", ["ray._private.ray_constants.GONE", "ray._gone.SWITCH"])
def test_without_the_switch_the_variable_is_still_set(monkeypatch, missing):
    monkeypatch.setattr(internals, "CLUSTER_SWITCH", missing)
    with internals.loopback_only():
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
