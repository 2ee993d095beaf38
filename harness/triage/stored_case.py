"""Finds the case that a command names in stored results, and prepares to run it again.

A case is one test: one combination of a matrix's values. Its stored `settings` are a matrix with only that case, in
which each secret has been replaced by `MASK`.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.masking.mask import MASK
from harness.matrix import loader
from harness.matrix.cases.case import Case
from harness.matrix.yaml_file.source import Source
from harness.report import links
from harness.report.text import count, one_line
from harness.results import archive
from harness.results.reading import Setups
from harness.results.record import CaseResult, Results
from harness.run.process.launcher import engine_python
from harness.run.single_case import SingleCaseRunner

MatrixDocument = dict[str, Any]
"""A matrix of one case, as plain data."""
_MAX_LISTED = 10
"""The most case names that an error message lists."""


@dataclass(frozen=True)
class StoredCase:
    """One case's result, with the results that it belongs to and the folder that they were read from."""

    record: CaseResult
    results: Results
    folder: Path

    def script(self) -> str | None:
        """The reproducing script that the run wrote, or None if it is not in the results' folder."""
        path = (self.folder / (self.record.reproducer or "")).resolve()
        is_there = path.is_relative_to(self.folder.resolve()) and path.is_file()
        return path.read_text(encoding="utf-8") if is_there else None

    def case(self, document: MatrixDocument | None = None) -> Case:
        """The case as it ran, or the case of `document` under the same matrix name."""
        info = self.results.matrices.get(self.record.matrix)
        path = Path(info.path if info else "matrix.yaml")
        if settings := document or without_secrets(self.record.settings)[0]:
            return loader.from_source(Source(path, {**settings, "name": self.record.matrix})).cases[0]
        # Older results have no settings, so the matrix file is read. Its path may be relative to the working directory,
        # or to any folder above the results.
        for file in (above / path for above in (Path(), *self.folder.absolute().parents)):
            cases = loader.load(file).cases if file.is_file() else []
            if found := next((case for case in cases if case.id == self.record.id), None):
                return found
        raise UserError(f"these results do not have the settings of {self.record.name}, and {path} has no such case")

    @contextlib.contextmanager
    def open_runner(self, python: str | None, budget_end: float = math.inf) -> Iterator[SingleCaseRunner]:
        """An object that runs cases in the interpreter `python`, with the same model revisions as the stored run.

        `budget_end` is the value of `time.monotonic()` at which it must stop.
        """
        packages = self.case().matrix.packages()
        with contextlib.closing(
            SingleCaseRunner(engine_python(python), packages, self.record.revisions, budget_end)
        ) as runner:
            yield runner

    def warnings(self) -> Iterator[str]:
        """One sentence for each way in which a run from this shell would differ from the stored run."""
        if removed := without_secrets(self.record.settings)[1]:
            yield f"The results do not hold these secret settings, so they are left out: {', '.join(removed)}."
        stored_env = next(
            (each.variables for each in self.results.environments if each.id == self.record.environment), {}
        )
        changed = {
            name: value for name, value in stored_env.items() if MASK not in value and os.environ.get(name) != value
        }
        if changed:
            yield f"The run had variables that this shell does not: {' '.join(map('='.join, changed.items()))}"


def find(path: Path, query: str) -> StoredCase:
    """Find one case in the results at `path`. Raises `UserError` unless exactly one case matches.

    `query` is the case's name or id, a part of its name that no other case has, or its link in a report.
    """
    found = archive.load_all(archive.find(path))
    if not found:
        raise archive.nothing_at(path)
    all_cases = [StoredCase(case, results, file.parent) for file, results in found for case in results.cases]
    # A pytest node id starts with the path of the matrix file, where a case's name has the name of the matrix.
    matrix, _, rest = query.rpartition("::")
    spellings = [query, f"{Path(matrix).stem}::{rest}"]
    matches = (
        [each for each in all_cases if each.record.id == query or each.record.name in spellings]
        or [each for each in all_cases if links.refers_to(query, each.record.name, Setups(each.results)(each.record))]
        or [each for each in all_cases if query in each.record.name]
        or [each for each in all_cases if query.lower() in each.record.name.lower()]
    )
    # The results of each CI runner list every case, and those of other devices are skipped. Prefer the one that ran.
    ran = [each for each in matches if each.record.status not in ("skipped", "not_run")]
    if len({each.record.name for each in matches}) == 1:
        matches = ran or matches[:1]
    if len(matches) != 1:
        raise UserError(_no_single_match(path, query, matches))
    return matches[0]


def without_secrets(settings: MatrixDocument, prefix: str = "") -> tuple[MatrixDocument, list[str]]:
    """Remove the settings whose values were masked as secrets. Returns the rest, and the removed names.

    `prefix` is the dotted path to `settings`, in a recursive call. Prompts stay, with their secrets masked.
    """
    kept, removed = {}, []
    for name, value in settings.items():
        if isinstance(value, dict):
            kept[name], below = without_secrets(value, f"{prefix}{name}.")
            removed += below
        elif MASK in str(value) and name != "prompts":
            removed.append(prefix + name)
        else:
            kept[name] = value
    return kept, removed


def _no_single_match(path: Path, query: str, matches: list[StoredCase]) -> str:
    """The error message for a name that matches no case, or several."""
    if not matches:
        return f"{path}: no case has {query!r} in its id"
    names = list(dict.fromkeys(each.record.name for each in matches))
    if len(names) == 1:
        return f"{path}: {names[0]} ran {len(matches)} times; name the results of one night, and add @RUNNER"
    lines = [f"  {one_line(name)}" for name in names[:_MAX_LISTED]] + ["  ..."] * (len(names) > _MAX_LISTED)
    return "\n".join([f"{path}: {count(len(names), 'case')} have {query!r} in their ids:", *lines])
