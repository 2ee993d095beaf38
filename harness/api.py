"""The public names. Import them from `harness`; docs/reference/api.md describes them.

A matrix is a YAML file of settings to combine, and a case is one test: one combination of its values. A night is the
merged results of one round of CI runs.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from harness.child.protocol.engine import Configuration as Configuration
from harness.child.protocol.engine import ModelInfo as ModelInfo
from harness.child.protocol.readback import RequestsSeen as RequestsSeen
from harness.child.protocol.readback import Step as Step
from harness.child.protocol.reference import PoolingQuestions as PoolingQuestions
from harness.child.protocol.reference import Position as Position
from harness.child.protocol.reference import Score as Score
from harness.child.workload_api import Adapter as Adapter
from harness.child.workload_api import Batch as Batch
from harness.child.workload_api import CannotExercise as CannotExercise
from harness.child.workload_api import Completion as Completion
from harness.child.workload_api import Embeddings as Embeddings
from harness.child.workload_api import Engine as Engine
from harness.child.workload_api import Medium as Medium
from harness.child.workload_api import Pooling as Pooling
from harness.child.workload_api import Prompts as Prompts
from harness.child.workload_api import Request as Request
from harness.child.workload_api import RequestRefused as RequestRefused
from harness.child.workload_api import Transcript as Transcript
from harness.child.workload_api import send_forced_chats as send_forced_chats
from harness.devices.protocol import Unit as Unit
from harness.errors import UserError as UserError
from harness.judging.findings import Findings as Findings
from harness.judging.forced_chats import judge_forced_chats as judge_forced_chats
from harness.judging.parts import judge_parts as judge_parts
from harness.judging.samples import Sample as Sample
from harness.judging.scoring import Control as Control
from harness.judging.scoring import ScoredSamples as ScoredSamples
from harness.judging.scoring import judge_tokens as judge_tokens
from harness.judging.scoring import swapped_media as swapped_media
from harness.judging.tolerances import coarser_precisions as coarser_precisions
from harness.judging.tolerances import precision_of as precision_of
from harness.judging.workload import Trial as Trial
from harness.judging.workload import Workload as Workload
from harness.matrix import loader
from harness.matrix.cases.case import Case as Case
from harness.matrix.cases.case import Matrix as Matrix
from harness.matrix.schema.settings import Settings as Settings
from harness.matrix.vocabulary import Status as Status
from harness.results import archive
from harness.results.diff import Change as Change
from harness.results.diff import compare
from harness.results.record import CaseResult as CaseResult
from harness.results.record import Environment as Environment
from harness.results.record import Results as Results
from harness.run.readback.steps import step_kind as step_kind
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

    `matrix_paths` names the folders that hold matrices, as the pytest ini option does. A matrix's default name is its
    path below such a folder.
    """
    # A single string is a sequence too. Without the list, each of its letters would be taken for a folder.
    return loader.load(Path(path), [matrix_paths] if isinstance(matrix_paths, str) else matrix_paths)


def _opened(results: Results | str | os.PathLike[str]) -> Results:
    return results if isinstance(results, Results) else load_results(results)
