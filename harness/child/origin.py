"""Whether an exception comes from a `raise` or an `assert` that someone wrote. Only such a one can be a refusal.

`a, b = range(5)` and `int("x")` raise the same `ValueError` as a platform's check does.
"""

from __future__ import annotations

import opcode
import os
import re
from pathlib import Path

_RAISE = opcode.opmap["RAISE_VARARGS"]
_SOURCE_LINE = re.compile(r'^ *File "[^"\n]+", line \d+, in .*\n(?: {4}(.*))?', re.MULTILINE)


def is_written(error: BaseException) -> bool | None:
    """None where there is no Python instruction to look at."""
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        # Pydantic's compiled core gathers what validators raised. Its other complaints are declared constraints.
        gathered = (detail.get("ctx", {}).get("error") for detail in error.errors())
        return False not in [is_written(each) for each in gathered if isinstance(each, BaseException)]
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    # Cython, in which closed plugins come, makes up a frame whose code is empty.
    if last is None or not (last.tb_frame.f_code.co_names or last.tb_frame.f_code.co_consts):
        return None
    code = last.tb_frame.f_code
    return code.co_code[last.tb_lasti] == _RAISE and not in_standard_library(code.co_filename)


def is_written_in(traceback: str) -> bool | None:
    """The same of an exception from another process, of which only the text of its traceback is left."""
    lines = _SOURCE_LINE.findall(traceback)
    return bool(re.search(r"(^|: )(raise|assert)\b", lines[-1].strip())) if lines and lines[-1] else None


def in_standard_library(file: str) -> bool:
    """It raises on behalf of whoever called it."""
    below_it = file.startswith(str(Path(os.__file__).parent)) and "-packages/" not in file
    return below_it or file.startswith("<frozen ")
