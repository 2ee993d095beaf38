"""Writes the folder of a merged report, which is the output of `vllm-matrix report`.

A merged report joins the results of several runs, which are its `parts`. The results of a single run have no `parts`. A
night is the merged results of one round of CI runs. `tonight` is the latest one, and the baseline is the results that
it is compared with. A case is one test. Its attempts are its other tries, and its reproducer is a script that shows
its failure.
"""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UserError
from harness.report import html, markdown, run_folder
from harness.report.content.report import Report
from harness.report.payload import safe_log
from harness.report.spreadsheet import Spreadsheet
from harness.results import store
from harness.results.record import Attempt, CaseResult, Results

BASELINE = "baseline.json"
LOGS = "run-logs"


def earlier_report(folder: Path) -> Results | None:
    """The merged results that the folder holds, if any. Raises `UserError` if it holds any other `results.json`."""
    if not (folder / store.RESULTS).exists():
        return None
    results = store.load(folder)
    if results.parts is None:
        raise UserError(f"{folder}: holds a run's own results, which the report would replace; choose another --out")
    return results


def check_writable(folder: Path, archive: Path | None) -> None:
    """Raise `UserError` if a report in this folder would replace anything but an earlier merged report."""
    if earlier_report(folder):
        run_folder.check_page_is_ours(folder, option="--out")
        if (folder / BASELINE).exists():
            store.load(folder / BASELINE)  # This refuses a file that another program wrote.
        return
    # A command that failed or was killed may have left a half-written results file, or the `--archive` folder.
    leftovers = {store.draft_of(folder / store.RESULTS).resolve()}
    if archive:
        leftovers |= {archive.resolve(), *archive.resolve().parents}
    if any(entry.resolve() not in leftovers for entry in folder.iterdir()):
        raise UserError(f"{folder}: not empty, and not an earlier merged report; choose another --out")


def relocate_logs(file: Path, results: Results) -> dict[str, Path]:
    """Change the paths of the cases' logs, scripts and attachments to those that they get in a merged report.

    `file` is where `results` came from. Returns the original of each new path. A path becomes None if its file is
    missing or lies outside the run's folder.
    """
    source = file.parent.resolve()
    # The content names the run, so that the same results give the same report wherever they lie.
    prefix = hashlib.sha256(file.read_bytes()).hexdigest()[:12]
    originals = {}

    def relocated(path: str | None) -> str | None:
        log = safe_log(path)
        if not (log and (original := (source / log).resolve()).is_relative_to(source) and original.is_file()):
            return None
        originals[f"{LOGS}/{prefix}/{log}"] = original
        return f"{LOGS}/{prefix}/{log}"

    for attempt in _cases_and_attempts(results):
        attempt.log = relocated(attempt.log)
    for case in results.cases:
        case.reproducer = relocated(case.reproducer)
        case.files = {name: new for name, path in case.files.items() if (new := relocated(path))}
    return originals


def write(folder: Path, report: Report, spreadsheet: Spreadsheet, originals: dict[str, Path]) -> None:
    """Write the report in every format, and copy the last night's logs from their `originals`."""
    texts = {
        store.RESULTS: report.timeline.stored_tonight().model_dump_json(indent=1),
        run_folder.PAGE: html.page(report),
        "summary.md": markdown.summary(report),
        "support.md": markdown.support_table(report),
        "results.csv": spreadsheet.csv(),
    }
    if report.baseline:
        texts[BASELINE] = report.baseline.model_dump_json(exclude_defaults=True)
    folder.mkdir(parents=True, exist_ok=True)
    if replaced := earlier_report(folder):
        run_folder.remove_files(folder, run_folder.case_files(folder, replaced.cases, LOGS))
    (folder / BASELINE).unlink(missing_ok=True)
    for name, text in texts.items():
        store.replace_file(folder / name, text)
    logs = [attempt.log for attempt in _cases_and_attempts(report.tonight)]
    attached = [path for case in report.tonight.cases for path in (case.reproducer, *case.files.values())]
    for path in filter(None, [*logs, *attached]):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(originals[path], folder / path)


def _cases_and_attempts(results: Results) -> Iterator[CaseResult | Attempt]:
    for case in results.cases:
        yield case
        yield from case.attempts
