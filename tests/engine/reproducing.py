"""Runs the scripts that a run wrote for its planted faults, in an interpreter that does not have the harness."""

import re

from scripts import engines

FAULTS_OFF = {"PLANTED_FAULTS_OFF": "1"}


def assert_scripts_follow_the_faults(project, run, cases=None, engine="current"):
    """Each script must exit 1 with its fault and 0 without. `cases` defaults to all that are not supported."""
    python = engines.engine(engine)
    cases = [case for case in run.results.cases if case.status != "supported"] if cases is None else list(cases)
    assert cases
    codes, healthy = {}, {}
    for case in cases:
        assert case.reproducer, case.evidence.get("no_reproducer")
        script = run.folder / case.reproducer
        # Without their faults, two scripts that differ only in the fault's name are the same. One run serves both.
        same = re.sub(r"^# (Case|Seen): .*|'fault': '\w+'", "", script.read_text(), flags=re.MULTILINE)
        if same not in healthy:
            healthy[same] = project.execute(python, script, **FAULTS_OFF).returncode
        codes[case.id] = project.execute(python, script).returncode, healthy[same]
    assert codes == dict.fromkeys(codes, (1, 0)), codes
