"""Tells whether an exception is explicit: whether it comes from a `raise` or `assert` statement.

Only an explicit exception can mean that vLLM refused a configuration on purpose. The class does not show this: the bugs
`a, b = range(5)` and `int("x")` raise the same `ValueError` as a platform's check does.
"""

from __future__ import annotations

import opcode
import os
import re
from collections.abc import Iterable
from pathlib import Path

_RAISE = opcode.opmap["RAISE_VARARGS"]
_SOURCE_LINE = re.compile(r'^ *File "[^"\n]+", line \d+, in .*\n(?: {4}(.*))?', re.MULTILINE)
# The messages that Python and NumPy give for common bugs. They are used if it cannot be seen whether a `raise`
# statement raised the error, as for one from compiled code or from the server.
_BUG_MESSAGE = re.compile(
    r"(too many|not enough) values to unpack|invalid literal for int\(\)|could not convert string to float"
    r"|is not in list|not in list$|math domain error|(arg is an empty sequence|argument is empty)"
    r"|zip\(\) argument \d+ is|could not (be )?broadcast|cannot reshape array|changed size during iteration"
)
# These derive from ValueError or RuntimeError, yet nobody raises them to refuse a configuration.
_NEVER_REFUSALS = frozenset({"JSONDecodeError", "UnicodeError", "RecursionError"})


def is_on_purpose(explicit: bool | None, message: str, type_names: Iterable[str] = ()) -> bool:
    """Whether an error comes from a check that someone wrote, and not from a bug. `explicit` is from `is_explicit`."""
    is_a_check = not _BUG_MESSAGE.search(message) if explicit is None else explicit
    return is_a_check and _NEVER_REFUSALS.isdisjoint(type_names)


def is_explicit(error: BaseException) -> bool | None:
    """Whether a `raise` or `assert` outside the standard library raised the error. None if that cannot be seen."""
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        # Pydantic collects the exceptions of validators, so each of those is examined. Its other errors come from
        # constraints that a field declares, which are deliberate.
        gathered = (detail.get("ctx", {}).get("error") for detail in error.errors())
        return False not in [is_explicit(each) for each in gathered if isinstance(each, BaseException)]
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    # Closed-source plugins are often built with Cython, whose frames have no bytecode to look at.
    if last is None or not (last.tb_frame.f_code.co_names or last.tb_frame.f_code.co_consts):
        return None
    code = last.tb_frame.f_code
    return code.co_code[last.tb_lasti] == _RAISE and not in_standard_library(code.co_filename)


def is_explicit_in(traceback: str) -> bool | None:
    """Like `is_explicit`, for an exception from another process, of which only the traceback's text is left."""
    lines = _SOURCE_LINE.findall(traceback)
    return bool(re.search(r"(^|: )(raise|assert)\b", lines[-1].strip())) if lines and lines[-1] else None


def in_standard_library(file: str) -> bool:
    """Whether the source file at this path belongs to Python's standard library."""
    in_library_folder = file.startswith(str(Path(os.__file__).parent)) and "-packages/" not in file
    return in_library_folder or file.startswith("<frozen ")
