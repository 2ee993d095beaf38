"""Adding a device, by the examples in docs/reference/devices.md, and `vllm-matrix devices`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.cli import main
from harness.devices import registry
from harness.devices.gate import Gate
from harness.devices.protocol import ACCELERATOR_MODEL, Holder, Memory, Unit
from harness.errors import UserError
from harness.matrix import loader
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.schema.settings import MemoryGate
from tests.devices.machine import GIB, TOTAL, ids

MANUAL = (Path(__file__).parents[2] / "docs/reference/devices.md").read_text()
ROW = {"id": 0, "name": "A1", "total_bytes": 8, "used_bytes": 1}


def example(language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    return block


def declared(name="acme", **fields):
    return registry.get(name, DeviceDeclaration.model_validate(fields))


def install(folder, entry_point):
    info = folder / "acme_matrix-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-matrix\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_point)


@pytest.fixture
def acme_matrix(machine):
    machine.tool("acme-smi", {"--json": example("json")})
    path = machine.folder / "acme.yaml"
    path.write_text(example("yaml"))
    return path


def test_the_documented_declaration(machine, acme_matrix):
    device = registry.get("acme", loader.load(acme_matrix).file.devices["acme"])
    assert (device.platform, device.exclusive, device.defaults.model) == ("acme", True, ACCELERATOR_MODEL)
    assert device.defaults.engine == {"max_num_seqs": 8}
    assert ids(device.probe(machine.host())) == ["0", "1"]
    host = machine.host(ACME_VISIBLE_DEVICES="1")
    inventory = device.probe(host)
    assert inventory.units == (Unit("1", "acme:1", "A1", "2.1", 8 * GIB),)
    assert device.visibility(host, inventory.units) == {"ACME_VISIBLE_DEVICES": "1"}
    verdict = Gate(device, host, inventory).before(inventory.units, 0.45, MemoryGate(), 0)
    assert verdict.memory == (Memory(8 * GIB, 7 * GIB, (Holder(4242, "train", 6 * GIB),)),)
    assert "held by pid 4242 (train, 6.0 GiB)" in verdict.problem


def test_the_documented_entry_point(machine):
    machine.module("acme_matrix", example("python"))
    install(machine.folder, example("toml").replace('project.entry-points."', "").replace('"', ""))
    machine.tool("acme-smi", {"--csv": "0,A1,8192,100\n1,A1,8192,7168\n"})
    argv = [sys.executable, "-c", "from harness.cli import main; main()", "devices", "--matrix-python", machine.python]
    env = {**machine.env, "ACME_VISIBLE_DEVICES": "1"}
    output = subprocess.run(argv, env=env, cwd=machine.folder, capture_output=True, text=True, check=True).stdout
    assert output.endswith("acme  present\n      1: A1, 7.0 GiB of 8.0 GiB used\n")


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("no_such_module:Acme", "ModuleNotFoundError"),
        ("builtins:object", "it lacks name, platform"),
        ("harness.devices.cpu:Cpu", "it calls itself 'cpu'"),
    ],
)
def test_a_broken_entry_point(machine, monkeypatch, target, reason):
    install(machine.folder, f"[vllm_matrix.devices]\nacme = {target}\n")
    monkeypatch.syspath_prepend(machine.folder)
    inventory = machine.probe("acme")
    assert inventory.state == "broken"
    assert reason in inventory.reason


def test_an_unknown_name():
    with pytest.raises(UserError, match="did you mean 'cuda'"):
        registry.get("cudda")


@pytest.mark.parametrize(
    ("body", "state", "reason"),
    [
        ("echo '[]'", "absent", "no acme unit is listed"),
        ("echo 'driver gone' >&2; exit 3", "broken", "acme-smi exited with 3: driver gone"),
        ("no-such-command", "broken", "exited with 127"),
        ("echo hello", "broken", "Invalid JSON"),
        ("true", "broken", "Invalid JSON"),
        ("echo '{}'", "broken", "valid array"),
        ("""echo '[{"name": "A1"}]'""", "broken", "[0][id] Field required"),
        ("""echo '[{"id": 0, "used_bytes": -1}]'""", "broken", "[0][used_bytes]"),
        ("""echo '[{"id": 0}, {"id": "0"}]'""", "broken", "both called 0"),
    ],
)
def test_a_query_that_gives_no_units(machine, body, state, reason):
    machine.script("acme-smi", body)
    device = declared(query="acme-smi")
    inventory = device.probe(machine.host())
    assert inventory.state == state
    assert reason in inventory.reason
    assert device.memory(machine.host(), [Unit("0", "acme:0", "A1")]) == [None]


def test_a_query_that_is_missing_is_absent_and_one_that_cannot_run_is_broken(machine):
    assert declared(query="acme-smi").probe(machine.host()).state == "absent"
    machine.script("acme-smi", "true").chmod(0o644)
    assert declared(query="acme-smi").probe(machine.host()).state == "broken"


def test_a_query_that_hangs_is_ended(machine):
    pid_file = machine.folder / "pid"
    machine.script("acme-smi", f"echo $$ > {pid_file}; exec /bin/sleep 600")
    inventory = declared(query="acme-smi").probe(machine.host(VLLM_MATRIX_PROBE_TIMEOUT="1"))
    assert (inventory.state, inventory.reason) == ("broken", "acme-smi did not answer in 1 s")
    assert not psutil.pid_exists(int(pid_file.read_text()))


def test_a_deadline_that_is_no_number(machine):
    machine.script("acme-smi", "true")
    assert "'soon'" in declared(query="acme-smi").probe(machine.host(VLLM_MATRIX_PROBE_TIMEOUT="soon")).reason


@pytest.mark.parametrize("query", [["./acme smi", "--json"], "'./acme smi' --json"])
def test_a_relative_query_starts_from_the_working_directory(machine, monkeypatch, query):
    machine.tool("acme smi", {"--json": json.dumps([ROW])})
    assert declared(query=query).probe(machine.host()).state == "absent"
    monkeypatch.chdir(machine.folder)
    assert declared(query=query).probe(machine.host()).state == "present"


def test_a_simulated_accelerator_is_leased_and_runs_like_the_cpu():
    device = declared(platform="cpu", query="acme-smi")
    assert (device.exclusive, device.platform, device.defaults) == (True, "cpu", registry.get("cpu").defaults)


def test_a_declaration_without_a_query_has_one_unit_of_unknown_memory(machine):
    device = declared(visible_env="ACME_VISIBLE_DEVICES")
    inventory = device.probe(machine.host())
    assert (ids(inventory), device.memory(machine.host(), inventory.units)) == (["0"], [None])
    assert ids(device.probe(machine.host(ACME_VISIBLE_DEVICES="5,3"))) == ["5", "3"]
    assert device.probe(machine.host(ACME_VISIBLE_DEVICES="")).state == "absent"


def test_fields_lie_over_a_built_in_device(machine):
    machine.torch("mlu", [GIB])
    device = declared("mlu", model="tiny", visible_env=["MLU_VISIBLE_DEVICES", "EXTRA"])
    inventory = device.probe(machine.host())
    assert (device.defaults.model, inventory) == ("tiny", machine.probe("mlu"))
    assert device.memory(machine.host(), inventory.units) == [Memory(TOTAL, GIB)]
    assert set(device.visibility(machine.host(), inventory.units)) == {"EXTRA", *registry.get("mlu").variables}
    assert not declared("cpu", model="tiny").exclusive


def test_a_query_over_a_built_in_device_keeps_its_variables_and_defaults(machine):
    machine.tool("dies", {"": json.dumps([ROW, {**ROW, "id": 1, "used_bytes": 5}])})
    device, host = declared("vacc", query="dies"), machine.host(VACC_VISIBLE_DEVICES="1")
    units = device.probe(host).units
    assert device.memory(host, units) == [Memory(8, 5)]
    assert device.visibility(host, units) == {"VACC_VISIBLE_DEVICES": "1", "VACC_VISIBLE_MODULES": "1"}
    assert (device.defaults.eager, device.defaults.engine) == (True, {"max_num_seqs": 4})


def test_a_declared_platform_does_not_change_whose_units_they_are(machine):
    machine.tool("acme-smi", {"": json.dumps([ROW])})
    keys = {declared(name, platform="cpu", query="acme-smi").probe(machine.host()).units[0].key for name in "ab"}
    assert keys == {"a:0", "b:0"}


def test_the_command_shows_every_device_as_plain_text(machine, acme_matrix, monkeypatch, capsys):
    machine.tool("acme-smi", {"--json": json.dumps([{**ROW, "name": "\x1b[2J[red]A1"}, {"id": 1}])})
    monkeypatch.setattr(os, "environ", machine.env)
    assert main(["devices", f"--matrix-python={machine.python}", str(acme_matrix)]) == 0
    output = capsys.readouterr().out
    assert output.startswith("cpu   present\n")
    assert "npu   absent   npu-smi was not found, and torch_npu is not installed" in output
    assert output.endswith(
        f"acme ({acme_matrix}) present\n"
        "      0:  [2J[red]A1, 1 B of 8 B used\n"
        "      1: acme, use unknown, so no memory gate\n"
    )


def test_the_command_refuses_a_missing_interpreter(capsys):
    assert main(["devices", "--matrix-python=/no/python"]) == 2
    assert "/no/python" in capsys.readouterr().err
