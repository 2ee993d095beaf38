"""Runs the user's own functions on the engine."""

from __future__ import annotations

import functools
import sys
import traceback
import types
from dataclasses import dataclass
from pathlib import Path

from ..stops import CannotExercise
from .engine import Engine


@dataclass(frozen=True)
class Checked:
    step: str
    complaint: str | None
    """What its `AssertionError` said."""
    traceback: str | None = None


def run(engine: Engine, checks: list[str]) -> list[Checked]:
    """Each is `/path/to/file.py:function`."""
    if sys.flags.optimize:
        raise CannotExercise("PYTHONOPTIMIZE is set for the engine, and would take every assert out of the checks")
    done: list[Checked] = []
    try:
        for check in checks:
            done.append(_check(engine, *check.rsplit(":", 1)))
    except Exception:
        if all(each.complaint is None for each in done):
            raise
        traceback.print_exc()  # An earlier check has found wrong output, which is the worse news.
    return done


def _check(engine: Engine, file: str, name: str) -> Checked:
    step = f"{Path(file).name}:{name}"
    engine.step(step)
    try:
        function = getattr(_module(file), name)
    except Exception as error:
        traceback.print_exc()
        raise CannotExercise(f"the check {step} cannot be loaded: {type(error).__name__}: {error}") from None
    try:
        returned = function(engine.llm_for(f"{file}:{name}"))
    except AssertionError as error:
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        return Checked(step, str(error) or str(frames[-1].line), "".join(frames.format()[1:]))
    # A coroutine or a generator has checked nothing yet, and False was meant as a failure.
    if returned is not None:
        raise CannotExercise(f"the check {step} returned {returned!r:.80}; it must assert, and return nothing")
    return Checked(step, None)


@functools.cache
def _module(file: str) -> types.ModuleType:
    sys.path.append(str(Path(file).parent))  # For the modules beside it.
    # The name is none of ours, so that its errors are not taken for the harness's own.
    module = sys.modules[f"check_{Path(file).stem}"] = types.ModuleType(f"check_{Path(file).stem}")
    module.__file__ = file
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module
