"""Reads and writes a report folder's `results.json` and its journal.

Rewriting `results.json` after each case (one test of a matrix) would take quadratic time in a large run. So a finished
case is first appended to the journal, and `load` applies the journal to the last `results.json`. Writing that file
removes the journal.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from pydantic import ValidationError

from harness.errors import UserError
from harness.results.migrate import migrate
from harness.results.record import CaseResult, Results

RESULTS = "results.json"
JOURNAL = "journal.jsonl"
EARLIER = "earlier"
"""The subfolder with the results that a later run into the same report folder did not repeat."""
FORMAT = 1
"""The newest version of the results format that this release can read."""


def load(path: Path, with_cases: bool = True) -> Results:
    """Open a report folder or a results file of this or any earlier release.

    Without `with_cases`, only what it says of its runs is kept, which is quick and small.
    Raises `UserError` if the file is missing, cut short, from another program, or of a newer format.
    """
    file = path / RESULTS if path.is_dir() else path
    try:
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise UserError(f"{file}: cannot read results: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file}: not a whole JSON file, perhaps cut short: {error}") from None
    if not isinstance(data, dict) or type(data.get("format")) is not int:
        raise UserError(f"{file}: not a vllm-matrix results file: it has no format number")
    if data["format"] > FORMAT:
        raise UserError(f"{file}: results format {data['format']} is newer than this vllm-matrix reads; upgrade it")
    if not with_cases:
        data |= {"cases": [], "earlier_verdicts": []}
    try:
        results = Results.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UserError(f"{file}: not a vllm-matrix results file: {place}: {first['msg']}") from None
    if results.finished is None and file.name == RESULTS:
        _apply_journal(results, file.with_name(JOURNAL))
    for case in results.cases:
        migrate(case)  # This fills in the fields that an earlier release did not write.
    return results


def save(results: Results, folder: Path) -> None:
    """Write `results.json`, and remove the journal, whose cases `results` must include."""
    replace_file(folder / RESULTS, results.model_dump_json(indent=1))
    (folder / JOURNAL).unlink(missing_ok=True)


def append(case: CaseResult, folder: Path) -> None:
    """Add a finished or running case to the journal. A later entry for the same case replaces an earlier one."""
    with (folder / JOURNAL).open("a", encoding="utf-8") as journal:
        journal.write(case.model_dump_json(exclude_defaults=True) + "\n")
        # Syncing is slow. It is not worth it for thousands of skips, or for a running case, which is written again.
        # A skipped case has no duration, and a running one has the status `not_run`.
        if case.duration and case.status != "not_run":
            journal.flush()
            os.fsync(journal.fileno())


def replace_file(path: Path, text: str, durable: bool = True) -> None:
    """Write a file atomically, so that a full disk or a kill leaves the earlier file as it was.

    With `durable`, the text is synced to the disk, and survives a loss of power too.
    """
    draft = draft_of(path)
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: Path) -> Path:
    """The temporary file that `replace_file` writes and then renames to `path`."""
    return path.with_name(f".{path.name}.part")


def earlier_folders(folder: Path) -> list[Path]:
    """The report folders that a report folder keeps in `earlier/`. Each is named for the time when its run started."""
    files = sorted((folder / EARLIER).glob(f"*/{RESULTS}"))
    return [file.parent for file in files if re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{4}", file.parent.name)]


def _apply_journal(results: Results, journal: Path) -> None:
    if not journal.exists():
        return
    cases = {case.name: case for case in results.cases}
    # Anything after the last newline is an entry whose writing was cut short.
    for number, line in enumerate(journal.read_bytes().split(b"\n")[:-1], 1):
        try:
            case = CaseResult.model_validate_json(line)
        except ValidationError:
            raise UserError(f"{journal}:{number}: not a case's result; remove that line to open the rest") from None
        cases[case.name] = case
    results.cases = list(cases.values())
