"""What is collected, selected and skipped. No case here reaches an engine."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.matrix import loader

OWNER = """
def pytest_addoption(parser):
    parser.addoption("--device", default="unset")

def pytest_report_header(config):
    return f"theirs={config.getoption('--device')}"
"""


@pytest.fixture
def two_devices(project):
    project.matrix(axes={"device": ["vacc", "npu"], "cudagraph_mode": ["NONE", "FULL"]})
    (project.root / "test_own.py").write_text("def test_own():\n    assert 1 + 1 == 2\n")
    return project


@pytest.mark.parametrize("arguments", [[], ["matrices", "test_own.py"], ["-m", "not matrix"]])
def test_a_run_that_asks_for_no_matrix_is_unchanged(two_devices, arguments):
    (two_devices.root / "matrices/bad.yaml").write_text("][")
    run = two_devices.pytest(*arguments, report=None)
    assert (run.code, "= 1 passed in" in run.output) == (0, True)
    assert not (two_devices.root / "reports").exists()


def test_an_absent_device_skips_with_the_reason_unless_it_is_required(two_devices):
    run = two_devices.run("--device", "vacc", "--junit-xml=junit.xml", report=None)
    assert (run.code, run.statuses("cudagraph_mode")) == (0, {"NONE": "skipped", "FULL": "skipped"})
    assert "2 skipped: no vacc device: " in run.output
    assert run.results.matrices["m"].deselected == ["cudagraph_mode=NONE-device=npu", "cudagraph_mode=FULL-device=npu"]
    assert (run.folder / "index.html").exists()
    assert len(ElementTree.parse(two_devices.root / "junit.xml").findall(".//skipped")) == 2
    required = two_devices.run("--device", "vacc", "--matrix-require")
    assert (required.code, "vacc is absent" in required.output) == (1, True)
    assert two_devices.run("-k", "nothing", "--matrix-require").code == 1


def test_naming_a_file_or_a_case_asks_for_it(two_devices):
    assert len(two_devices.pytest("matrices/m.yaml", "-k", "FULL", "--device=Ascend").results.cases) == 1
    assert len(two_devices.pytest("matrices/m.yaml::cudagraph_mode=NONE-device=npu").results.cases) == 1


def test_testpaths_and_another_folder_name(two_devices):
    (two_devices.root / "matrices").rename(two_devices.root / "grids")
    (two_devices.root / "pytest.ini").write_text("[pytest]\ntestpaths = test_own.py\nmatrix_paths = grids\n")
    assert len(two_devices.run().results.cases) == 4


def test_device_works_beside_a_conftest_that_owns_it(two_devices):
    (two_devices.root / "conftest.py").write_text(OWNER)
    run = two_devices.run("--device", "vacc")
    assert ({case.device for case in run.results.cases}, "theirs=vacc" in run.output) == ({"vacc"}, True)
    own = two_devices.pytest("--device", "a phone", report=None)
    assert (own.code, "theirs=a phone" in own.output) == (0, True)


def test_device_works_beside_pytest_playwright(two_devices):
    (two_devices.root / "test_own.py").write_text("def test_own(device):\n    assert device == 'Pixel 7'\n")

    def run(*arguments):
        argv = [sys.executable, "-m", "pytest", *arguments]
        return subprocess.run(argv, cwd=two_devices.root, env=two_devices.env, capture_output=True, text=True).stdout

    assert "2 skipped, 3 deselected" in run("-m", "matrix", "--device", "vacc")
    assert "1 passed" in run("--device", "Pixel 7")


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (
            "axes:\n  device: cpu\n  cudagraph_mode: FUL",
            [],
            "bad.yaml:3: unknown cudagraph_mode 'FUL'; did you mean 'FULL'",
        ),
        ("axes: {device: cpu}", ["--device", "vac"], "did you mean 'vacc'"),
        ("axes: {device: cpu}", ["--matrix-python=false"], "does not work as the engine's Python"),
    ],
    ids=["matrix", "device", "python"],
)
def test_bad_input_exits_4_with_no_traceback_and_writes_nothing(project, text, arguments, words, workers):
    (project.root / "matrices/bad.yaml").write_text(text)
    run = project.run("-n", workers, *arguments)
    assert (run.code, words in run.output, "Traceback" in run.output, run.folder.exists()) == (4, True, False, False)


def test_unmet_requirements_say_what_is_missing(project):
    needs = {"package": {"packages": "no_such"}, "version": {"packages": {"vllm": "<0.12"}}}
    needs |= {"count": {"device_count": 2}, "capability": {"capability": "9.0"}}
    path = project.stand_in({"a": {}}, device="acme", devices=project.acme(0))
    path.write_text(path.read_text() + "  need:\n" + "".join(f"    {k}: {{requires: {v}}}\n" for k, v in needs.items()))
    reasons = {label: case.reason for label, case in project.run().by("need").items()}
    assert reasons.pop("package").startswith("needs the package no_such")
    assert reasons == {
        "version": "needs vllm <0.12, and 0.32.0+standin is installed",
        "count": "needs 2 acme devices, and there are 1",
        "capability": "needs capability 9.0, and acme has unknown",
    }


def test_collecting_imports_neither_torch_nor_vllm(project):
    project.stand_in({"a": {}})
    project.env["PYTHONPATH"] = str(project.root / "traps")
    (project.root / "traps").mkdir()
    for name in ("torch", "vllm"):
        (project.root / "traps" / f"{name}.py").write_text("import os\nos._exit(9)")
    assert project.run("--collect-only").code == 0


def test_shards_split_a_matrix(project):
    path = loader.shipped() / "vendor_graph_modes.yaml"
    runs = [project.run(path, "--num-shards=2", f"--shard-id={n}", report=f"out{n}").results for n in (0, 1)]
    first, second = ([case.id for case in results.cases] for results in runs)
    assert sorted(first + second) == sorted(case.id for case in loader.load(path).cases)
    assert runs[0].matrices["vendor_graph_modes"].deselected == second
