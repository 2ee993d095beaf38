"""`vllm-matrix run`: runs pytest with `-m matrix`, on the shipped matrices unless others are named.

The shipped matrices are the YAML test files that come with this package.
"""

from __future__ import annotations

import argparse

import pytest

from _vllm_matrix import package_switch

# pytest chooses its root folder from every argument that is a path, even an option's value. Joining these options to
# their values with `=` prevents that.
_PATH_OPTIONS = {f"--matrix-{name}" for name in ("python", "model", "report", "baseline", "history")}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs="*", metavar="ARG", help="see `pytest --help`, under vLLM matrices")


def run(args: argparse.Namespace) -> int:
    arguments: list[str] = []
    for argument in args.pytest_args:
        if arguments and arguments[-1] in _PATH_OPTIONS:
            arguments[-1] += f"={argument}"
        else:
            arguments.append(argument)
    # The user's project may have a package that is also called `harness`. Within this block, its pytest plugins and
    # conftest files import that package and not this one.
    with package_switch.use_projects():
        return int(pytest.main(["-m", "matrix", "--matrix-shipped", *arguments]))
