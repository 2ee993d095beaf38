"""The files of one run's report folder, and what happens to them when another run is written there.

A new run replaces `results.json`, but it may not repeat every case: it can be narrowed by `-k`, cut short, or skipped.
So the stored results first move to a report folder of their own, below `earlier/`. When the new run ends, the results
that it repeated are removed from there. The two runs are never mixed, so an old verdict cannot count as a new one.

A case is one test: one combination of a matrix's values. A case has a verdict if it was really tested, and not blocked
(impossible to test), skipped or left unrun. A run repeats a case if it has a new result for it.
"""

from __future__ import annotations

import contextlib
import shutil
import uuid
from collections.abc import Iterable, Iterator
from datetime import timezone
from pathlib import Path

from harness.errors import UserError
from harness.report import html
from harness.report.text import count
from harness.results import store
from harness.results.reading import has_verdict, is_red
from harness.results.record import CaseResult, Results

PAGE = "index.html"
LOGS = "logs"
_TITLE_END = " · vLLM compatibility</title>".encode()
"""Every page that any release has written has this near its start."""


def check_page_is_ours(folder: Path, option: str) -> None:
    """Raise `UserError` if the folder has an `index.html` that is no report. `option` is for the message."""
    if (folder / PAGE).exists():
        with (folder / PAGE).open("rb") as page:
            if _TITLE_END not in page.read(4096):
                raise UserError(f"{folder / PAGE}: not written by vllm-matrix; move it, or choose another {option}")


def stored_run(folder: Path) -> Results | None:
    """The run that a report folder holds, if any.

    Raises `UserError` if a run that is written there would replace anything but another run's files.
    """
    check_page_is_ours(folder, "--matrix-report")
    if not (folder / store.RESULTS).exists():
        if (folder / store.JOURNAL).exists():
            raise UserError(f"{folder / store.JOURNAL}: belongs to no run; move it, or choose another --matrix-report")
        return None
    results = store.load(folder)  # This refuses a results.json that another program wrote.
    if results.parts is not None:  # Only merged results have parts, which are the runs in them.
        raise UserError(f"{folder}: holds a merged report, which the run would replace; choose another --matrix-report")
    return results


def copy_to_earlier(folder: Path, stored: Results, cases: Iterable[CaseResult]) -> None:
    """Copy these cases of the folder's stored run, with their logs, to a new report folder below `earlier/`."""
    worth_keeping = [case for case in cases if has_verdict(case) or case.status == "blocked" or case.log]
    if not worth_keeping:
        return
    name = f"{stored.started.astimezone(timezone.utc):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    target = folder / store.EARLIER / name
    target.mkdir(parents=True)
    for file in case_files(folder, worth_keeping, LOGS):
        copy = target / file.relative_to(folder.resolve())
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    _write(target, stored.model_copy(update={"cases": worth_keeping, "notes": [], "earlier_verdicts": []}))


def drop_repeated(folder: Path, results: Results) -> str | None:
    """Remove from `earlier/` each result that `results`, or a later run there, has repeated.

    Returns a sentence for the user about the results that remain, if there are any.
    """
    # For each case that a later run repeated, this says whether that run gave it a verdict.
    later = {case.name: has_verdict(case) for case in results.cases if has_verdict(case) or case.status == "blocked"}
    remaining: list[CaseResult] = []
    for earlier_folder, earlier in sorted(_earlier_runs(folder), key=lambda pair: pair[1].started, reverse=True):
        # Only a verdict replaces a verdict. Any later result replaces a case that was blocked or unfinished.
        kept = [case for case in earlier.cases if case.name not in later or has_verdict(case) > later[case.name]]
        if len(kept) < len(earlier.cases):
            _reduce(earlier_folder, earlier, kept)
        later |= {case.name: has_verdict(case) for case in kept}
        remaining += kept
    with contextlib.suppress(OSError):  # The folder stays unless it is empty.
        (folder / store.EARLIER).rmdir()
    if not remaining:
        return None
    return (
        f"This run did not repeat {count(len(remaining), 'earlier result')} ({sum(map(is_red, remaining)):,} failed). "
        f"They do not count here, and are kept in {store.EARLIER}/ in the report folder."
    )


def case_files(folder: Path, cases: Iterable[CaseResult], subfolder: str) -> set[Path]:
    """The logs, scripts and attachments of these cases that exist within `folder / subfolder`, as resolved paths.

    A results file may come from anyone, so a path that leads anywhere else is ignored.
    """
    names = [
        name
        for case in cases
        for name in (case.log, case.reproducer, *(attempt.log for attempt in case.attempts), *case.files.values())
    ]
    paths = {(folder / name).resolve() for name in names if name}
    return {path for path in paths if path.is_relative_to(folder.resolve() / subfolder) and path.is_file()}


def remove_files(folder: Path, files: Iterable[Path]) -> None:
    """Remove files within a folder, given as resolved paths, and the subfolders that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # Raised for the first subfolder that is not empty.
            for parent in file.relative_to(folder.resolve()).parents[:-1]:
                (folder / parent).rmdir()


def _earlier_runs(folder: Path) -> Iterator[tuple[Path, Results]]:
    for earlier_folder in store.earlier_folders(folder):
        with contextlib.suppress(UserError):  # Results that cannot be read are left as they are.
            yield earlier_folder, store.load(earlier_folder)


def _reduce(folder: Path, results: Results, kept: list[CaseResult]) -> None:
    """Leave only the `kept` cases in a report folder. Remove the folder if none are kept."""
    unused = case_files(folder, results.cases, LOGS) - case_files(folder, kept, LOGS)
    if kept:
        _write(folder, results.model_copy(update={"cases": kept}))
    else:
        unused |= {folder.resolve() / store.RESULTS, folder.resolve() / PAGE}
    remove_files(folder.parent, unused)


def _write(folder: Path, results: Results) -> None:
    store.save(results, folder)
    store.replace_file(folder / PAGE, html.render([results]))
