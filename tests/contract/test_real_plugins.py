"""The shipped contract matrices and `doctor`, on the vendors' real code."""

import subprocess
import sys
from pathlib import Path

import coverage
import pytest

from harness.matrix import loader
from scripts import engines
from tests.contract import real, stand_ins

pytestmark = pytest.mark.plugins


@pytest.mark.parametrize("name", real.MATRICES)
def test_every_contract_case_passes_whatever_the_user_has_set(project, name):
    installed = real.install(project, name)
    project.env |= {
        "VLLM_PLUGINS": "ascend",
        "VLLM_USE_V1": "0",
        "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
        "VLLM_LOGGING_LEVEL": "ERROR",
        "SGLANG_MOONCAKE_CUSTOM_MEM_POOL": "BAREX",
    }
    run = installed.run(project, "--matrix-strict")
    cases = [case for case in run.results.cases if case.contract]
    assert run.code == 0
    assert {(case.outcome, *case.shortcuts) for case in cases} == {("passed", "fork")}


def test_the_bug_of_sglang_0_5_9_is_a_known_failure(project):
    run = real.install(project, "mooncake_pool", "sglang-0.5.9").run(project)
    known = {label for label, case in run.by("pool").items() if case.outcome == "xfailed"}
    assert (run.code, known) == (0, {"off_intra_nvlink", "intra_node_nvlink", "supported_types"})


def test_everything_skips_on_a_plain_vllm(project):
    matrices = [loader.shipped() / f"{name}.yaml" for name in real.MATRICES]
    run = project.run(*matrices, f"--matrix-python={engines.engine('current')}")
    assert (run.code, {case.status for case in run.results.cases}) == (0, {"skipped"})


def test_vacc_on_a_newer_vllm_is_one_finding_in_doctor_and_in_a_run(project):
    installed = real.install(project, "vacc_platform", "current")
    finding = f"{installed.file}:9 needs _Backend from vllm.platforms.interface, which this vLLM does not have"
    argv = [Path(sys.executable).with_name("vllm-matrix"), "doctor", f"--matrix-python={installed.python}"]
    doctor = subprocess.run(argv, env=project.env, capture_output=True, text=True, check=False)
    assert (doctor.returncode, doctor.stdout.count("_Backend"), finding in doctor.stdout) == (1, 1, True)
    run = installed.run(project)
    assert (run.code, {(case.status, case.cause.message) for case in run.results.cases}) == (1, {("blocked", finding)})


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["current", "oldest"])
def test_a_worker_that_does_not_import_blocks_an_engine_case(project, engine):
    site = stand_ins.write(project.root / "site", {"planted_worker.py": "from vllm.config import Gone\n"})
    project.matrix(
        env={"PYTHONPATH": str(site)}, engine={"worker_cls": "planted_worker.Worker"}, axes={"device": "cpu"}
    )
    (case,) = project.run(f"--matrix-python={engines.engine(engine)}").results.cases
    finding = f"{site}/planted_worker.py:1 needs Gone from vllm.config, which this vLLM does not have"
    assert (case.status, case.cause.message) == ("blocked", finding)


@pytest.mark.slow
def test_a_fresh_interpreter_gives_the_statuses_of_a_fork(project):
    expected = {"mp_turned_to_spawn": "supported", "torch_vacc_missing": "rejected", "graphs_turned_off": "fallback"}
    run = real.install(project, "vacc_platform").run(project, "--matrix-isolate", labels=expected)
    assert (run.code, run.statuses("rule")) == (0, expected)


# The harness kills a child as soon as it reports an exception. The child prints that first, so its data is saved then.
START_COVERAGE = """
import coverage, traceback

measuring, print_exc = coverage.process_startup() or coverage.Coverage.current(), traceback.print_exc
traceback.print_exc = lambda *args, **kwargs: (measuring.save(), print_exc(*args, **kwargs))
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", real.MATRICES)
def test_every_branch_of_the_plugin_is_covered(project, name):
    installed, data = real.install(project, name), project.root / "measured"
    settings = f"[run]\nbranch = true\nparallel = true\npatch = _exit\ndata_file = {data}\ninclude = {installed.file}\n"
    site = stand_ins.write(project.root / "site", {"coveragerc": settings, "sitecustomize.py": START_COVERAGE})
    (site / "coverage").symlink_to(Path(coverage.__file__).parent)
    project.env["COVERAGE_PROCESS_START"] = str(site / "coveragerc")
    assert installed.run(project).code == 0
    measured = coverage.Coverage(config_file=site / "coveragerc")
    measured.combine()
    assert measured.report(show_missing=True) == 100
