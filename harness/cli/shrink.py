"""`vllm-matrix shrink`: find the smallest settings and requests that fail as a stored case did.

A stored case is one test in the results of an earlier run. A proposal is a smaller version of it that the search tries,
and a reproduction is one that failed in the same way. A build is one start of a vLLM engine.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import signal
import sys
import time
from pathlib import Path

from harness.cli.common import PYTHON_HELP, say
from harness.cli.stored_case import add_case, at_least_one, failing_case, status_and_reason
from harness.errors import UserError
from harness.plugin.options import duration
from harness.report.terminal import seconds
from harness.report.text import count
from harness.run.process import folders
from harness.run.process.clock import OverBudget
from harness.run.single_case import SingleCaseRunner
from harness.triage import bug_report
from harness.triage.session import Reproduction, ShrinkSession
from harness.triage.shrink import NotReproduced, shrink
from harness.triage.stored_case import StoredCase, without_secrets
from harness.triage.summary import summarise

INTERRUPTED = 130
"""The exit code that shells use for Ctrl-C."""
_NOT_SHRUNK = ["This is the failure as the run had it. It has not been seen again, or made smaller."]


def configure(parser: argparse.ArgumentParser) -> None:
    add_case(parser)
    files = f"{bug_report.MATRIX}, {bug_report.SCRIPT} and {bug_report.REPORT}"
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"the folder for {files}")
    parser.add_argument("--matrix-python", metavar="PATH", help=PYTHON_HELP)
    budget_help = "stop in time, with the best so far (default 2h)"
    parser.add_argument(
        "--budget", "--matrix-budget", type=duration, default="2h", metavar="DURATION", help=budget_help
    )
    repeat_help = "for a flaky failure: try each proposal N times before it counts as passed"
    parser.add_argument("--repeat", type=at_least_one, default=1, metavar="N", help=repeat_help)


def run(args: argparse.Namespace) -> int:
    start, stored = time.monotonic(), failing_case(args)
    if stored.record.contract:  # A contract case runs a plugin's code without its hardware.
        raise UserError(f"{stored.record.name} is a contract case, which has no engine settings or requests to shrink")
    for warning in stored.warnings():
        say(warning, sys.stderr)
    # A CI service ends a job with SIGTERM. Treat it as Ctrl-C, so that the best result so far is written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def progress(line: str) -> None:
        say(f"[{seconds(time.monotonic() - start):>6}] {line}")

    try:
        args.out.mkdir(parents=True, exist_ok=True)
        with folders.locked(args.out):
            if moved_to := bug_report.move_earlier_files(args.out):
                say(f"The earlier report in {args.out} has been moved to {moved_to}")
            _write_as_stored(stored, args.out)
            with stored.open_runner(args.matrix_python, start + args.budget) as runner:
                on_reproduction = functools.partial(_write, stored, runner, args.out)
                return _shrink(ShrinkSession(stored, runner, args.repeat, progress, on_reproduction), args.out)
    except BlockingIOError:  # The folder is locked.
        raise UserError(f"{args.out}: another command is writing there; choose another --out") from None
    except OSError as error:
        raise UserError(f"cannot go on: {error}") from None


def _shrink(session: ShrinkSession, folder: Path) -> int:
    """Run the search, print its result, and return the exit code."""
    code = 0
    try:
        shrink(session)
    except NotReproduced as error:
        say(f"It did not fail as it had, in {count(error.runs, 'run')}. The last was {status_and_reason(error.record)}")
        return 1
    except OverBudget:
        say("The time budget is spent.")
    except KeyboardInterrupt:
        say("Interrupted.")
        code = INTERRUPTED
    if session.reproduction:
        # Write the files once more, because the interruption may have come while they were written.
        _write(session.stored, session.runner, folder, session.reproduction)
    for sentence in summarise(session.reproduction) if session.reproduction else _NOT_SHRUNK:
        say(sentence)
    say(f"That took {count(session.builds, 'build')}. The report is {folder / bug_report.REPORT}")
    return code


def _write_as_stored(stored: StoredCase, folder: Path) -> None:
    """Write a bug report of the case as it was stored, so that there is one even if the search finds nothing."""
    record = stored.record
    environment = next((each for each in stored.results.environments if each.id == record.environment), None)
    bug_report.write(folder, record, without_secrets(record.settings)[0], stored.script(), _NOT_SHRUNK, environment)


def _write(stored: StoredCase, runner: SingleCaseRunner, folder: Path, reproduction: Reproduction) -> None:
    """Write the bug report of the smallest failure found so far, with secrets masked."""
    with_original_id = reproduction.result.record.model_copy(update={"id": stored.record.id})
    finished = runner.finish(dataclasses.replace(reproduction.result, record=with_original_id))
    record = finished.record
    masked = runner.secrets.record(record.model_copy(update={"settings": reproduction.document}))
    document, _ = without_secrets(masked.settings)  # This is the content of the matrix file, with only this case.
    sentences = [runner.secrets.text(sentence) for sentence in summarise(reproduction)]
    script = finished.logs.get(record.reproducer or "")
    bug_report.write(folder, record, document, script, sentences, runner.environment())
