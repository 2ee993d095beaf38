"""`vllm-matrix reproduce`: print the script that shows a case's failure with vLLM alone.

A case is one test of a matrix. A run stores such a script beside the log of a failed case. If it could not write one,
the case's `evidence` has the reason under the key `NO_SCRIPT`.
"""

from __future__ import annotations

import argparse
import sys

from harness.cli.common import PYTHON_HELP, say
from harness.cli.stored_case import add_case, failing_case, status_and_reason
from harness.errors import UserError
from harness.masking.output import print_code
from harness.run.recording.attempts import NO_SCRIPT
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.stored_case import StoredCase


def configure(parser: argparse.ArgumentParser) -> None:
    add_case(parser)
    parser.add_argument("--matrix-python", metavar="PATH", help=f"{PYTHON_HELP}, if the case must run again")


def run(args: argparse.Namespace) -> int:
    stored = failing_case(args)
    if why := stored.record.evidence.get(NO_SCRIPT):
        raise UserError(f"{stored.record.name} has no script: {why}")
    print_code(stored.script() or _from_another_run(stored, args.matrix_python))
    return 0


def _from_another_run(stored: StoredCase, python: str | None) -> str:
    """Run the case again to get its script, for results that were copied or archived without their logs."""
    for line in ("These results came without the script, so the case runs again.", *stored.warnings()):
        say(line, sys.stderr)
    with stored.open_runner(python) as runner:
        # `isolated` starts the engine in a fresh process. `finish` writes the script's text and masks secrets.
        finished = runner.finish(runner.run(stored.case(), isolated=True))
    record = finished.record
    if outcome_of(stored.record, record) is not Outcome.SAME_FAILURE:
        raise UserError(f"{stored.record.name} does not fail here as it did. It is {status_and_reason(record)}")
    if not record.reproducer:
        raise UserError(f"{stored.record.name} has no script: {record.evidence.get(NO_SCRIPT)}")
    return finished.logs[record.reproducer]
