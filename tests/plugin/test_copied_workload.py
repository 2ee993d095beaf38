"""A built-in workload's folder, copied into an outside package under another name. tests/engine uses real vLLM."""

import sys

from tests.plugin.packages import copy_built_in_workload
from tests.running import STAND_IN, STAND_IN_SETTINGS


def test_it_gives_the_same_verdicts_and_a_script_that_follows_the_fault(project):
    copy_built_in_workload(project, "text", "Text", new_name="prose")
    # The stand-in gives wrong output only while the file `once` does not exist.
    fault = project.root / "has failed"
    variants = {"right": {}, "wrong": {"engine": {"additional_config": {"fail": "wrong_output"}}}}
    variants["once"] = {"engine": {"additional_config": {"fail": "wrong_output", "once": str(fault)}}}
    axes = {"device": "cpu", "v": variants, "workload": ["text", "prose"]}
    project.matrix(**STAND_IN_SETTINGS, axes=axes, exclude={"v": "once", "workload": "text"})
    run = project.run("--matrix-isolate")
    cases = {(case.axes["v"], case.axes["workload"]): case for case in run.results.cases}
    for variant, status in (("right", "supported"), ("wrong", "wrong_output")):
        original, copy = cases[variant, "text"], cases[variant, "prose"]
        assert (copy.status, copy.cause, copy.judgement) == (status, original.cause, original.judgement)

    script = run.folder / cases["once", "prose"].reproducer
    fault.unlink()
    # Without the site folder, this interpreter has neither the harness nor the copied package.
    assert [project.execute(sys.executable, "-S", script, PYTHONPATH=str(STAND_IN)).returncode for _ in range(2)] == [
        1,
        0,
    ]
