"""A folder's `devices.yaml`, and `custom` among a matrix's devices."""

import pytest

from harness.matrix import loader
from harness.matrix.yaml_file.source import MatrixError
from tests.commands import command
from tests.running import STAND_IN, STAND_IN_SETTINGS

ACME = "devices:\n  acme: {platform: cpu, env: {A: shared, B: shared}}\n"
FOR_ANY_DEVICE = [
    "architectures",
    "engine_features",
    "features",
    "kv_cache",
    "parallelism",
    "smoke",
    "speculative_decoding",
    "vendor_graph_modes",
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


def devices(path):
    return [case.device for case in loader.load(path).cases]


def test_a_declaration_holds_below_its_folder_and_the_nearest_field_wins(write):
    write("matrices/devices.yaml", ACME)
    write("matrices/lab/devices.yml", "devices: {ACME: {env: {B: lab, C: lab}}}")
    path = write("matrices/lab/m.yaml", "axes: {device: acme}\ndevices: {acme: {env: {C: own}}}")
    acme = loader.load(path).file.devices["acme"]
    assert (acme.platform, acme.env) == ("cpu", {"A": "shared", "B": "lab", "C": "own"})


def test_a_file_above_the_matrix_folder_or_of_another_project_is_not_obeyed(write):
    write("devices.yaml", ACME)
    write("matrices/devices.yaml", ACME)
    write("other/devices.yaml", ACME)
    assert devices(write("other/matrices/m.yaml", "axes: {device: [cpu, custom]}")) == ["cpu"]
    assert devices(write("loose/m.yaml", "axes: {device: [cpu, custom]}")) == ["cpu", "acme"]


def test_editing_the_shared_declaration_changes_what_a_case_runs(write):
    path = write("matrices/m.yaml", "axes: {device: acme}")
    write("matrices/devices.yaml", ACME)
    before = loader.load(path).cases[0].definition()
    write("matrices/devices.yaml", ACME.replace("A: shared", "A: other"))
    assert loader.load(path).cases[0].definition() != before


def test_a_matrix_that_is_called_devices_stays_one_and_shares_nothing(write):
    assert devices(write("matrices/devices.yaml", ACME + "axes: {device: acme}")) == ["acme"]
    with pytest.raises(MatrixError, match="unknown device 'acme'"):
        loader.load(write("matrices/m.yaml", "axes: {device: acme}"))


@pytest.mark.parametrize("text", ["- a", "devices: [gpu0, gpu1]", "rack: 4", "# none yet"])
def test_another_tools_file_of_that_name_is_passed_over(write, text):
    write("devices.yaml", text)
    assert devices(write("m.yaml", "axes: {device: [cpu, custom]}")) == ["cpu"]


def test_a_mistake_in_the_shared_file_is_placed_there(write):
    write("matrices/devices.yaml", ACME + "  other: {platfrom: cpu}\n")
    with pytest.raises(MatrixError, match=r"devices.yaml:3: unknown key 'platfrom'"):
        loader.load(write("matrices/m.yaml", "axes: {device: cpu}"))


def test_a_declaration_under_an_alias_is_the_devices(write):
    matrix = loader.load(write("m.yaml", "axes: {device: npu}\ndevices: {Ascend: {eager: true}}"))
    assert matrix.file.devices[matrix.cases[0].device].eager


WITH_CUSTOM = """
axes: {device: [cpu, Custom], seed: [1, 2]}
exclude: {device: custom, seed: 2}
include: {device: custom, seed: 3}
expect: {when: {device: custom}, status: crashed}
"""


def test_custom_is_each_added_device_in_axes_selectors_and_includes(write):
    path = write("matrices/m.yaml", WITH_CUSTOM)
    assert [(case.id, case.rule({})) for case in loader.load(path).cases] == [
        ("seed=1-device=cpu", None),
        ("seed=2-device=cpu", None),
    ]
    write("matrices/devices.yaml", "devices: {zeta: , cpu: , acme: }")
    crashing = [case.id for case in loader.load(path).cases if case.rule({})]
    assert crashing == ["seed=1-device=acme", "seed=1-device=zeta", "seed=3-device=acme", "seed=3-device=zeta"]


def test_custom_beside_one_of_its_devices_or_as_a_real_name_or_alone(write):
    assert devices(write("m.yaml", "axes: {device: [custom, b]}\ndevices: {a: , b: }")) == ["a", "b"]
    assert devices(write("m.yaml", "axes: {device: custom}\ndevices: {custom: , b: }")) == ["custom"]
    with pytest.raises(MatrixError, match="'custom' stands for no device here"):
        loader.load(write("m.yaml", "axes: {device: custom}"))


@pytest.mark.parametrize("how", ["declared", "packaged"])
def test_the_shipped_matrices_have_rows_for_an_added_device(write, monkeypatch, how):
    if how == "declared":
        write("matrices/devices.yaml", ACME)
    else:
        monkeypatch.setattr(loader, "known_devices", lambda known=loader.known_devices: known() | {"acme"})
    code, output = command("list", loader.shipped(), "--device", "acme")
    assert (code, [line.partition(":")[0] for line in output.splitlines() if line[0].isalpha()]) == (0, FOR_ANY_DEVICE)


def test_a_shipped_matrix_runs_on_a_declared_device_with_no_file_edited(project):
    declared = project.acme(0)
    declared["acme"] |= {"model": STAND_IN_SETTINGS["model"], "env": {"PYTHONPATH": str(STAND_IN)}}
    project.matrix("devices", devices=declared)
    (project.root / "conftest.py").write_text(
        "def pytest_matrix_case_settings():\n    return {'judge': {'reference': 'eager'}}"
    )
    run = project.run("matrices/devices.yaml", loader.shipped() / "smoke.yaml", "--device", "acme")
    assert (run.code, list(run.results.matrices)) == (0, ["smoke"])
    assert run.statuses("cudagraph_mode") == {"NONE": "supported", "PIECEWISE": "fallback", "FULL": "fallback"}
