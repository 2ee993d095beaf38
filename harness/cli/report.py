"""`vllm-matrix report`: merge runners, shards and nights into one report."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.errors import UserError
from harness.report import folder
from harness.report.digest import Digest, moment
from harness.report.text import count, one_line
from harness.report.verdict import Faults
from harness.results import archive, history
from harness.results.merge import merge, nights


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="RESULTS", help="results files, report folders, or folders of those")
    add("-o", "--out", type=Path, default=Path("reports/merged"), metavar="DIR", help="default: %(default)s")
    add("--baseline", type=Path, metavar="RESULTS", help="compare with these results, not with the night before")
    add("--together", action="store_true", help="take all RESULTS for one night, whenever they ran")
    add("--archive", type=Path, metavar="DIR", help="read earlier nights here and add this one; implies --together")
    add(
        "--expect-runner",
        action="append",
        default=[],
        metavar="LABELS",
        help="show these runners as missing if they did not report; comma-separated, repeatable",
    )
    add("--check", action="store_true", help="exit 1 unless the verdict is green")


def run(args: argparse.Namespace) -> int:
    try:
        digest = _report(args)
    except OSError as error:
        raise UserError(f"{error.filename or args.out}: {error.strerror}") from None
    verdict = digest.verdict
    totals = Faults.of(digest.tonight, digest.changes).totals()
    print(f"{verdict.symbol} {totals or verdict.headline} ({verdict.detail})")
    for problem in verdict.problems:
        print(one_line(problem))
    if len(digest.nights) > 1:
        print(f"The grids show the last of {count(len(digest.nights), 'night')}, {moment(digest.tonight.started)}.")
    print(f"Report: {args.out / folder.PAGE}")
    return int(args.check and verdict.tone != "good")


def _report(args: argparse.Namespace) -> Digest:
    expected = [label.strip() for labels in args.expect_runner for label in labels.split(",") if label.strip()]
    folder.check_writable(args.out)
    found = archive.load_all(file for path in args.paths for file in _files(path, args.out, optional=bool(expected)))
    logs: dict[str, Path] = {}
    for file, results in found:
        logs |= folder.relocate_logs(file, results)
    runs = [results for _, results in found]
    *before, last = [runs] if args.together or args.archive or not runs else nights(runs)
    tonight = merge(last, expected)
    earlier = archive.earlier_nights(args.archive, tonight) if args.archive else [merge(night) for night in before]
    baseline = archive.load_night(args.baseline) if args.baseline else None
    # A runner that starts afresh each night knows no earlier verdicts, so they are filled in here.
    for night in filter(None, [*earlier[-1:], baseline]):
        history.carry_forward([other for other in earlier if other.started < night.started], night)
    history.carry_forward(filter(None, [*earlier, baseline]), tonight)
    digest = Digest([*earlier, tonight], baseline)
    folder.write(args.out, digest, logs)
    # A night with no case would be a baseline against which nothing can regress.
    if args.archive and tonight.cases:
        archive.keep(args.archive, tonight)
    return digest


def _files(path: Path, out: Path, optional: bool) -> list[Path]:
    """The results at a path. With runners expected there may be none, since all of them may have failed to report."""
    if path.resolve().is_relative_to(out.resolve()):
        raise UserError(f"{path}: lies in the folder that the report would replace; choose another --out")
    files = [file for file in archive.find(path) if not file.resolve().is_relative_to(out.resolve())]
    if optional:
        return [file for file in files if file.exists()]
    if not files:
        raise archive.nothing_at(path)
    return files
