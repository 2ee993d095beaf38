"""The help text, output and error handling that several subcommands share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from harness.errors import UserError
from harness.report.terminal import escape_ci_commands
from harness.report.text import plain

PYTHON_HELP = "the interpreter that has vLLM and the plugins"
"""The help text of `--matrix-python`."""


def say(text: str, file: TextIO | None = None) -> None:
    """Print one line, in which vLLM's output cannot act as a command to the terminal or to a CI service.

    `plain` removes terminal escape sequences.
    """
    print(escape_ci_commands(plain(text).replace("\n", " ")), file=file, flush=True)


@contextlib.contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the `with` block into a message that names `path`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
