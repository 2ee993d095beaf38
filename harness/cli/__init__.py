"""The `vllm-matrix` command.

Each subcommand in `COMMANDS` is a module of the same name with two functions. `configure(parser)` declares its
arguments, and `run(args)` does the work and returns the exit code. A `UserError` becomes a message and exit code 2.
`common.py` has what many subcommands use. `stored_case.py` serves `reproduce`, `shrink` and `recheck`.

In the help texts, a matrix is a YAML file of settings, and a case is one test: one combination of a matrix's values.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version

from harness.cli.closed_pipe import ignore_closed_pipes
from harness.errors import UserError
from harness.masking.output import masked_output
from harness.plugin.options import OnePython

__all__ = ["main"]

COMMANDS = {
    "run": "run matrices, the shipped ones unless you name others; takes any pytest argument",
    "init": "copy the shipped matrices out to edit, or write some from what the platform declares",
    "list": "show the cases and what each expects, without starting an engine",
    "devices": "show which devices are here, and why each other one is not",
    "doctor": "check that vLLM and its plugins load, without building an engine",
    "miniature": "write a small model of an architecture with random weights, or list the architectures",
    "report": "merge results into HTML, Markdown and CSV",
    "diff": "compare two results, and exit 1 for a regression",
    "accept": "write observed statuses into a matrix as expect rules, and remove those that no longer hold",
    "reproduce": "print a script that shows a case's failure with vLLM alone",
    "shrink": "find the smallest settings and requests that fail in the same way, and write a bug report",
    "recheck": "run a case again: exit 0 if it is healthy, 1 if it fails in the same way, and else 125",
    "schema": "print the JSON Schema of matrix files or of results",
}


@ignore_closed_pipes()
def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code. Everything that it prints has its secrets masked."""
    # The builtin `list` cannot be used here: importing `harness.cli.list` binds that name in this package.
    arguments = [*(sys.argv[1:] if argv is None else argv)]
    with masked_output(arguments):
        return _run(arguments)


def _run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="vllm-matrix", description="Hardware compatibility tests for vLLM.")
    parser.add_argument("--version", action="version", version=version("vllm-matrix"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in arguments[:1]:  # Only the chosen subcommand is imported, so that the command starts quickly.
            # `OnePython` becomes argparse's default action. It refuses a second, different --matrix-python.
            subparser.register("action", None, OnePython)
            module = importlib.import_module(f"harness.cli.{name}")
            module.configure(subparser)
    if "run" in arguments[:1] and not {"-h", "--help"} & set(arguments):
        # These arguments are pytest's, and argparse would refuse the options that it does not know.
        args = argparse.Namespace(pytest_args=arguments[1:])
    else:
        args = parser.parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(module.run(args))
    except UserError as error:
        from harness.report.terminal import printable  # It is slow to import, and `--help` does not need it.

        print(printable(f"vllm-matrix: {error}"), file=sys.stderr)
        return 2
