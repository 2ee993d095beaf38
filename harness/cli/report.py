"""`vllm-matrix report`: merge runners, shards and nights into one report.

A runner is one CI machine. A night is a group of runs that are reported together. "Tonight" is the night that the
report shows. The report's verdict says whether that night passed as a whole. The verdict of a case (one test) is its
result, if it was really tested.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from harness.cli.common import say
from harness.errors import UserError
from harness.report import folder
from harness.report.content.report import Report
from harness.report.content.verdict import FailureCounts
from harness.report.html import collector_paused
from harness.report.run_folder import PAGE
from harness.report.spreadsheet import Spreadsheet
from harness.report.text import count, format_time, one_line
from harness.results import archive, freshness
from harness.results.merge import merge, nights
from harness.results.reading import PREVIOUS_DAY
from harness.results.record import Results
from harness.run.process import folders


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="RESULTS", help="results files, report folders, or folders of those")
    add("-o", "--out", type=Path, default=Path("reports/merged"), metavar="DIR", help="default: %(default)s")
    add("--baseline", type=Path, metavar="RESULTS", help="compare with these results, not with earlier nights")
    add("--together", action="store_true", help="treat all RESULTS as one night, whenever they ran")
    add("--archive", type=Path, metavar="DIR", help="read earlier nights from this folder, and add this night to it")
    add(
        "--expect-runner",
        action="append",
        default=[],
        metavar="LABELS",
        help="show these runners as missing if they did not report tonight; comma-separated, repeatable",
    )
    add("--check", action="store_true", help="exit 1 if the headline is red, the run is unfinished, or no case ran")


def run(args: argparse.Namespace) -> int:
    try:
        with contextlib.ExitStack() as locks:
            _lock_folders(args, locks)
            report = _write_report(args)
    except OSError as error:
        raise UserError(f"{error.filename or args.out}: {error.strerror}") from None
    verdict = report.verdict
    totals = FailureCounts.of(report.tonight.cases, report.changes, len(report.tonight.missing_runners)).totals()
    print(f"{verdict.symbol} {totals or verdict.headline} ({verdict.detail})")
    by_device = (f"{where}: {failures}" for where, failures in report.failures_by_device.items())
    for line in (*by_device, *verdict.problems, *report.tonight.notes):
        say(one_line(line))
    if len(report.nights) > 1:
        print(
            f"The grids show the last of {count(len(report.nights), 'night')}, {format_time(report.tonight.started)}."
        )
    print(f"Report: {args.out / PAGE}")
    return int(args.check and not verdict.passed)


def _lock_folders(args: argparse.Namespace, locks: contextlib.ExitStack) -> None:
    """Wait until no other `report` command writes to `--out` or `--archive`, and check that `--out` may be written."""
    # A test run holds the lock of its folder for hours. So this call refuses a run's folder before any waiting.
    folder.earlier_report(args.out)
    args.out.mkdir(parents=True, exist_ok=True)
    locks.enter_context(folders.locked(args.out, wait=True))
    folder.check_writable(args.out, args.archive)
    if args.archive and args.archive.resolve() != args.out.resolve():
        args.archive.mkdir(parents=True, exist_ok=True)
        locks.enter_context(folders.locked(args.archive, wait=True))


@collector_paused()
def _write_report(args: argparse.Namespace) -> Report:
    expected_runners = [label.strip() for labels in args.expect_runner for label in labels.split(",") if label.strip()]
    files = [file for path in args.paths for file in _results_files(path, args.out, optional=bool(expected_runners))]
    found = archive.load_all(files)
    logs: dict[str, Path] = {}
    for file, results in found:
        logs |= folder.relocate_logs(file, results)
    runs = [results for _, results in found]
    kept = archive.Archive(args.archive) if args.archive else None
    archived = list(kept.nights.values()) if kept else []
    current = _tonights_runs(runs, archived, args, expects_runners=bool(expected_runners))
    old = [results for results in runs if not any(results is each for each in current)]
    tonight = merge(current, expected_runners)
    earlier: Iterable[Results]
    if kept:
        earlier = kept.nights_before(tonight)
        tonight.notes += map(_left_out_note, old)
    else:
        earlier = map(merge, nights(old))
    baseline = archive.load_night(args.baseline) if args.baseline else None
    spreadsheet = Spreadsheet()
    report = Report(spreadsheet.collecting(itertools.chain(earlier, [tonight])), baseline)
    folder.write(args.out, report, spreadsheet, logs)
    # A night with no case has nothing to remember, and would push a real night out of the archive.
    if kept and tonight.cases:
        kept.add(report.timeline.stored_tonight())
    return report


def _tonights_runs(
    runs: list[Results], archived: list[Results], args: argparse.Namespace, expects_runners: bool
) -> list[Results]:
    """Return those of `runs` that make up the night to report, or none if they are all left from earlier nights."""
    now = datetime.now(timezone.utc)
    if not runs or (args.together and not args.archive):
        return runs
    if not args.archive:
        last = nights(runs)[-1]
        return [] if expects_runners and freshness.ended_before(last, now - PREVIOUS_DAY) else last
    newest = max(runs, key=lambda results: results.started)
    current = [each for each in runs if not freshness.from_an_earlier_night(each, newest, archived, args.together)]
    nothing_new = freshness.nothing_is_new(current, archived, now, args.together)
    # Writing an old night's page again is harmless. Only --expect-runner and --check ask about tonight.
    return [] if nothing_new and (expects_runners or args.check) else current


def _left_out_note(results: Results) -> str:
    runner = f" on {results.runner}" if results.runner else ""
    return f"The run of {format_time(results.started)}{runner} is left out, because it is from an earlier night."


def _results_files(path: Path, out: Path, optional: bool) -> list[Path]:
    """The results files at or below a path. Finding none is an error unless they are `optional`."""
    if path.resolve().is_relative_to(out.resolve()):
        raise UserError(f"{path}: lies in the folder that the report would replace; choose another --out")
    files = [file for file in archive.find(path) if not file.resolve().is_relative_to(out.resolve())]
    if optional:
        return [file for file in files if file.exists()]
    if not files:
        raise archive.nothing_at(path)
    return files
