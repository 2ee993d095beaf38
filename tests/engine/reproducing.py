"""Runs the scripts that a run wrote for its planted faults, in an interpreter that does not have the harness."""

import json
from pathlib import Path

from scripts import engines

FAULTS_OFF = {"PLANTED_FAULTS_OFF": "1"}
FORK_SCRIPTS = Path(__file__).with_name("fork_scripts.py")


def assert_scripts_follow_the_faults(project, run, cases=None, engine="current", fork=False):
    """Each script must exit 1 with its fault and 0 without. `cases` defaults to all that are not supported.

    With `fork`, the scripts share one import of vLLM and its plugins. The cases must then have the same environment
    variables, and the plugin must read `PLANTED_FAULTS_OFF` after it has been loaded.
    """
    python = engines.engine(engine)
    cases = [case for case in run.results.cases if case.status != "supported"] if cases is None else list(cases)
    assert cases
    for case in cases:
        assert case.reproducer, case.evidence.get("no_reproducer")
    runs = [(str(run.folder / case.reproducer), env) for case in cases for env in ({}, FAULTS_OFF)]
    if fork:
        assert [case.env for case in cases] == [cases[0].env] * len(cases)
        done = project.execute(python, FORK_SCRIPTS, json.dumps(runs), **cases[0].env)
        codes = json.loads(done.stdout.splitlines()[-1])
    else:
        codes = [project.execute(python, script, **env).returncode for script, env in runs]
    by_case = {case.id: codes[2 * number : 2 * number + 2] for number, case in enumerate(cases)}
    assert by_case == {case.id: [1, 0] for case in cases}
