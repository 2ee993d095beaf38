"""`vllm-matrix run`: runs pytest with `-m matrix`, on the shipped matrices unless others are named."""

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
    words: list[str] = []
    for word in args.pytest_args:
        if words and words[-1] in _PATH_OPTIONS:
            words[-1] += f"={word}"
        else:
            words.append(word)
    # The project's plugins and conftest files may import a `harness` of its own.
    with package_switch.use_projects():
        return int(pytest.main(["-m", "matrix", "--matrix-shipped", *words]))
