"""Writes a run's report folder, so that it is complete and valid whenever the run is killed.

A case is one test: one combination of a matrix's values. A case has a verdict if it was really tested, and not blocked
(impossible to test), skipped or left unrun. Each result is appended to a journal file at once. `results.json` and the
HTML page are rewritten whole, and so less often. The page shows the changes since `baseline`, which is an earlier run's
results.
"""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from harness.errors import UserError
from harness.matrix.vocabulary import WORKING
from harness.report import html, run_folder
from harness.results import resume, store
from harness.results.history import History
from harness.results.reading import has_verdict
from harness.results.record import Attempt, CaseResult, Environment, LastVerdict, MatrixInfo, Results
from harness.run.process import folders

REPORTS = "reports"
LATEST = "latest"
PAUSE_PER_WRITE = 20
"""After rewriting a whole file, wait this many times as long as that took. Writing then costs at most 5% of a run."""


class _ThrottledWrite:
    """Calls a function that rewrites a whole file, when the file is out of date and its pause is over."""

    def __init__(self, write: Callable[[], None]) -> None:
        self._write = write
        self._pause_end = 0.0
        self.out_of_date = True

    def __call__(self, force: bool) -> None:
        start = time.monotonic()
        if force or (self.out_of_date and start >= self._pause_end):
            self._write()
            self.out_of_date = False
            self._pause_end = start + PAUSE_PER_WRITE * (time.monotonic() - start)


