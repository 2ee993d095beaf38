"""Writes a merged report's folder."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UserError
from harness.report import html, markdown
from harness.report.digest import Digest
from harness.report.payload import safe_log
from harness.report.sheet import sheet
from harness.results import store
from harness.results.record import Attempt, CaseResult, Results

PAGE = "index.html"
BASELINE = "baseline.json"
LOGS = "run-logs"


def check_writable(folder: Path) -> None:
    """Refuse a folder in which the report would replace anything but an earlier merged report."""
    if (folder / store.RESULTS).exists():
        if store.load(folder).parts is None:
            raise UserError(
                f"{folder}: holds a run's own results, which the report would replace; choose another --out"
            )
    elif folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder}: not empty, and not an earlier merged report; choose another --out")


def relocate_logs(file: Path, results: Results) -> dict[str, Path]:
    """Point the cases at the places of their logs and other files in a merged report, and give what to copy to each."""
    source = file.parent.resolve()
    prefix = hashlib.sha256(f"{results.run} {source}".encode()).hexdigest()[:12]
    copies = {}

    def relocated(path: str | None) -> str | None:
        log = safe_log(path)
        if not (log and (original := (source / log).resolve()).is_relative_to(source) and original.is_file()):
            return None
        copies[f"{LOGS}/{prefix}/{log}"] = original
        return f"{LOGS}/{prefix}/{log}"

    for attempt in _attempts(results):
        attempt.log = relocated(attempt.log)
    for case in results.cases:
        case.reproducer = relocated(case.reproducer)
        case.files = {name: new for name, path in case.files.items() if (new := relocated(path))}
    return copies


def write(folder: Path, digest: Digest, logs: dict[str, Path]) -> None:
    """Write every format, and copy the last night's logs beside the page."""
    texts = {
        store.RESULTS: digest.tonight.model_dump_json(indent=1),
        PAGE: html.page(digest),
        "summary.md": markdown.summary(digest),
        "support.md": markdown.support_table(digest),
        "results.csv": sheet(digest.nights),
    }
    if digest.baseline:
        texts[BASELINE] = digest.baseline.model_dump_json(exclude_defaults=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / BASELINE).unlink(missing_ok=True)
    for name, text in texts.items():
        store.replace_file(folder / name, text)
    if (folder / LOGS).exists():
        shutil.rmtree(folder / LOGS)
    attached = [path for case in digest.tonight.cases for path in (case.reproducer, *case.files.values())]
    for log in filter(None, [*(attempt.log for attempt in _attempts(digest.tonight)), *attached]):
        (folder / log).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(logs[log], folder / log)


def _attempts(results: Results) -> Iterator[CaseResult | Attempt]:
    for case in results.cases:
        yield case
        yield from case.attempts
