"""`vllm-matrix run`: pytest, asked for matrices."""

from __future__ import annotations

import argparse

import pytest

from _vllm_matrix import turns

# pytest looks for its root among all arguments that are paths, an option's separate value too.
_TAKE_A_PATH = {f"--matrix-{name}" for name in ("python", "model", "report", "baseline", "history")}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs="*", metavar="ARG", help="see `pytest --help`, under vLLM matrices")


def run(args: argparse.Namespace) -> int:
    words: list[str] = []
    for word in args.pytest_args:
        if words and words[-1] in _TAKE_A_PATH:
            words[-1] += f"={word}"
        else:
            words.append(word)
    # The project's plugins and conftest files may import a `harness` of its own.
    with turns.projects():
        return int(pytest.main(["-m", "matrix", "--matrix-shipped", *words]))