class Recorder:
    """Holds the results of one run, and owns its report folder from `open` to `finish`.

    Nothing on disk changes before `open`. Any method that writes raises `OSError` if the disk is full.
    """

    def __init__(self, here: Path, folder: str | None, resuming: bool, baseline: Results | None) -> None:
        """`folder` is the value of `--matrix-report`. None means a new folder in `reports/`.

        Both are relative to `here`, where pytest was started. `resuming` is the value of `--matrix-resume`.
        """
        now = datetime.now(timezone.utc)
        self.results = Results(format=1, run=uuid.uuid4().hex, harness=version("vllm-matrix"), started=now, cases=[])
        self.latest = here / REPORTS / LATEST
        self._uses_default_folder = folder is None
        if folder is None:
            self.folder = here / REPORTS / f"{now:%Y%m%d-%H%M%S}-{self.results.run[:4]}"
        else:
            self.folder = here / Path(folder).expanduser()
        self._resuming = resuming
        self._baseline = baseline
        self._lock = contextlib.ExitStack()
        self._positions: dict[str, int] = {}
        self._last_verdicts: dict[str, LastVerdict | None] = {}
        """By name. A running case may be stored with a verdict and then lose it, as when a result hook fails."""
        self._finished_names: set[str] = set()
        self._whole_files = [_ThrottledWrite(self._write_results), _ThrottledWrite(self._write_page)]
        self._resumed: Results | None = None
        self.kept: dict[str, CaseResult] = {}
        """By name, the stored results that a resumed run does not repeat."""
        self.opened = False

    def open(
        self, cases: list[CaseResult], matrices: dict[str, MatrixInfo], environment: Environment, earlier: list[Results]
    ) -> None:
        """Lock the folder, and write the results with every case as `not_run`, except those that a resume keeps.

        Each case gets a note of its last verdict in the `earlier` runs. Raises `UserError` if the folder is in use,
        or has files that must not be replaced.
        """
        self.results.cases, self.results.matrices = cases, matrices
        self.results.runner = environment.runner
        History.of_runs(earlier).start(self.results)
        self._last_verdicts = {case.name: case.last_verdict for case in cases}
        if self._resuming and self._uses_default_folder:
            self._switch_to_latest_if_resumable(environment)
        self._lock_folder()
        stored = run_folder.stored_run(self.folder)
        if stored and self._resuming and self._may_resume(stored, environment):
            self._resumed = stored
            self.kept = resume.carry_over(stored, self.results)
        self._positions = {case.name: position for position, case in enumerate(self.results.cases)}
        others = [other for other in self.results.environments if other.id != environment.id]
        self.results.environments = [*others, environment]
        if stored:
            self._replace(stored)
        else:
            self.flush(force=True)
        self.opened = True
        if self._uses_default_folder:
            self._point_latest_here()

    def add_environment(self, environment: Environment) -> None:
        """Record the machine of another xdist worker. Raises `UserError` if a resumed run had no such machine."""
        if self._resumed and (change := resume.environment_change(self._resumed, environment)):
            raise UserError(f"--matrix-resume: on {environment.host}, {change}; run again without that option")
        if all(other.id != environment.id for other in self.results.environments):
            self.results.environments.append(environment)
            self.flush(force=True)

    def record(self, case: CaseResult, logs: Mapping[str, str]) -> None:
        """Store a finished case. `logs` has the text of each of its files, by path within the folder."""
        if case.name in self._finished_names:
            # A plugin such as pytest-rerunfailures ran the item again. A pass must not hide the first failure.
            first = self.results.cases[self._positions[case.name]]
            case.attempts[:0] = [*first.attempts, Attempt(status=first.status, cause=first.cause)]
            case.flaky |= case.status in WORKING and (first.flaky or first.status != case.status)
        self._finished_names.add(case.name)
        self._store(case, logs, durable=True)
        for write in self._whole_files:
            write.out_of_date = True
        self.flush()

    def note_progress(self, case: CaseResult, logs: Mapping[str, str]) -> None:
        """Store what a running case has done so far. If the item has finished once already, that result stays."""
        if case.name not in self._finished_names:
            self._store(case, logs, durable=False)

    def add_problem(self, problem: str) -> None:
        """Store a reason for failing the run that belongs to no single case."""
        self.results.problems.append(problem)
        self.flush(force=True)

    def flush(self, force: bool = False) -> None:
        """Rewrite `results.json` and the page if they are due, or at once with `force`."""
        for write in self._whole_files:
            write(force)

    def finish(self) -> None:
        """Write the final results, if the run was opened, and unlock the folder."""
        with self._lock:
            if not self.opened:
                return
            self.results.finished = datetime.now(timezone.utc)
            # The new results must be on disk before the older results of the same cases are removed.
            self._write_results()
            if note := run_folder.drop_repeated(self.folder, self.results):
                self.results.notes.append(note)
                self._write_results()
            self._write_page()

    def cannot_write(self, error: OSError) -> str:
        """The message for an `OSError` that one of these methods raised."""
        hint = "; the finished cases are kept, and --matrix-resume runs the rest" if self.opened else ""
        return f"cannot write to {self.folder}: {error.strerror}{hint}"

    def _switch_to_latest_if_resumable(self, environment: Environment) -> None:
        if (self.latest / store.RESULTS).exists() and self._may_resume(store.load(self.latest), environment):
            self.folder = self.latest.resolve()

    def _may_resume(self, stored: Results, environment: Environment) -> bool:
        """Whether this run may continue `stored`. If not, the results get a note that says why."""
        if reason := resume.why_not_resumable(stored, self.results, environment):
            self.results.notes.append(f"--matrix-resume started a new run, because {reason}.")
        return reason is None

    def _lock_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.enter_context(folders.locked(self.folder))
        except BlockingIOError:
            message = f"{self.folder}: another run is writing its results there; choose another --matrix-report"
            raise UserError(message) from None

    def _replace(self, stored: Results) -> None:
        """Write this run's results over `stored`, after saving every stored case that a resume has not kept."""
        taken_over = set(map(id, self.results.cases))
        replaced = [case for case in stored.cases if id(case) not in taken_over]
        run_folder.copy_to_earlier(self.folder, stored, replaced)
        if not self._resumed:  # After a kill, the old journal would be read as part of the new results.
            (self.folder / store.JOURNAL).unlink(missing_ok=True)
        self.flush(force=True)
        run_folder.remove_files(self.folder, run_folder.case_files(self.folder, replaced, run_folder.LOGS))

    def _store(self, case: CaseResult, logs: Mapping[str, str], durable: bool) -> None:
        """Write a case's files and journal entry. With `durable`, wait until the files have reached the disk."""
        if not has_verdict(case):
            case.last_verdict = self._last_verdicts[case.name]
        for name, text in logs.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            store.replace_file(self.folder / name, text, durable)
        store.append(case, self.folder)
        self.results.cases[self._positions[case.name]] = case

    def _write_results(self) -> None:
        store.save(self.results, self.folder)

    def _write_page(self) -> None:
        store.replace_file(self.folder / run_folder.PAGE, html.render([self.results], self._baseline))

    def _point_latest_here(self) -> None:
        """Make `reports/latest` a link to this run's folder, unless the user has a real file or folder there."""
        if self.latest.is_symlink() or not self.latest.exists():
            draft = self.latest.with_name(f".{LATEST}-{self.results.run}")
            draft.symlink_to(self.folder.name if self.folder.parent == self.latest.parent.resolve() else self.folder)
            draft.replace(self.latest)
