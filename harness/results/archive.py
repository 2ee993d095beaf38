"""Finds results on disk, and keeps a folder of earlier nights."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import timezone
from pathlib import Path

from harness.errors import UserError
from harness.results import store
from harness.results.merge import merge, nights
from harness.results.reading import parts_of
from harness.results.record import Results

KEPT_NIGHTS = 30
_NIGHT_FILE = re.compile(r"night-\d{8}T\d{6}-\w+\.json")
_BULK = {"log", "log_tail", "reproducer", "arguments", "settings", "attempts", "evidence", "memory", "rerun"}


def find(path: Path) -> list[Path]:
    """A results file, a report folder's, or those of every report folder below a folder."""
    if not path.is_dir():
        return [path]
    return [path / store.RESULTS] if (path / store.RESULTS).exists() else sorted(path.rglob(store.RESULTS))


def load_all(files: Iterable[Path]) -> list[tuple[Path, Results]]:
    """Each file with its results, less exact copies and runs that came merged as well."""
    found: list[tuple[Path, Results]] = []
    for file in files:
        results = store.load(file)
        if not any(results.run == other.run and results == other for _, other in found):
            found.append((file, results))
    merged = {(part.run, part.finished) for _, results in found for part in results.parts or []}
    return [(file, one) for file, one in found if one.parts is not None or (one.run, one.finished) not in merged]


def load_night(path: Path) -> Results:
    """One run as it is, or the runs below a folder, merged."""
    runs = [results for _, results in load_all(find(path))]
    if not runs:
        raise nothing_at(path)
    if len(nights(runs)) > 1:
        raise UserError(f"{path}: holds results of several nights; name one, or merge them with `report --together`")
    return runs[0] if len(runs) == 1 else merge(runs)


def nothing_at(path: Path) -> UserError:
    return UserError(f"{path}: no {store.RESULTS} in or below this folder")


def earlier_nights(archive: Path, tonight: Results) -> list[Results]:
    """The archive's nights before this one, oldest first. There are none if the folder does not exist yet."""
    stored = (store.load(file) for file in _night_files(archive))
    return [night for night in stored if night.started <= tonight.started and not _overlap(night, tonight)]


def keep(archive: Path, tonight: Results) -> None:
    """Add a night, less its bulky evidence, in place of any earlier merge of the same runs. Drop the oldest."""
    superseded = [file for file in _night_files(archive) if _overlap(store.load(file), tonight)]
    archive.mkdir(parents=True, exist_ok=True)
    file = archive / f"night-{tonight.started.astimezone(timezone.utc):%Y%m%dT%H%M%S}-{tonight.run}.json"
    store.replace_file(file, tonight.model_dump_json(exclude_defaults=True, exclude={"cases": {"__all__": _BULK}}))
    for old in set(superseded) - {file}:
        old.unlink()
    for old in _night_files(archive)[:-KEPT_NIGHTS]:
        old.unlink()


def _night_files(archive: Path) -> list[Path]:
    return sorted(file for file in archive.glob("night-*.json") if _NIGHT_FILE.fullmatch(file.name))


def _overlap(one: Results, other: Results) -> bool:
    return bool({part.run for part in parts_of(one)} & {part.run for part in parts_of(other)})
