"""Runs `vllm-matrix` within the tests' own process."""

import contextlib
import io

from harness.cli import main


def command(*arguments):
    """The exit code of `vllm-matrix`, and what it printed."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return code, output.getvalue()
