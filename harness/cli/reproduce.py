"""`vllm-matrix reproduce`: print the script that shows a case's failure with vLLM alone."""

from __future__ import annotations

import argparse
import sys

from harness.cli.stored_case import PYTHON_HELP, add_case, failing_case, outcome, say
from harness.errors import UserError
from harness.masking.output import print_code
from harness.run.recording.attempts import NO_SCRIPT
from harness.triage.sameness import Likeness, likeness
from harness.triage.subject import Subject


def configure(parser: argparse.ArgumentParser) -> None:
    add_case(parser)
    parser.add_argument("--matrix-python", metavar="PATH", help=f"{PYTHON_HELP}, if the case must run again")


def run(args: argparse.Namespace) -> int:
    subject = failing_case(args)
    if why := subject.record.evidence.get(NO_SCRIPT):
        raise UserError(f"{subject.record.name} has no script: {why}")
    print_code(subject.script() or _from_another_run(subject, args.matrix_python))
    return 0


def _from_another_run(subject: Subject, python: str | None) -> str:
    """Run the case again to get its script, for results that were copied or archived without their logs."""
    for line in ("These results came without the script, so the case runs again.", *subject.warnings()):
        say(line, sys.stderr)
    with subject.bench(python) as bench:
        finished = bench.finished(bench.once(subject.case(), isolated=True))
    record = finished.record
    if likeness(subject.record, record) is not Likeness.SAME:
        raise UserError(f"{subject.record.name} does not fail here as it did. It is {outcome(record)}")
    if not record.reproducer:
        raise UserError(f"{subject.record.name} has no script: {record.evidence.get(NO_SCRIPT)}")
    return finished.logs[record.reproducer]
