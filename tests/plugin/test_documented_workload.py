"""The workload of docs/how-to/add-a-workload.md runs as it stands there, and a failure gets a script."""

import re
import sys

from tests.plugin.packages import install_workloads
from tests.running import STAND_IN, STAND_IN_SETTINGS, TESTS

PAGE = (TESTS.parent / "docs/how-to/add-a-workload.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


def test_it_passes_on_a_healthy_engine_and_its_script_follows_a_fault(project):
    site = install_workloads(project, **dict(re.findall(r'(\w+) = "(.*)"', FILES["pyproject.toml"])))
    (site / "acme_prefix").mkdir()
    for name in ("acme_prefix/__init__.py", "acme_prefix/requests.py"):
        (site / name).write_text(FILES[name])
    # The stand-in gives wrong output only while this file does not exist.
    has_failed = project.root / "has failed"
    variants = {
        "right": {},
        "wrong": {"engine": {"additional_config": {"fail": "wrong_output", "once": str(has_failed)}}},
    }
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "workload": "shared_prefix", "v": variants})
    run = project.run("--matrix-isolate")
    right, wrong = run.results.cases
    assert (right.status, wrong.status) == ("supported", "wrong_output")

    has_failed.unlink()
    command = (sys.executable, "-S", run.folder / wrong.reproducer)
    assert [project.execute(*command, PYTHONPATH=str(STAND_IN)).returncode for _ in range(2)] == [1, 0]
