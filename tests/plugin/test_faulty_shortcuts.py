"""A shortcut is blamed only for a failure that follows it, and is then not used again. On the stand-in engine."""

import pytest

from tests.running import STAND_IN_SETTINGS


def attempts(case):
    return [(each.status, each.shortcuts) for each in case.attempts]


def test_a_fork_that_causes_a_crash_is_blamed_and_the_next_case_is_not_forked(project):
    project.stand_in({name: {"at": {"build": ["crash_if_forked"]}} for name in ("first", "next")})
    run = project.run()
    first, later = run.results.cases
    assert (run.code, first.status, first.flaky, first.evidence["blamed_shortcut"]) == (0, "supported", False, "fork")
    assert attempts(first) == [("crashed", ["fork"]), ("crashed", ["fork"]), ("supported", [])]
    assert (later.status, later.shortcuts, later.attempts) == ("supported", [], [])


@pytest.mark.slow
def test_a_warm_cache_that_causes_a_crash_is_blamed_and_forks_go_on(project):
    project.stand_in({name: {"at": {"build": ["crash_if_the_cache_is_warm"]}} for name in ("first", "next")})
    project.run(report="cold")
    first, later = project.run().results.cases
    assert (first.status, first.evidence["blamed_shortcut"]) == ("supported", "compile cache")
    assert attempts(first) == [("crashed", ["fork", "compile cache"])] * 2 + [("supported", ["fork"])]
    assert (later.status, later.shortcuts, later.attempts) == ("supported", ["fork"], [])


@pytest.mark.slow
def test_reading_the_same_wrong_output_twice_does_not_blame_the_shared_engine(project):
    """Both rows resolve to one engine, whose output is wrong only the first time that it is built."""
    options = {"fail": "wrong_output", "once": str(project.root / "once")}
    axes = {"device": "cpu", "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(**STAND_IN_SETTINGS, engine={"additional_config": options}, axes=axes)
    first, second = project.run().results.cases
    assert (first.status, second.status, second.shared_with) == ("wrong_output", "wrong_output", first.name)
    assert [each.status for each in second.attempts] == ["fallback", "fallback"]
