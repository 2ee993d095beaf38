"""When a failure began, and when its cause counts as another."""

import html

import pytest

from harness.report import markdown
from harness.report.content.report import Report
from harness.results.diff import compare
from harness.results.history import History
from tests.report.builders import case, crash, known, run, saved, wrong

OK, IDLE = case(), case("not_run", left_out="sample")


def failure_start(*cases, versions="aaaaa"):
    nights = [run(*filter(None, [one]), night=n, vllm=versions[n]) for n, one in enumerate(cases)]
    (entry,) = Report(nights).entries.values()
    return entry.failure_start


@pytest.mark.parametrize(
    ("cases", "since"),
    [
        ((OK, crash("a"), crash("a")), "02"),
        ((OK, crash("a"), crash("b")), "03"),
        ((crash("a"), crash("b"), crash("a")), "01 or earlier"),
        ((crash("a"), OK, crash("a")), "03"),
        ((OK, case("timeout"), crash("a")), "03"),
        ((OK, crash("a"), IDLE, crash("a")), "02"),
        ((OK, case("crashed"), known()), "02"),
        ((OK, case("leaked", reason="1 GiB"), known("leaked", reason="a known bug")), "02"),
        ((case("fallback"), case("fallback", outcome="failed")), "02"),
        ((crash("a"), crash("a")), "01 or earlier"),
        ((IDLE, crash("a"), crash("a")), "02 or earlier"),
        ((None, crash("a")), "02 or earlier"),
    ],
)
def test_a_failure_dates_from_the_first_night_with_its_cause_since_the_last_pass(cases, since):
    assert failure_start(*cases).since == f"2026-03-{since}"


@pytest.mark.parametrize("last", [OK, IDLE, case("blocked")])
def test_only_a_failure_has_an_onset(last):
    assert failure_start(crash("a"), last) is None


def test_a_pass_that_was_handed_on_from_before_the_history_bounds_it():
    idle = run(IDLE, night=1)
    History.of_runs([run(OK)]).start(idle)
    (entry,) = Report([idle, run(crash("a"), night=2)]).entries.values()
    assert entry.failure_start.since == "2026-03-03"


def test_the_environment_is_compared_with_that_of_the_last_verdict_before():
    gap = failure_start(OK, IDLE, crash("a"), crash("a"), versions="abcd")
    assert gap.environment == "Changed between 2026-03-01, when it last ran, and that night: vllm a → c."
    assert (
        failure_start(OK, crash("a"), crash("a"), versions="aab").environment
        == "The environment did not change that night."
    )
    assert failure_start(crash("a"), crash("a"), versions="ab").environment == ""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        (crash("bad read at 0x7f01"), crash("bad read at 0x7fe4"), False),
        (crash("GPU 0 cannot allocate 20 MiB"), crash("GPU 3 cannot allocate 1.50 GiB"), False),
        (crash("[rank1] pid=97 at 2026-03-01 02:10:11"), crash("[rank0] pid=12034 at 2026-03-02 02:09:58"), False),
        (
            crash("request cmpl-9f8e7d6c5b failed, runner.py:81"),
            crash("request cmpl-0a1b2c3d4e failed, runner.py:9"),
            False,
        ),
        (wrong("token ' is'", "decode"), wrong("token ' of'", "decode"), False),
        (wrong("token ' is'", "decode"), wrong("token ' is'", "decode", "prefill"), False),
        (wrong("token ' is'", "decode"), wrong("a logprob is not finite: [nan]", "decode"), True),
        (crash("signal 9"), crash("signal 11"), True),
        (crash("no kernel for float16"), crash("no kernel for float32"), True),
        (crash("a", status="blocked"), crash("b", status="blocked"), True),
    ],
)
def test_a_cause_changes_with_its_words_and_not_with_its_circumstances(old, new, changed):
    found = [(change.kind, change.regression) for change in compare(run(old), run(new))]
    assert found == [("new_cause", False)] * changed


def test_the_diff_and_the_summary_give_both_causes_and_the_onset(command, tmp_path):
    nights = [run(crash("a")), run(crash("b"), night=1, vllm="0.35.0")]
    code, output = command("diff", *(saved(night, tmp_path / night.run) for night in nights))
    assert (code, "was: RuntimeError: a\n    now: RuntimeError: b" in output) == (0, True)
    summary = markdown.summary(Report(nights))
    assert "| RuntimeError: b (*was* RuntimeError: a) |" in summary
    assert "| 2026-03-02 (vllm 0.32.0 → 0.35.0) |" in html.unescape(summary)
