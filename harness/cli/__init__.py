"""The `vllm-matrix` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version

from harness.cli.closed_pipe import ignore_closed_pipes
from harness.errors import UserError
from harness.plugin.options import OnePython
from harness.report.text import plain

__all__ = ["main"]

COMMANDS = {
    "run": "run matrices, the shipped ones unless you name others; takes any pytest argument",
    "init": "copy the shipped matrices out to edit, or write some from what the platform declares",
    "list": "show the cases and what each expects, without starting an engine",
    "devices": "show which devices are here, and why each other one is not",
    "doctor": "check that vLLM and its plugins load, without building an engine",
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
    arguments = [*(sys.argv[1:] if argv is None else argv)]  # Here `list` may name the subcommand's module.
    parser = argparse.ArgumentParser(prog="vllm-matrix", description="Hardware compatibility tests for vLLM.")
    parser.add_argument("--version", action="version", version=version("vllm-matrix"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if arguments[:1] == [name]:
            subparser.register("action", None, OnePython)  # For every command that has that option.
            module = importlib.import_module(f"harness.cli.{name}")
            module.configure(subparser)
    if arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments):
        args = argparse.Namespace(pytest_args=arguments[1:])
    else:
        args = parser.parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(module.run(args))
    except UserError as error:
        print(f"vllm-matrix: {plain(str(error))}", file=sys.stderr)
        return 2
