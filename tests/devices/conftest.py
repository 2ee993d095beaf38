import pytest

from harness.devices import hardware
from tests.devices.machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "ROOT", tmp_path)
    return Machine(tmp_path)
