"""A refusal comes from a `raise` or an `assert` that someone wrote."""

import enum
import traceback
from dataclasses import replace
from typing import Annotated

import pydantic
import pytest
import yaml

from harness.child import incidents, origin
from harness.child.exceptions import RequestRefused
from harness.run.diagnosis import errors
from harness.run.recording.records import status_of

Mode = enum.Enum("Mode", "FAST")


def refuse():
    raise ValueError("too many values to unpack is what a slip would say")


def refuse_over_lines():
    raise NotImplementedError(
        "no",
    )


def insist():
    assert Mode.FAST is None


def unpack():
    _, _ = range(5)


def convert():
    int("x")


def look_up():
    Mode("slow")


def slip_within_a_raise():
    raise ValueError(f"no block size {int('x')}")


def passed_on(function):
    def passing():
        try:
            function()
        except ValueError as error:
            raise error

    return passing


def explained():
    try:
        convert()
    except ValueError as error:
        raise ValueError("the block size must be a number") from error


def validated(function):
    return lambda: pydantic.TypeAdapter(
        Annotated[int, pydantic.AfterValidator(lambda value: function())]
    ).validate_python(1)


def constrained():
    pydantic.TypeAdapter(pydantic.PositiveInt).validate_python(0)


def caught(function):
    try:
        function()
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


WRITTEN = [refuse, refuse_over_lines, insist, passed_on(refuse), explained]
SLIPS = [unpack, convert, slip_within_a_raise, passed_on(unpack)]


@pytest.mark.parametrize(
    ("function", "status"),
    [
        *((each, "rejected") for each in (*WRITTEN, validated(refuse), validated(insist), constrained)),
        *((each, "crashed") for each in (*SLIPS, look_up, validated(unpack))),
    ],
)
def test_only_a_written_error_is_a_refusal(function, status):
    assert status_of(errors.classify(incidents.describe(caught(function)), "configure")) == status


@pytest.mark.parametrize("function", [*WRITTEN, unpack, convert, passed_on(unpack)])
def test_the_text_of_a_remote_traceback_tells_the_same(function):
    text = "".join(traceback.format_tb(caught(function).__traceback__))
    assert origin.is_explicit_in(text) == (function in WRITTEN)


@pytest.mark.skipif(not yaml.__with_libyaml__, reason="PyYAML's Cython module is the compiled code")
@pytest.mark.parametrize(("message", "status"), [("no FP8", "rejected"), (str(caught(unpack)), "crashed")])
def test_compiled_code_is_judged_by_its_words(message, status):
    raised = incidents.describe(caught(lambda: yaml.CSafeLoader(3)))
    (error,) = raised.chain
    assert error.is_explicit is None
    as_a_check = replace(raised, chain=[replace(error, type="ValueError", message=message)])
    assert status_of(errors.classify(as_a_check, "build")) == status


@pytest.mark.parametrize(("function", "status"), [(refuse_over_lines, "rejected"), (unpack, "crashed")])
def test_a_request_is_refused_only_on_purpose(function, status):
    def offline():
        raise RequestRefused from caught(function)

    def server():
        raise RequestRefused(f"/v1/completions answered 400: {caught(function)}")

    for driver in (offline, server):
        assert status_of(errors.classify(incidents.describe(caught(driver)), "generate")) == status
