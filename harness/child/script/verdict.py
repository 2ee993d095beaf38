"""How a script runs its engine, and comes to its exit code."""

from __future__ import annotations

import contextlib
import faulthandler  # noqa: F401 (a script sets its deadline with it)
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable

ENVIRONMENT: dict[str, str] = {}
"""Each script has its own."""
WRONG = "reproduce: WRONG"


def say(text: str) -> None:
    print(f"reproduce: {text}", flush=True)


def expect(what: str, expected: object, got: object, right: bool | None = None) -> None:
    right = got == expected if right is None else right
    say(f"{'right' if right else 'WRONG'}: {what}: expected {expected}, got {got!r}")


def at_most(what: str, limit: float, got: float) -> None:
    expect(what, f"at most {limit}", round(got, 4), got <= limit)


def main(run: Callable[[], None], signs: list[str], fatal: bool = False) -> int:
    """The failure is there if the engine prints one of `signs`. If it is `fatal`, the engine must also end early."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if sys.argv[1:] == ["engine"]:
        run()
        say("finished")
        return 0
    lines, returncode = supervise()
    finished = returncode == 0 and "reproduce: finished" in lines
    seen = [] if fatal and finished else [line for line in lines if any(sign in line for sign in signs)]
    ending = "the engine finished" if finished else f"the engine ended early, with return code {returncode}"
    if seen:
        say(f"the failure is there: {ending}, and where a clean run was expected it said {seen[0]!r}")
        return 1
    say("the failure is gone" if finished else f"{ending}, but not as expected, with any of {signs}")
    return 0 if finished else 125


def supervise() -> tuple[list[str], int]:
    """The engine may hang or die, so it gets a process of its own. `python THIS_FILE engine` runs it in this one."""
    command = [sys.executable, "-u", __file__, "engine"]
    engine = subprocess.Popen(
        command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    assert engine.stdout
    os.set_blocking(engine.stdout.fileno(), False)  # A process that the engine leaves may hold the pipe open.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, returncode = bytearray(), None
    try:
        while returncode is None:
            time.sleep(0.05)
            returncode = engine.poll()
            new = engine.stdout.read() or b""
            output += new
            print(new.decode(errors="replace"), end="", flush=True)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(engine.pid, signal.SIGKILL)
    killed = [f"killed by {each.name}" for each in signal.Signals if each == -returncode]
    return [*output.decode(errors="replace").splitlines(), *killed], returncode
