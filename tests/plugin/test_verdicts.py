"""From what an engine does to the status of its case, end to end on the stand-in. Most cases share one run."""

import pytest

from tests.running import STAND_IN, STAND_IN_SETTINGS, Project, builds

BOTH = ["FLASH_ATTN", "TRITON_ATTN"]
# Compiled, and with a second backend, it has nothing in common with its eager reference.
VERIFIED = {"compiled": True, "backends": BOTH}
PLUGIN = {"PYTHONPATH": str(STAND_IN), "STAND_IN_PLUGIN": "1"}
BUG_IN_THE_PARENT = """
from harness.run.readback import findings

of_engine = findings.of_engine


def faulty(plan, *arguments):
    if plan.case.axes["v"] == "bug_in_parent":
        raise ValueError("a slip of ours")
    return of_engine(plan, *arguments)


findings.of_engine = faulty
"""


def does(engine=None, **options):
    return {"engine": {"additional_config": options, **(engine or {})}}


def unproven(case):
    """What is unverified, apart from the `additional_config` that steers the stand-in, and its missing scheduler."""
    return [name for name in case.unverified if not name.startswith(("additional_config.", "states of traffic"))]


def asks_for_none(**options):
    return does({"compilation_config": {"mode": "NONE", "cudagraph_mode": "NONE"}}, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(root := tmp_path_factory.mktemp("verdicts"))
    (root / "conftest.py").write_text(BUG_IN_THE_PARENT)
    priority = {"scheduling_policy": "priority"}
    variants = {
        "worker_dies": does(at={"shutdown": ["lose_worker"]}),
        "worker_is_slow": does(at={"shutdown": ["kill_slow_worker"]}),
        "recovers": does(at={"build": ["recover"]}),
        "recovers_then_segfaults": does(at={"build": ["recover", "segfault"]}),
        "refuses": does(fail="rejected"),
        "bug_in_child": does(mode="no number"),
        "bug_in_parent": {},
        "crashes_once": does(fail="crashed", once=str(root / "once"), **VERIFIED),
        "later_step_fails": does(priority, at={"call 2": ["crash"]}, **VERIFIED),
        "two_backends": does(**VERIFIED),
        "two_backends_one_wrong": does(wrong_backend="FLASH_ATTN", **VERIFIED),
        "one_backend": does(compiled=True, backends=BOTH[:1], wrong_backend="FLASH_ATTN"),
        "other_backend_broken": does(broken_backend="TRITON_ATTN", **VERIFIED),
        "none": asks_for_none(backends=BOTH),
        "none_but_replays": asks_for_none(replays=True),
        "none_but_compiled": asks_for_none(compiled=True),
        "string_kept": does({"scheduling_policy": "fcfs"}),
        "string_changed": does(priority),
        "proof_of_what_ran": does(priority) | {"prove": {"effective": {"scheduling_policy": "fcfs"}}},
        "proof_of_the_mode": does({"compilation_config": {"cudagraph_mode": "FULL"}})
        | {"prove": {"effective": {"cudagraph_mode": "NONE"}}},
        "proof_of_another": does({"scheduling_policy": "fcfs"}) | {"prove": {"effective": priority}},
        "dummy": does({"load_format": "dummy"}),
        "plugin_as_cpu": {"env": PLUGIN},
    }
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    memory = str(root / "acme.json")
    on_a_card = {
        "plugin_declared": {"env": PLUGIN},
        "leaks": does(at={"shutdown": ["leak"]}, memory=memory),
        "reference_leaks": does(at={"reference shutdown": ["leak"]}, memory=memory),
        "wrong_and_leaks": does(at={"shutdown": ["leak"]}, memory=memory, fail="wrong_output"),
    }
    axes = {"device": "acme", "v": on_a_card}
    project.matrix("card", **STAND_IN_SETTINGS, devices=project.acme(0, 0), timeouts={"memory": 0.1}, axes=axes)
    return project.run()


@pytest.fixture(scope="module")
def cases(run):
    return run.by("v")


@pytest.mark.parametrize(
    ("label", "status", "kind", "phase"),
    [
        ("worker_dies", "crashed", "SIGSEGV", "shutdown"),
        ("recovers_then_segfaults", "crashed", "SIGSEGV", "build"),
        ("refuses", "rejected", "ValueError", "configure"),
        ("two_backends_one_wrong", "wrong_output", "WrongOutput", "generate"),
        ("leaks", "leaked", "MemoryLeak", "release"),
        ("reference_leaks", "leaked", "MemoryLeak", "release"),
        ("dummy", "blocked", "NoReference", "setup"),
    ],
)
def test_a_failure_has_its_status_and_its_cause(cases, label, status, kind, phase):
    case = cases[label]
    assert (case.status, case.cause.type, case.cause.phase) == (status, kind, phase)
    assert case.outcome in ("failed", "error")


@pytest.mark.parametrize(
    "label", ["worker_is_slow", "recovers", "none", "string_kept", "plugin_as_cpu", "plugin_declared"]
)
def test_what_only_looks_like_a_failure_passes_at_the_first_attempt(cases, label):
    assert (cases[label].status, cases[label].outcome, cases[label].attempts) == ("supported", "passed", [])


@pytest.mark.parametrize(
    ("label", "line"),
    [
        ("none_but_replays", "dispatch: graphs were replayed, and the case asked for none"),
        ("none_but_compiled", "compilation_mode: NONE -> VLLM_COMPILE"),
        ("string_changed", "scheduling_policy: priority -> fcfs"),
        ("proof_of_the_mode", "cudagraph_mode: FULL -> NONE"),
        ("proof_of_what_ran", "scheduling_policy: priority -> fcfs"),
        ("proof_of_another", "scheduling_policy: priority -> fcfs"),
    ],
)
def test_what_ran_otherwise_than_requested_is_a_fallback(cases, label, line):
    assert (cases[label].status, cases[label].fallbacks) == ("fallback", [line])


@pytest.mark.parametrize("label", ["bug_in_child", "bug_in_parent"])
def test_a_value_error_of_the_harness_is_never_charged_to_the_device(cases, label):
    case = cases[label]
    assert (case.status, case.outcome, case.cause.type) == ("blocked", "error", "InternalError")
    assert case.cause.message.startswith("ValueError: ")
    assert case.cause.traceback


def test_a_failed_step_is_named_and_the_read_back_is_kept(run, cases):
    case = cases["later_step_fails"]
    steps = [line.split(": ")[1] for line in run.log(case).splitlines() if ": prompts of " in line]
    assert (case.status, len(steps), case.cause.step) == ("crashed", 2, steps[1])
    assert case.effective["backend"] == "FLASH_ATTN"
    assert case.fallbacks == ["scheduling_policy: priority -> fcfs"]


def test_the_eager_reference_takes_another_backend(cases):
    case = cases["two_backends"]
    assert (case.status, unproven(case), case.effective["backend"]) == ("supported", [], "FLASH_ATTN")
    assert "with TRITON_ATTN" in case.judgement.weaker


@pytest.mark.parametrize("label", ["one_backend", "other_backend_broken", "none"])
def test_output_is_unverified_if_its_reference_could_be_wrong_in_the_same_way(cases, label):
    assert (cases[label].status, unproven(cases[label])) == ("supported", ["output"])


def test_a_leak_says_whose_it_is_and_shows_beside_worse_news(cases):
    (use,) = cases["leaks"].memory
    assert use.after - use.before == 2**30
    assert "reference" not in cases["leaks"].cause.message
    assert cases["reference_leaks"].cause.message.startswith("the eager reference leaked")
    assert cases["wrong_and_leaks"].status == "wrong_output"
    assert "did not come back" in cases["wrong_and_leaks"].evidence["leak"]


def test_a_crash_that_comes_once_stands_with_its_own_cause_and_log(run, cases):
    case = cases["crashes_once"]
    assert (case.status, case.outcome, case.flaky, case.shortcuts) == ("crashed", "failed", False, ["fork"])
    assert [(each.status, each.shortcuts) for each in case.attempts] == [("supported", []), ("supported", ["fork"])]
    assert "the stand-in crashes" in case.cause.message
    assert "the stand-in crashes" in run.log(case)


@pytest.mark.slow
def test_strict_fails_a_flaky_case_and_wrong_output_drops_its_compile_cache(project, tmp_path):
    noted = VERIFIED | {"trace": str(tmp_path / "trace")}
    flaky = VERIFIED | {"fail": "crashed", "once": str(tmp_path / "once")}
    (project.root / "matrices/checks.py").write_text("def configured(llm):\n    assert llm.options['compiled']\n")
    # The stand-in has no scheduler, so it could not show the states of `traffic`.
    proven = {
        "checks": "checks.py:configured",
        "prove": {"arguments": "additional_config"},
        "workload": {"run": "text"},
    }
    project.stand_in({"right": noted, "wrong": noted | {"fail": "wrong_output"}, "flaky": flaky}, **proven)
    cases = project.run("--matrix-strict", "--matrix-retries=1").by("v")
    assert (cases["right"].outcome, cases["flaky"].status, cases["flaky"].outcome) == ("passed", "supported", "failed")
    assert cases["flaky"].reason.startswith("flaky: an earlier attempt was crashed")
    before = len(builds(tmp_path / "trace"))
    project.run("-k", "not flaky")
    again = builds(tmp_path / "trace")[before:]
    assert {build["tag"]: build["warm"] for build in again} == {"right": True, "wrong": False}


@pytest.mark.slow
def test_a_hang_after_a_recovered_error_is_a_timeout(project):
    project.stand_in({"only": {"at": {"build": ["recover", "hang"]}}}, timeouts={"build": 2})
    (case,) = project.run("--matrix-isolate").results.cases
    assert (case.status, case.cause.type, case.cause.phase) == ("timeout", "Timeout", "build")
    assert "after ValueError was logged" in case.cause.message


@pytest.mark.slow
def test_a_hang_in_the_import_that_forks_share_is_cut_off_too(project):
    project.stand_in({"only": {}}, env={"PYTHONPATH": str(STAND_IN), "STAND_IN_HANGS_AT_IMPORT": "1"})
    run = project.run("--matrix-budget=6s")
    (case,) = run.results.cases
    assert (case.status, case.cause.type, case.cause.phase) == ("not_run", "CutOff", "import")
    assert case.started is not None
    assert "loading the driver" in run.log(case)
