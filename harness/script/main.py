"""The main program of a script. It runs the engine in a child process, and works out the exit code.

The script reproduces a failed test with vLLM alone. It starts itself again as `THIS_FILE engine OUTPUT_FILE`, so
`sys.argv[2]` is where the child saves the engine's output. `judge` compares that output with a trusted model, the
reference. A token's gap is how far its logprob is below the reference's best.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.child.activation import activated
from harness.judging.findings import Findings

FAILURE_IS_GONE, FAILURE_IS_THERE, CANNOT_TELL = 0, 1, 125
"""The exit codes. `git bisect run` reads 125 as a commit that cannot be tested."""
FINISHED = "reproduce: finished"
WRONG = "reproduce: WRONG"


def say(text: str) -> None:
    print(f"reproduce: {text}", flush=True)


def expect(what: str, expected: object, got: object, is_right: bool) -> None:
    say(f"{'right' if is_right else 'WRONG'}: {what}: expected {expected}, got {got!r}")


def set_deadline(seconds: float | None) -> None:
    """After so many seconds, print every thread's stack and exit. None takes the deadline away."""
    if seconds is None:
        faulthandler.cancel_dump_traceback_later()
    else:
        faulthandler.dump_traceback_later(seconds, exit=True)


def save_output(output: Any) -> None:
    """Hand the engine's output to the main process, which judges it once the engine has gone."""
    if sys.argv[2:]:
        Path(sys.argv[2]).write_bytes(pickle.dumps(output))


def main(
    run: Callable[[], None],
    symptoms: Sequence[str] = (),
    is_fatal: bool = False,
    judge: Callable[[Any], Findings] | None = None,
) -> int:
    """Call `run` in a child process, and return the script's exit code.

    The failure is there if `judge` finds the saved output wrong, or if the child prints one of the `symptoms`. If the
    failure `is_fatal`, the child must also end early.
    """
    if sys.argv[1:2] == ["engine"]:
        return run_as_child(run)
    with tempfile.TemporaryDirectory() as folder:
        output_file = Path(folder, "output.pickle")
        lines, returncode = supervise_child(output_file)
        # Ray forwards a worker's output with a delay, so its last error may be only in its log file.
        for log in Path(folder).glob("*/ray/session_2*/logs/worker-*"):
            lines += log.read_text(errors="replace").splitlines()
        if judge and output_file.exists():
            return judge_output(judge, pickle.loads(output_file.read_bytes()))
    finished = returncode == 0 and FINISHED in lines
    seen = [] if is_fatal and finished else [line for line in lines if any(each in line for each in symptoms)]
    ending = "the engine finished" if finished else f"the engine ended early, with return code {returncode}"
    if seen:
        say(f"the failure is there: {ending}, and it printed {seen[0]!r}")
        return FAILURE_IS_THERE
    say("the failure is gone" if finished else f"{ending}, which is not the failure that this script shows")
    return FAILURE_IS_GONE if finished else CANNOT_TELL


def judge_output(judge: Callable[[Any], Findings], output: Any) -> int:
    """Print what `judge` found and return the exit code. `no_proof` says why right output would prove nothing."""
    try:
        findings = judge(output)
    except Exception:
        traceback.print_exc()
        return CANNOT_TELL
    if measured := findings.judgement.get("measured"):
        say(f"measured {measured}, with the limits {findings.judgement['tolerances']}")
    if findings.wrong:
        for token in (findings.judgement.get("wrong") or {}).get("tokens", ()):
            say(f"got {token['text']!r}, and the reference's best is {token['best']!r}; the gap is {token['gap']:.3f}")
        say(f"WRONG: {findings.wrong.message}")
        say("the failure is there")
        return FAILURE_IS_THERE
    say(f"cannot tell: {findings.no_proof}" if findings.no_proof else "the failure is gone")
    return CANNOT_TELL if findings.no_proof else FAILURE_IS_GONE


def run_as_child(run: Callable[[], None]) -> int:
    """`python THIS_FILE engine` calls this directly, which suits a debugger."""
    try:
        run()
    except Exception:
        if not sys.argv[2:]:
            raise
        # A normal exit would wait for the engine's processes. The main process ends those.
        traceback.print_exc()
        os._exit(1)
    print(FINISHED, flush=True)
    return 0


def supervise_child(output_file: Path) -> tuple[list[str], int]:
    """Returns the lines that the child printed, and its return code. All of its processes are ended."""
    command = [sys.executable, "-u", __file__, "engine", str(output_file)]
    env = {**activated(sys.executable, os.environ), "TMPDIR": str(output_file.parent)}
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(command, bufsize=0, env=env, start_new_session=True, **streams)
    assert child.stdout
    # A process that the engine leaves behind may hold the pipe open, so a read must not wait for its end.
    os.set_blocking(child.stdout.fileno(), False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, returncode = bytearray(), None
    try:
        while returncode is None:
            time.sleep(0.05)
            returncode = child.poll()
            new = child.stdout.read() or b""
            output += new
            print(new.decode(errors="replace"), end="", flush=True)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    killed = [f"killed by {each.name}" for each in signal.Signals if each == -returncode]
    return [*output.decode(errors="replace").splitlines(), *killed], returncode
