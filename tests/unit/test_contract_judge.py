"""What a contract's call left behind, against the case's `check` block."""

import pytest

from harness.child.protocol.contract import ContractReport, ValueRead
from harness.matrix.schema.contract import ContractCheck
from harness.run.kinds.contract_checks import differences


def complaints(*values, variables=None, lines=(), **check):
    return list(
        differences(ContractCheck(**check), ContractReport(list(values), variables or {}, list(lines), None, None))
    )


@pytest.mark.parametrize(
    ("found", "expected", "equal"),
    [
        (1, 1.0, True),
        (None, None, True),
        ([1, {"a": [True]}], [1, {"a": [True]}], True),
        (1, 2, False),
        (1, True, False),
        (False, 0, False),
        ([1], [True], False),
        ([1], [1, 2], False),
        (["a"], "a", False),
        ("a", ["a"], False),
        ({"a": 1}, {"a": True}, False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": 1}, ["a"], False),
        (None, {}, False),
    ],
)
def test_values_must_be_equal_and_true_is_not_one(found, expected, equal):
    assert (complaints(ValueRead("result", expected, found)) == []) == equal


def test_every_wrong_value_is_shown_beside_the_right_one():
    unread = ValueRead("result.a", None, error="no attribute a")
    assert complaints(unread, ValueRead("result.b", "é", [1]), ValueRead("result.c", 2, error="gone")) == [
        "result.a should be null, and cannot be read: no attribute a",
        'result.b is [1], and should be "é"',
        "result.c should be 2, and cannot be read: gone",
    ]


@pytest.mark.parametrize(
    ("length", "shown"), [(398, f'"{"x" * 398}"'), (399, f'"{"x" * 399}...')], ids=["whole", "cut"]
)
def test_a_long_value_is_cut(length, shown):
    assert complaints(ValueRead("result", 1, "x" * length)) == [f"result is {shown}, and should be 1"]


def test_a_variable_must_have_its_value_or_be_unset():
    assert complaints(variables={"A": "1", "B": "2", "C": None}, env={"A": "1", "B": "3", "C": None}) == [
        'the variable B is "2", and should be "3"'
    ]


SAID = [("info", "starting"), ("warning", "graphs are off")]
OFF = {"level": "warning", "match": "off"}


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ({"logs": [OFF]}, None),
        ({"no_logs": [{"level": "error"}]}, None),
        ({"logs": [OFF], "no_logs": [{"level": "warning"}]}, None),
        ({"no_logs": [{"level": "warning"}]}, 'warning "graphs are off" should not be logged'),
        ({"logs": [OFF], "no_logs": [{}]}, 'info "starting" should not be logged'),
        (
            {"logs": [OFF, {"level": ["error", "debug"], "match": "start"}]},
            """a line at level error or debug that matches 'start' should be logged, and there is info "starting\"""",
        ),
        (
            {"logs": [{}, {"match": "done"}]},
            "a line that matches 'done' should be logged, and there is no other line",
        ),
    ],
)
def test_lines_that_must_be_logged_and_lines_that_must_not(check, complaint):
    assert complaints(lines=SAID, **check) == ([complaint] if complaint else [])


def test_only_the_loudest_few_lines_are_shown():
    lines = [(level, "m") for level in ("debug", "info", "print", "info", "warning", "error")]
    assert complaints(lines=lines, no_logs=[{}]) == [
        'warning "m", error "m", debug "m", info "m", print "m" should not be logged'
    ]
