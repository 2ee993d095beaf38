"""The public names. Import them from `harness`; docs/reference/api.md describes them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from harness.devices.protocol import Unit as Unit
from harness.errors import UserError as UserError
from harness.judging.findings import Findings as Findings
from harness.matrix import loader
from harness.matrix.cases.case import Case as Case
from harness.matrix.cases.case import Matrix as Matrix
from harness.matrix.vocabulary import Status as Status
from harness.results import archive
from harness.results.diff import Change as Change
from harness.results.diff import compare
from harness.results.record import CaseResult as CaseResult
from harness.results.record import Environment as Environment
from harness.results.record import Results as Results
from harness.run.judges.protocol import Trial as Trial
from harness.run.judges.protocol import Workload as Workload
from harness.run.recording.attachments import Attachments as Attachments


def load_results(path: str | os.PathLike[str]) -> Results:
    """Open a results file or a report folder, or merge one night's report folders below a folder.

    Raises `UserError` if there are none, or if they cannot be read.
    """
    return archive.load_night(Path(path))


def diff(old: Results | str | os.PathLike[str], new: Results | str | os.PathLike[str]) -> list[Change]:
    """Every change between two results, regressions first. A path is opened as by `load_results`."""
    return compare(_opened(old), _opened(new))


def load_matrix(path: str | os.PathLike[str], *, matrix_paths: Sequence[str] = (loader.FOLDER,)) -> Matrix:
    """Read a matrix file and expand it into cases. Raises `UserError` with the file and line of a mistake.

    `matrix_paths` is pytest's setting of that name, from which a matrix takes its default name.
    """
    # One name is a sequence too, and its letters would match no folder.
    return loader.load(Path(path), [matrix_paths] if isinstance(matrix_paths, str) else matrix_paths)


def _opened(results: Results | str | os.PathLike[str]) -> Results:
    return results if isinstance(results, Results) else load_results(results)
