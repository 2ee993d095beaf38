"""Keeps a report folder whole at every moment of a run."""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from harness.errors import UserError
from harness.matrix.vocabulary import WORKING
from harness.report import html
from harness.results import history, resume, store
from harness.results.reading import has_verdict
from harness.results.record import Attempt, CaseResult, Environment, MatrixInfo, Results
from harness.run.process import folders

REPORTS = "reports"
LATEST = "latest"
PAGE = "index.html"
LOGS = "logs"
TIME_PER_REWRITE = 20
"""Rewriting a whole file takes at most one part in this many of a run's time."""


class _ThrottledWrite:
    def __init__(self, write: Callable[[], None]) -> None:
        self._write = write
        self._due = 0.0
        self.stale = True

    def __call__(self, force: bool) -> None:
        start = time.monotonic()
        if force or (self.stale and start >= self._due):
            self._write()
            self.stale, self._due = False, start + TIME_PER_REWRITE * (time.monotonic() - start)


class Recorder:
    """Nothing on disk changes until `open`. Its methods raise `OSError` if the disk is full."""

    def __init__(self, here: Path, folder: str | None, resuming: bool, baseline: Results | None) -> None:
        now = datetime.now(timezone.utc)
        self.latest = here / REPORTS / LATEST
        self._own_folder = folder is None
        self.results = Results(format=1, run=uuid.uuid4().hex, harness=version("vllm-matrix"), started=now, cases=[])
        if folder is not None:
            self.folder = here / Path(folder).expanduser()
        elif resuming and self.latest.exists():
            self.folder = self.latest.resolve()
        else:
            self.folder = here / REPORTS / f"{now:%Y%m%d-%H%M%S}-{self.results.run[:4]}"
        self._resuming = resuming
        self._baseline = baseline
        self._held = contextlib.ExitStack()
        self._positions: dict[str, int] = {}
        self._seen: set[str] = set()
        self._rewrites = [_ThrottledWrite(self._write_results), _ThrottledWrite(self._write_page)]
        self._resumed: Results | None = None
        self.kept: dict[str, CaseResult] = {}
        self.opened = False

    def open(
        self, cases: list[CaseResult], matrices: dict[str, MatrixInfo], environment: Environment, earlier: list[Results]
    ) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._held.enter_context(folders.locked(self.folder))
        except BlockingIOError:
            raise UserError(f"{self.folder}: another run is writing its results there") from None
        # Loading also refuses a file that is not ours, which writing would destroy.
        found = store.load(self.folder) if (self.folder / store.RESULTS).exists() else None
        self.results.cases, self.results.matrices = cases, matrices
        self.results.runner = environment.runner
        history.carry_forward(earlier, self.results)
        if found and self._resuming:
            self._resumed = found
            resume.check(found, environment)
            self.kept = resume.carry_over(found, self.results)
        else:  # It belongs to the results that are about to be replaced.
            (self.folder / store.JOURNAL).unlink(missing_ok=True)
        self._positions = {case.name: position for position, case in enumerate(self.results.cases)}
        self.results.environments = [e for e in self.results.environments if e.id != environment.id] + [environment]
        self.flush(force=True)
        self.opened = True
        if found:
            carried_over = set(map(id, self.results.cases))
            self._remove_logs(case for case in found.cases if id(case) not in carried_over)
        if self._own_folder:
            self._point_latest()

    def add_environment(self, environment: Environment) -> None:
        if self._resumed:
            resume.check(self._resumed, environment)
        if all(known.id != environment.id for known in self.results.environments):
            self.results.environments.append(environment)
            self.flush(force=True)

    def record(self, case: CaseResult, logs: Mapping[str, str]) -> None:
        position = self._positions[case.name]
        if case.name in self._seen:  # Another plugin ran the item again, and a pass must not hide the failure.
            first = self.results.cases[position]
            case.attempts[:0] = [*first.attempts, Attempt(status=first.status, cause=first.cause)]
            case.flaky |= case.status in WORKING and (first.flaky or first.status != case.status)
        self._seen.add(case.name)
        self._store(case, logs, durable=True)
        for rewrite in self._rewrites:
            rewrite.stale = True
        self.flush()

    def note_progress(self, case: CaseResult, logs: Mapping[str, str]) -> None:
        """Of a case that is running. The result of an earlier run of the same item stands until this one ends."""
        if case.name not in self._seen:
            self._store(case, logs, durable=False)

    def add_problem(self, problem: str) -> None:
        self.results.problems.append(problem)
        self.flush(force=True)

    def flush(self, force: bool = False) -> None:
        for rewrite in self._rewrites:
            rewrite(force)

    def finish(self) -> None:
        with self._held:
            if self.opened:
                self.results.finished = datetime.now(timezone.utc)
                self.flush(force=True)

    def cannot_write(self, error: OSError) -> str:
        """What to tell the user of an error from one of these methods."""
        hint = "; the finished cases are kept, and --matrix-resume runs the rest" if self.opened else ""
        return f"cannot write to {self.folder}: {error.strerror}{hint}"

    def _store(self, case: CaseResult, logs: Mapping[str, str], durable: bool) -> None:
        position = self._positions[case.name]
        if not has_verdict(case):
            case.last_verdict = self.results.cases[position].last_verdict
        for name, text in logs.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            store.replace_file(self.folder / name, text, durable)
        store.append(case, self.folder)
        self.results.cases[position] = case

    def _write_results(self) -> None:
        store.save(self.results, self.folder)

    def _write_page(self) -> None:
        store.replace_file(self.folder / PAGE, html.render([self.results], self._baseline))

    def _remove_logs(self, cases: Iterable[CaseResult]) -> None:
        names = [
            name
            for case in cases
            for name in (case.reproducer, case.log, *(a.log for a in case.attempts), *case.files.values())
        ]
        for name in filter(None, names):
            if (path := (self.folder / name).resolve()).is_relative_to(self.folder.resolve() / LOGS):
                path.unlink(missing_ok=True)

    def _point_latest(self) -> None:
        if self.latest.is_symlink() or not self.latest.exists():
            draft = self.latest.with_name(f".{LATEST}-{self.results.run}")
            draft.symlink_to(self.folder.name if self.folder.parent == self.latest.parent.resolve() else self.folder)
            draft.replace(self.latest)
