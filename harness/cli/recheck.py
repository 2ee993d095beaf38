"""`vllm-matrix recheck`: run a stored case again, with the exit codes that `git bisect run` expects.

A stored case is one test in the results of an earlier run. It is healthy if it works and its stored failure is gone.
Several Python interpreters, each with its own version of vLLM or a plugin, can be bisected too.
"""

from __future__ import annotations

import argparse
import sys
import traceback

from harness.cli.common import PYTHON_HELP, say
from harness.cli.stored_case import add_case, at_least_one, status_and_reason
from harness.errors import UserError
from harness.run.process.launcher import engine_python
from harness.triage import recheck
from harness.triage.outcome import Outcome
from harness.triage.stored_case import StoredCase, find

CANNOT_TELL = 125
"""The exit code that makes `git bisect run` skip a commit."""
EXIT_CODES = {Outcome.HEALTHY: 0, Outcome.SAME_FAILURE: 1, Outcome.OTHER: CANNOT_TELL}


def configure(parser: argparse.ArgumentParser) -> None:
    add_case(parser)
    python_help = f"{PYTHON_HELP}; give several, the oldest first, to find the first that fails"
    parser.add_argument("--matrix-python", action="extend", nargs="+", metavar="PATH", help=python_help)
    repeat_help = "for a flaky failure: count the case as healthy only if all of N runs are"
    parser.add_argument("--repeat", type=at_least_one, default=1, metavar="N", help=repeat_help)


def run(args: argparse.Namespace) -> int:
    """Return 125 on any error, because `git bisect` would take the usual 1 or 2 to mean a bad commit."""
    try:
        stored = find(args.results, args.case)
        pythons = [engine_python(each) for each in args.matrix_python or [None]]  # None is the default interpreter.
        for warning in stored.warnings():
            say(warning, sys.stderr)
        return _recheck(stored, pythons, args.repeat)
    except UserError as error:
        for line in f"vllm-matrix: {error}".splitlines():
            say(line, sys.stderr)
    except Exception:
        traceback.print_exc()
    return CANNOT_TELL


def _recheck(stored: StoredCase, pythons: list[str], repeat: int) -> int:
    """Run the case in one interpreter, or bisect several to find the first in which it fails."""
    outcomes: dict[int, recheck.RecheckResult] = {}

    def run_in(number: int) -> Outcome:
        try:
            found = outcomes[number] = recheck.recheck(stored, pythons[number], repeat)
        except UserError as error:
            say(f"{pythons[number]}: {error}")
            return Outcome.OTHER
        say(f"{pythons[number]}: the case {found.outcome.value} ({status_and_reason(found.record)})")
        return found.outcome

    if len(pythons) == 1:
        return EXIT_CODES[run_in(0)]
    found = recheck.boundary(len(pythons), run_in)
    good, bad = found.last_good, found.first_bad
    if bad is None:
        say("It fails in the same way in none of those that were tried.")
        return 0 if good == len(pythons) - 1 else CANNOT_TELL
    say(f"The first bad one is {pythons[bad]}.")
    if inconclusive := pythons[0 if good is None else good + 1 : bad]:
        say(f"These come before it, and could not tell: {', '.join(inconclusive)}")
    if good is None:
        say("None before it is healthy, so there is nothing to compare it with.")
        return 1
    changed = list(recheck.differences(outcomes[good].packages, outcomes[bad].packages))
    say(f"The last good one is {pythons[good]}. {'These differ:' if changed else 'No version differs between them.'}")
    for line in changed:
        say(f"  {line}")
    return 1
