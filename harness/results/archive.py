"""Finds results on disk, and maintains the folder of earlier nights that `report --archive` names.

A night is a group of runs that are reported together. "Tonight" is the night that is being reported. Merged results
list their runs as `parts`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path

from harness.errors import UserError
from harness.results import store
from harness.results.freshness import run_ids
from harness.results.history import BULKY_FIELDS
from harness.results.merge import merge, merged_id, nights
from harness.results.reading import Setups, last_start, parts_of
from harness.results.record import Results

KEPT_NIGHTS = 30
"""Older nights are dropped. Their last verdicts and the start of each failure live on in the later ones."""
_NIGHT_FILE = re.compile(r"night-\d{8}T\d{6}-\w+\.json")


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


def load_history(path: Path) -> list[Results]:
    """All results at a path, of any number of nights. It may be the folder of an archive, even an empty one."""
    files = [*_night_files(path), *find(path)]
    if not files and any(path.iterdir()):
        raise nothing_at(path)
    return [results for _, results in load_all(files)]


class Archive:
    """A folder with a file for each night. Each run is in one file, and only age removes it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        found = [(file, store.load(file, with_cases=False)) for file in _night_files(folder)]
        self.nights = dict(sorted(found, key=_oldest_first))
        """Each file with its night, oldest first. These have no cases, since all nights together can be large."""

    def nights_before(self, tonight: Results) -> Iterator[Results]:
        """Read the nights that came before `tonight`, one at a time, without any of tonight's own runs."""
        tonights_runs = run_ids([tonight])
        for file, night in self.nights.items():
            runs = run_ids([night])
            if not runs & tonights_runs:
                if night.started <= tonight.started:
                    yield store.load(file)
            elif runs - tonights_runs and not tonights_runs < runs:
                yield _without(store.load(file), tonight)

    def add(self, tonight: Results) -> None:
        """Store a night, take its runs out of the other nights, and drop the nights beyond `KEPT_NIGHTS`.

        Nothing changes if the archive has this night already, with more runs.
        """
        tonights_runs = run_ids([tonight])
        if any(tonights_runs < run_ids([night]) for night in self.nights.values()):
            return
        new_file = self._write(tonight)
        for file, night in list(self.nights.items()):
            if file != new_file and run_ids([night]) & tonights_runs:
                if run_ids([night]) - tonights_runs:
                    self._write(_without(store.load(file), tonight))
                self._remove(file)
        self.nights = dict(sorted(self.nights.items(), key=_oldest_first))
        for file in list(self.nights)[:-KEPT_NIGHTS]:
            self._remove(file)

    def _write(self, night: Results) -> Path:
        file = self._folder / f"night-{night.started.astimezone(timezone.utc):%Y%m%dT%H%M%S}-{night.run}.json"
        text = night.model_dump_json(exclude_defaults=True, exclude={"cases": {"__all__": BULKY_FIELDS}})
        store.replace_file(file, text)
        self.nights[file] = night.model_copy(update={"cases": [], "earlier_verdicts": []})
        return file

    def _remove(self, file: Path) -> None:
        file.unlink()
        del self.nights[file]


def _without(night: Results, tonight: Results) -> Results:
    """What is left of an archived night when some of its runs are reported again as part of `tonight`.

    That happens when one runner runs again, and the others' results are still in place.
    """
    tonights_runs = run_ids([tonight])
    parts = [part for part in parts_of(night) if part.run not in tonights_runs]
    runners = {part.runner for part in parts}
    # A result does not name its run. Where several runs share a runner, it has moved if tonight has the very same.
    shared = runners & {part.runner for part in parts_of(night) if part.run in tonights_runs}
    setup_of, tonights_setup_of = Setups(night), Setups(tonight)
    moved = {(case.name, tonights_setup_of(case), case.started, case.status) for case in tonight.cases}
    cases = [
        case
        for case in night.cases
        if (setup := setup_of(case)).runner in runners
        and not (setup.runner in shared and (case.name, setup, case.started, case.status) in moved)
    ]
    started = min(night.started, tonight.started)  # It must stay before tonight.
    return night.model_copy(
        update={"run": merged_id(parts), "started": started, "parts": parts, "cases": cases, "superseded": True}
        | {"missing_runners": [], "earlier_verdicts": []}
    )


def _oldest_first(item: tuple[Path, Results]) -> tuple[datetime, datetime]:
    """What is left of a night may start at the same time as the night to which its other runs have moved."""
    _, night = item
    return night.started, last_start(night)


def _night_files(archive: Path) -> list[Path]:
    return sorted(file for file in archive.glob("night-*.json") if _NIGHT_FILE.fullmatch(file.name))
