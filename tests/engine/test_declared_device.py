"""A device declared in YAML, over real vLLM on the CPU."""

import threading

import pytest

from tests.engine.conftest import PLANTED, faults

pytestmark = pytest.mark.engine
EAGER = {"device": "acme", "compilation_mode": "NONE"}


@pytest.mark.slow
def test_memory_is_waited_for_and_a_leak_is_blamed_on_its_case(project, small):
    axis = {"waits": {"timeouts": {"memory": 120}}} | faults("leak", file=str(project.root / "acme.json"))
    axis["behind"] = {"engine": {"gpu_memory_utilization": 0.9}}
    project.matrix(model=small, env=PLANTED, devices=project.acme(7), timeouts={"memory": 2}, axes=EAGER | {"v": axis})
    process = project.start("-m", "matrix")
    next(line for line in process.stdout if "running" in line)
    threading.Timer(30, project.set_memory, [0]).start()
    cases = project.finish(process).by("v")
    assert [case.status for case in cases.values()] == ["supported", "leaked", "blocked"]
    assert cases["waits"].memory[0].before == 0
    assert (cases["leak"].memory[0].before, cases["leak"].memory[0].after) == (0, 2**30)
    assert (cases["behind"].cause.type, cases["behind"].outcome) == ("DeviceBusy", "error")


def test_a_wrong_platform_is_blocked(project, small):
    project.matrix(model=small, devices=project.acme(0, platform="acme"), axes=EAGER)
    run = project.run()
    (case,) = run.results.cases
    assert (run.code, case.status, case.cause.message) == (
        1,
        "blocked",
        "vLLM started on cpu (CpuPlatform), not on acme",
    )
