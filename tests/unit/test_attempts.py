"""Several attempts at a case, and the one result that they come to."""

from pathlib import PurePosixPath

import pytest

from harness.results.redact import Redactor
from harness.run.recording.attempts import AttemptResult, file_stem, finish
from tests.unit.builders import record


def attempt(status, log=""):
    return AttemptResult(record(status), log)


def test_the_attempt_that_counts_has_the_main_log_and_lists_the_others():
    finished = finish(
        [attempt("crashed", "first"), attempt("supported", "second"), attempt("not_run")], 0, Redactor({})
    )
    result = finished.record
    assert (result.status, finished.logs[result.log], result.log_tail) == ("crashed", "first", "first")
    assert [(each.status, finished.logs[each.log]) for each in result.attempts] == [("supported", "second")]


def test_each_attempt_keeps_its_own_log_with_secrets_masked():
    secret = "hf_" + "s" * 30
    last = "\n".join([*map(str, range(100)), f"sent {secret}"])
    finished = finish(
        [attempt("crashed", f"first {secret}"), attempt("supported", last)], 1, Redactor({"HF_TOKEN": secret})
    )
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
