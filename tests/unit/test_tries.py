"""Several tries at a case, and the one result that they come to."""

from pathlib import PurePosixPath

import pytest

from harness.results.redact import Redactor
from harness.run.deciding import expectation
from harness.run.recording.tries import Try, file_stem, finish, with_a_repeat, with_another
from tests.unit.builders import record


def tried(status, log="", strict=False):
    result = record(status)
    expectation.settle(result, None, strict)
    return Try(result, log)


def outcome_of(statuses, strict):
    first, *later = (tried(status, strict=strict) for status in statuses)
    tries = [first]
    for again in later:
        tries = with_another(tries, again)
    result = finish(tries, Redactor({})).record
    expectation.settle(result, None, strict)
    return result


@pytest.mark.parametrize(
    ("statuses", "status", "attempts", "flaky", "lax", "strict"),
    [
        (["supported"], "supported", [], False, "passed", "passed"),
        (["crashed", "supported"], "supported", ["crashed"], True, "passed", "failed"),
        (["rejected", "supported"], "supported", ["rejected"], True, "passed", "failed"),
        (["fallback", "supported"], "supported", ["fallback"], True, "passed", "failed"),
        (["blocked", "supported"], "supported", ["blocked"], True, "passed", "passed"),
        (["crashed", "timeout"], "timeout", ["crashed"], False, "failed", "failed"),
        (["crashed", "blocked"], "crashed", ["blocked"], False, "failed", "failed"),
        (["crashed", "not_run"], "crashed", [], False, "failed", "failed"),
        (["blocked", "blocked"], "blocked", ["blocked"], False, "error", "error"),
        (["leaked", "blocked", "supported"], "supported", ["blocked", "leaked"], True, "passed", "failed"),
    ],
)
def test_the_last_verdict_counts(statuses, status, attempts, flaky, lax, strict):
    result = outcome_of(statuses, strict=False)
    assert (result.status, [each.status for each in result.attempts], result.flaky) == (status, attempts, flaky)
    assert (result.outcome, outcome_of(statuses, strict=True).outcome) == (lax, strict)


@pytest.mark.parametrize(
    ("repeat", "order"),
    [
        ("supported", ["first", "repeat"]),
        ("not_run", ["first"]),
        *((status, ["repeat", "first"]) for status in ("leaked", "blocked", "out_of_memory")),
    ],
)
def test_a_leak_stands_unless_its_repeat_works(repeat, order):
    assert [each.log for each in with_a_repeat([tried("leaked", "first")], tried(repeat, "repeat"))] == order


def test_each_try_keeps_its_own_log_with_secrets_masked():
    secret = "hf_" + "s" * 30
    last = "\n".join([*map(str, range(100)), f"sent {secret}"])
    finished = finish([tried("crashed", f"first {secret}"), tried("supported", last)], Redactor({"HF_TOKEN": secret}))
    result = finished.record
    assert list(finished.logs) == [result.attempts[0].log, result.log]
    assert finished.logs[result.attempts[0].log].startswith("first")
    assert result.log_tail.splitlines() == finished.logs[result.log].splitlines()[-40:]
    assert secret not in str(finished)


@pytest.mark.parametrize("name", ["../../up", "..", "a/b", "é" * 400])
def test_a_log_stays_in_its_folder_and_apart_from_any_other(name):
    one, other = (file_stem(record("supported", matrix=name, id=name + end)) for end in "12")
    folder, _, _ = parts = PurePosixPath(one).parts
    assert (folder, ".." in parts, one == other) == ("logs", False, False)
    assert len(one.encode()) < 230
