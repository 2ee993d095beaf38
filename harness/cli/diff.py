"""`vllm-matrix diff`: list every change between two results, and exit 1 if any is a regression.

A regression is a case (one test of a matrix) that passed, and now fails, goes untested or is confirmed to be slower.
Each side may be one run, or the runs of one night from several runners (CI machines).
"""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.cli.common import say
from harness.report.content.environments import describe_runners
from harness.report.content.report import TITLES, sections
from harness.report.text import count, one_line
from harness.results import diff
from harness.results.archive import load_night
from harness.results.faults import why
from harness.results.history import History

_LINE_CHARACTERS = 2000
"""A longer description of a change is cut short."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the baseline: a results file or a report folder")
    parser.add_argument("new", type=Path, metavar="NEW", help="the results to compare with it")


def run(args: argparse.Namespace) -> int:
    old, new = load_night(args.old), load_night(args.new)
    pairs = History([old]).pair(new)
    changes = diff.changes(pairs)
    for title, section_changes in sections(changes).items():
        say(f"{title} ({len(section_changes):,})")
        for change in section_changes:
            say(f"  {one_line(change.describe(), _LINE_CHARACTERS)}")
            if causes := change.causes():
                say(f"    was: {one_line(causes[0])}")
                say(f"    now: {one_line(causes[1])}")
            elif change.new and (change.regression or title == TITLES["new_failure"]) and why(change.new):
                say(f"    {one_line(why(change.new))}")
    for machine in describe_runners(new, pairs):
        if machine.differences:
            say(f"Environment of {machine.name}: {', '.join(machine.differences)}")
    for runner in new.missing_runners:
        say(one_line(f"Runner {runner} is missing."))
    regressions = sum(change.regression for change in changes)
    say(f"{count(regressions, 'regression')} among {count(len(changes), 'change')}.")
    return int(regressions > 0)
