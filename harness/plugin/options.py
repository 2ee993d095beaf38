"""Declares the plugin's command-line options, and decides whether a pytest run asks for matrices at all.

A matrix is a YAML file that expands into tests, called cases. The engine interpreter is the Python that runs vLLM,
which need not be the one that runs pytest. A fallback means that vLLM ran something other than what was asked. An
unverified case found no fault, but did not prove all that it requested.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The `vllm-matrix` command imports this module too, and starts sooner without pytest.
    import pytest


SUFFIXES = (".yaml", ".yml")


def duration(text: str) -> float:
    """An argparse type: the seconds in a duration such as `90s` or `1h30m`. A plain number is seconds."""
    # This module loads in every pytest run, so it imports the rest of the harness only when it is used.
    from harness.matrix.durations import seconds_in

    try:
        return seconds_in(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def count(text: str) -> int:
    """An argparse type: a whole number that is not negative."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


class OnePython(argparse.Action):
    """Stores an option's value as argparse does, but refuses two different values of `--matrix-python`.

    argparse would keep only the last one, and the user would believe that both interpreters had been tested.
    """

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, option_string: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if option_string == "--matrix-python" and earlier is not self.default and earlier != value:
            message = (
                f"given twice, as {earlier} and as {value}; a run has one engine interpreter, so make a run for each"
            )
            raise argparse.ArgumentError(self, message)
        setattr(namespace, self.dest, value)


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("matrix", "vLLM compatibility matrices (-m matrix)").addoption
    add("--matrix-device", action="append", metavar="NAME", help="keep only this device's cases; also --device")
    add("--matrix-python", action=OnePython, metavar="PATH", help="the interpreter that has vLLM (default: this one)")
    add("--matrix-model", metavar="NAME", help="use this hub name or folder, except where an axis gives the model")
    add("--matrix-require", action="store_true", help="fail if a selected device is absent, or no engine case runs")
    add("--matrix-strict", action="store_true", help="fail undeclared fallbacks and unverified cases")
    add("--matrix-report", metavar="DIR", help="where results go (default: a new folder under reports/)")
    add("--matrix-resume", action="store_true", help="continue that folder's run, if it was interrupted")
    add("--matrix-baseline", metavar="PATH", help="earlier results: show regressions against them, and fail on any")
    add("--matrix-runner", metavar="LABEL", help="name this machine in the results")
    add("--matrix-retries", type=count, default=0, metavar="N", help="try a failing case up to N more times")
    add("--matrix-isolate", action="store_true", help="no shortcuts: a new process and an empty cache for each case")
    add("--matrix-sample", type=str.lower, choices=["pairwise"], help="run a sample that covers all value pairs")
    add("--matrix-seed", default="0", metavar="TEXT", help="choose another sample, such as by the date")
    add("--matrix-budget", type=duration, metavar="DURATION", help="run the most useful cases first, and stop in time")
    add("--matrix-history", action="append", metavar="PATH", help="earlier results, or an archive, to order the work")
    add("--matrix-shipped", action="store_true", help="run the shipped matrices unless paths are named")
    parser.addini("matrix_paths", "names of the folders that hold matrix files", type="args", default=["matrices"])


def adopt_device_option(parser: pytest.Parser, args: list[str]) -> None:
    """Make `--device` mean `--matrix-device`, by rewriting `args` in place.

    We cannot declare `--device`, because other plugins such as pytest-playwright do, and pytest refuses a duplicate.
    If another plugin has declared it, that plugin gets the value too.
    """
    end = args.index("--") if "--" in args else len(args)
    typed = [position for position in range(end) if args[position].partition("=")[0] == "--device"]
    if not typed:
        return
    is_undeclared = "--device=x" in parser.parse_known_and_unknown_args([*args[:end], "--device=x"])[1]
    for position in reversed(typed):
        words = args[position : position + (1 if "=" in args[position] else 2)]
        renamed = ["--matrix-device" + words[0].removeprefix("--device"), *words[1:]]
        if is_undeclared:
            args[position] = renamed[0]
        elif "=" in words[0] or (len(words) == 2 and not words[1].startswith("-")):
            args[position:position] = renamed


def named_files(config: pytest.Config) -> list[Path]:
    """The YAML files on the command line."""
    paths = (config.invocation_params.dir / str(argument).partition("::")[0] for argument in config.args)
    return [path for path in paths if path.suffix.lower() in SUFFIXES]


def wants_every_matrix(config: pytest.Config) -> bool:
    """Whether the run wants every file in a matrix folder, because of `-m matrix` or `--matrix-shipped`."""
    expression = re.sub(r"\bnot\s+(matrix\b|\([^()]*\))", "", config.option.markexpr)
    return bool(config.option.matrix_shipped or re.search(r"(?<![\w.:-])matrix(?![\w.:-])", expression))


def asks_for_matrices(config: pytest.Config) -> bool:
    """Whether the run wants every matrix, or names a matrix file.

    A YAML file outside a matrix folder may belong to another plugin. It is taken for a matrix only if the command
    also has one of the four `--matrix-` options below.
    """
    option = config.option
    has_matrix_option = option.matrix_python or option.matrix_report or option.matrix_device or option.matrix_require
    return wants_every_matrix(config) or any(
        has_matrix_option
        or any(parent.match(folder) for parent in path.parents for folder in config.getini("matrix_paths"))
        for path in named_files(config)
    )
