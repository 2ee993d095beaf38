"""Imports each of the user's checks from its file, and calls it with the engine.

A check is a function that gets vLLM's `LLM`, `AsyncLLM` or an OpenAI client, and uses `assert`. `CannotExercise` means
that the test could not be carried out, which is not a failure of the device.
"""

from __future__ import annotations

import functools
import sys
import traceback
import types
from dataclasses import dataclass
from pathlib import Path

from harness import CannotExercise, Engine


@dataclass(frozen=True)
class CheckOutcome:
    step: str
    """The name under which the check is reported, as `file.py:function`."""
    failure: str | None
    """The message of the check's `AssertionError`, or None if it passed."""
    traceback: str | None = None


def run(engine: Engine, checks: list[str]) -> list[CheckOutcome]:
    """Each check is given as `/path/to/file.py:function`."""
    if sys.flags.optimize:
        raise CannotExercise("PYTHONOPTIMIZE is set for the engine, and would take every assert out of the checks")
    outcomes: list[CheckOutcome] = []
    try:
        for check in checks:
            outcomes.append(_run_check(engine, *check.rsplit(":", 1)))
    except Exception:
        if all(each.failure is None for each in outcomes):
            raise
        # An earlier check has found wrong output. That is more serious, so this error must not replace it.
        traceback.print_exc()
    return outcomes


def _run_check(engine: Engine, file: str, name: str) -> CheckOutcome:
    step = f"{Path(file).name}:{name}"
    engine.step(step)
    try:
        function = getattr(_import_file(file), name)
    except Exception as error:
        traceback.print_exc()
        raise CannotExercise(f"the check {step} cannot be loaded: {type(error).__name__}: {error}") from None
    try:
        returned = function(engine.llm)
    except AssertionError as error:
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        return CheckOutcome(step, str(error) or str(frames[-1].line), "".join(frames.format()[1:]))
    # A coroutine or a generator has not checked anything yet, and a returned False was meant as a failure.
    if returned is not None:
        raise CannotExercise(f"the check {step} returned {returned!r:.80}; it must assert, and return nothing")
    return CheckOutcome(step, None)


@functools.cache
def _import_file(file: str) -> types.ModuleType:
    # The file may import modules that lie beside it.
    sys.path.append(str(Path(file).parent))
    # The module's name is outside the harness's package, so an exception in it is not taken for a harness bug.
    module = sys.modules[f"check_{Path(file).stem}"] = types.ModuleType(f"check_{Path(file).stem}")
    module.__file__ = file
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module
