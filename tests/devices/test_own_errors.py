"""A package and a device block each add their runtime's messages and variables."""

from importlib.metadata import EntryPoint

import pytest

from harness.devices import presence, registry
from harness.devices.accelerator import Accelerator
from harness.devices.errors import ErrorPatterns, Meaning, errors_of
from harness.devices.protocol import Host
from harness.devices.survey import Row, Survey
from harness.devices.tuning import tuning_env_of
from harness.matrix.schema.matrix_file import DeviceDeclaration

HOST = Host("python", {})


class Acme(Accelerator):
    name = platform = "acme"
    errors = {"out_of_memory": "ACME_NO_HBM"}
    tuning_env = "ACME_"
    rows = (Row(id="0", uuid="a"), Row(id="1", uuid="b"))

    def survey(self, host, wanted):
        return Survey(rows=self.rows)


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(registry, "entry_points", lambda group: [EntryPoint("acme", f"{__name__}:Acme", group)])


def test_a_block_adds_to_its_package_and_both_to_the_built_in_ones():
    device = registry.get("acme", DeviceDeclaration(errors={"Hardware_Fault": ["link down"]}, tuning_env="ACCL_*"))
    meanings = map(
        ErrorPatterns(errors_of(device)).meaning, ["ACME_NO_HBM", "link down", "Device acquire failed", "no"]
    )
    assert list(meanings) == [Meaning.OUT_OF_MEMORY, Meaning.HARDWARE_FAULT, Meaning.UNAVAILABLE, None]
    assert tuning_env_of(device) == ("ACCL_", "ACME_")


@pytest.mark.parametrize(("errors", "said"), [({"crash": "("}, "regular expression"), ({"oom": "x"}, "oom")])
def test_a_package_with_malformed_errors_is_broken_from_the_start(monkeypatch, errors, said):
    monkeypatch.setattr(Acme, "errors", errors)
    inventory = registry.get("acme").probe(HOST)
    assert (inventory.state, said in inventory.reason) == ("broken", True)


@pytest.mark.parametrize(
    ("rows", "gone"),
    [
        pytest.param(Acme.rows, {}, id="listed, though with no memory"),
        pytest.param([Row(id="1", uuid="b")], {"0": "the device no longer lists it"}, id="vanished"),
        pytest.param(
            [Row(id="0", uuid="b")],
            {"0": "the device no longer lists it", "1": "the device now calls it 0"},
            id="the rest are renumbered",
        ),
        pytest.param(
            [Row(id="0", uuid="a", error="GPU is lost"), Row(id="1", uuid="b")],
            {"0": "the device is now broken: acme:0 fails: GPU is lost"},
            id="faulty",
        ),
    ],
)
def test_what_has_become_of_a_unit_that_cannot_be_read(rows, gone):
    device = Acme()
    units = device.probe(HOST).units
    device.rows = rows
    assert {unit.id: why for unit, why in presence.missing_units(device, HOST, units, units[:1], 0).items()} == gone


def test_a_tool_that_fails_for_a_moment_loses_no_unit(monkeypatch):
    device = Acme()
    units = device.probe(HOST).units
    device.rows = ()
    monkeypatch.setattr(presence.time, "sleep", lambda seconds: vars(device).pop("rows"))
    assert presence.missing_units(device, HOST, units, units, 60) == {}
