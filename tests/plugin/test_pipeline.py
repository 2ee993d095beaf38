"""While one case has the device, the next is prepared and the last is judged. On the stand-in engine."""

import fcntl
import itertools
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.plugin.packages import install_workloads
from tests.running import STAND_IN_SETTINGS, alive, builds, trace, wait_for

# Each wait is long enough for the other case to get ahead on a busy machine. No test measures a time.
SLOW = {"sleep": 2}


def with_cases(project, variants, units=(0,), **settings):
    """Write a matrix with a case for each variant, whose judge needs no engine. Returns the path of their trace."""
    site = install_workloads(project, slowly_judged="neighbour_workloads:SlowlyJudged")
    for file in Path(__file__).parent.glob("neighbour_*.py"):
        shutil.copy(file, site)
    path = project.root / "trace"
    common = {"trace": str(path), "memory": str(project.root / "acme.json"), "at": {"configure": ["note_configuring"]}}
    settings = {"judge": {}, "workload": {"run": "slowly_judged"}, "devices": project.acme(*units)} | settings
    project.stand_in({tag: common | options for tag, options in variants.items()}, "acme", **settings)
    return path


def events(path):
    return [f"{line['tag']} {line.get('event', 'built' if 'end' in line else 'began')}" for line in trace(path)]


def is_in_order(path, *expected):
    seen = iter(events(path))
    return all(event in seen for event in expected)


def assert_one_engine_at_a_time(path):
    spans = sorted((line["start"], line["end"]) for line in trace(path) if {"start", "end"} <= line.keys())
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


def at_configure(*faults):
    return {"at": {"configure": [*faults, "note_configuring"]}}


@pytest.mark.parametrize("forks", [True, False])
def test_the_next_case_is_configured_and_the_last_is_judged_while_an_engine_runs(project, forks):
    project.env |= {} if forks else {"STAND_IN_THREAD": "1"}
    path = with_cases(project, {"a": SLOW | {"judge_sleep": 1}, "b": SLOW | {"configure_sleep": 0.2}, "c": {}}, (0, 0))
    run = project.run()
    assert (run.code, run.statuses("v")) == (0, dict.fromkeys("abc", "supported"))
    assert is_in_order(path, "b configured", "a built", "b began", "a judged", "c configured", "b built", "c began")
    assert events(path).count("b configured") == 1
    assert_one_engine_at_a_time(path)
    early = run.by("v")["b"]
    assert ("fork" in early.shortcuts, early.phases["prepare"] >= 0.2) == (forks, True)
    assert early.speed.startup_phases["configure"] >= 0.2


def test_a_plugin_that_takes_device_memory_before_the_build_is_never_started_early(project):
    path = with_cases(project, {"a": SLOW | at_configure("leak"), "b": {}}, memory={"threshold_bytes": 2**31})
    assert project.run().statuses("v") == {"a": "supported", "b": "supported"}
    assert is_in_order(path, "a built", "b configured")


def test_an_early_child_cannot_start_the_runtime_and_its_failure_does_not_count(project):
    project.env["STAND_IN_RUNTIME"] = "1"
    variants = {"a": SLOW, "b": SLOW | at_configure("use_the_runtime"), "c": at_configure("crash_if_the_unit_is_busy")}
    path = with_cases(project, variants)
    run = project.run()
    assert [(case.status, case.attempts) for case in run.results.cases] == [("supported", [])] * 3
    assert is_in_order(path, "a built", "b used the runtime", "c found the unit busy", "b built", "c configured")
    assert events(path).count("b used the runtime") == 1


def test_each_failure_stays_with_its_case(project):
    faults = {"crashed": {"fail": "crashed"}, "wrong_output": {"fail": "wrong_output", "judge_sleep": 0.5}}
    faults |= {"rejected": {"fail": "rejected"}, "leaked": {"at": {"build": ["leak"]}}}
    variants = {"supported": {}}
    for status, options in faults.items():
        variants |= {status: options, f"after {status}".replace(" ", "_"): {"sleep": 0.5}}
    path = with_cases(project, variants, timeouts={"memory": 0.5}, engine={"gpu_memory_utilization": 0.1})
    assert project.run().statuses("v") == {tag: tag if tag in faults else "supported" for tag in variants}
    assert_one_engine_at_a_time(path)


def test_a_fork_server_that_is_stopped_takes_no_engine_with_it(project):
    with_cases(project, {"a": {"at": {"build": ["crash_if_forked"]}}, "b": {}, "c": {}})
    cases = project.run().results.cases
    assert [(case.status, "fork" in case.shortcuts) for case in cases] == [("supported", False)] * 3
    assert [case.attempts for case in cases[1:]] == [[], []]


def test_the_fork_server_of_a_running_engine_does_not_make_room_for_another(project):
    """The eager reference of each case has a fork server of its own, which is the one that was used last."""
    variants = {tag: {"env": {"SOME_VARIABLE": tag}, "engine": {"additional_config": {"sleep": 1}}} for tag in "abc"}
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    assert [(case.status, case.attempts) for case in project.run().results.cases] == [("supported", [])] * 3


def test_only_a_failure_whose_error_a_rule_names_is_built_once(project):
    expect = [
        {"status": "crashed"},
        {"when": {"v": "named"}, "status": "crashed", "error": {"match": "the stand-in crashes"}},
    ]
    path = with_cases(project, {"named": {"fail": "crashed"}, "any": {"fail": "crashed"}}, expect=expect)
    assert project.run().code == 0
    assert [line["tag"] for line in builds(path)] == ["named", "any", "any"]


def test_a_run_that_stops_at_a_failure_builds_no_further_engine(project):
    path = with_cases(project, {"a": {"fail": "crashed"}, "b": {}})
    run = project.run("-x")
    assert (run.statuses("v"), run.by("v")["b"].cause) == ({"a": "crashed", "b": "not_run"}, None)
    assert {line["tag"] for line in builds(path)} == {"a"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_early_engine_keeps_its_lease_until_it_is_gone_and_ends_with_pytest(project, number):
    path = with_cases(project, {"a": SLOW, "b": {"sleep": 600}, "c": {}})
    process = project.start("-m", "matrix")
    wait_for(lambda: {"b began", "c configured"} <= set(events(path)), 30)
    children = psutil.Process(process.pid).children(recursive=True)
    supervisor = psutil.Process(builds(path)[-1]["pid"]).parent()
    if number == signal.SIGKILL:
        for frozen in (supervisor, supervisor.parent(), supervisor.parent().parent()):
            frozen.suspend()  # Nothing can now end the engine.
        process.kill()
        process.wait()
        (lock,) = (project.root / "locks").glob("*.lock")
        with lock.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for frozen in (supervisor, supervisor.parent(), supervisor.parent().parent()):
            frozen.resume()
    else:
        process.send_signal(number)
        run = project.finish(process)
        assert run.statuses("v") == {"a": "supported", "b": "not_run", "c": "not_run"}
        assert (run.by("v")["b"].cause.phase, "building" in run.log(run.by("v")["b"])) == ("build", True)
    wait_for(lambda: not any(alive(child.pid) for child in children))


@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_matrix_case_teardown(case): pass",
        "def pytest_runtest_setup(item): pass",
        "def pytest_collection_modifyitems(items): items[1].add_marker('skip')",
    ],
)
def test_nothing_begins_early_where_a_user_s_code_stands_between_two_cases(project, conftest):
    path = with_cases(project, {"a": {"sleep": 1}, "b": {}})
    (project.root / "conftest.py").write_text(conftest)
    assert project.run().code == 0
    assert events(path)[:4] == ["a configured", "a began", "a built", "a judged"]
