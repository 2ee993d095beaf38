"""Finds results on disk, and maintains the folder of earlier nights that `report --archive` names.

A night is a group of runs that are reported together. "Tonight" is the night that is being reported. Merged results
list their runs as `parts`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import timezone
from pathlib import Path

from harness.errors import UserError
from harness.results import store
from harness.results.freshness import run_ids
from harness.results.merge import merge, nights
from harness.results.record import Results

KEPT_NIGHTS = 30
_NIGHT_FILE = re.compile(r"night-\d{8}T\d{6}-\w+\.json")
_NOT_ARCHIVED = {"log", "log_tail", "reproducer", "arguments", "settings", "attempts", "evidence", "memory", "rerun"}
"""The fields of a test's result that are large, and that neither the history nor a diff needs."""


def find(path: Path) -> list[Path]:
    """The results files that a path stands for: the file itself, a folder's `results.json`, or all below it.

    A report folder keeps replaced runs in `earlier/`. They are found only if the path leads into that subfolder.
    """
    if not path.is_dir():
        return [path]
    if (path / store.RESULTS).exists():
        return [path / store.RESULTS]
    files = sorted(path.rglob(store.RESULTS))
    replaced = {earlier for file in files for earlier in store.earlier_folders(file.parent)}
    return [file for file in files if file.parent not in replaced]


def load_all(files: Iterable[Path]) -> list[tuple[Path, Results]]:
    """Each file with its results. Exact copies are left out, and so are runs that are part of merged results."""
    found: list[tuple[Path, Results]] = []
    for file in files:
        results = store.load(file)
        if not any(results.run == other.run and results == other for _, other in found):
            found.append((file, results))
    merged = {(part.run, part.finished) for _, results in found for part in results.parts or []}
    return [(file, one) for file, one in found if one.parts is not None or (one.run, one.finished) not in merged]


def load_night(path: Path) -> Results:
    """The results at a path. Several runs below a folder are merged, and must be of one night."""
    runs = [results for _, results in load_all(find(path))]
    if not runs:
        raise nothing_at(path)
    if len(nights(runs)) > 1:
        raise UserError(f"{path}: holds results of several nights; name one, or merge them with `report --together`")
    return runs[0] if len(runs) == 1 else merge(runs)


def nothing_at(path: Path) -> UserError:
    """The error for a folder in which `find` found nothing."""
    return UserError(f"{path}: no {store.RESULTS} in or below this folder")


def load_nights(archive: Path) -> list[Results]:
    """The nights in an archive, oldest first."""
    return [store.load(file) for file in _night_files(archive)]


def nights_before(tonight: Results, archived: Iterable[Results]) -> list[Results]:
    """The archived nights that came before `tonight`. An earlier merge of tonight's own runs is not one of them."""
    tonights_runs = run_ids([tonight])
    return [night for night in archived if night.started <= tonight.started and not run_ids([night]) & tonights_runs]


def add_night(archive: Path, tonight: Results) -> None:
    """Store a night in place of any earlier merge of its runs, and drop the nights beyond `KEPT_NIGHTS`.

    Nothing changes if the archive has this night already, with more runs.
    """
    tonights_runs = run_ids([tonight])
    stored = {file: run_ids([store.load(file)]) for file in _night_files(archive)}
    if any(tonights_runs < runs for runs in stored.values()):
        return
    new_file = archive / f"night-{tonight.started.astimezone(timezone.utc):%Y%m%dT%H%M%S}-{tonight.run}.json"
    text = tonight.model_dump_json(exclude_defaults=True, exclude={"cases": {"__all__": _NOT_ARCHIVED}})
    store.replace_file(new_file, text)
    for file, runs in stored.items():
        if runs & tonights_runs and file != new_file:
            file.unlink()
    for file in _night_files(archive)[:-KEPT_NIGHTS]:
        file.unlink()


def _night_files(archive: Path) -> list[Path]:
    return sorted(file for file in archive.glob("night-*.json") if _NIGHT_FILE.fullmatch(file.name))
