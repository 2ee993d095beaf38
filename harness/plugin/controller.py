"""Answers the messages of the executors, which are the objects that run cases.

With pytest-xdist each worker has an executor, and the controller lives in the main process. Without it, one process has
both. Only the controller writes results and prints progress.

A case is one test: one combination of a matrix's values. A unit is one card or chip. It is lost when it has a hardware
fault or disappears.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping

from harness.errors import UserError
from harness.plugin import messages
from harness.plugin.messages import (
    Acknowledged,
    Agenda,
    Answer,
    CaseFinished,
    CaseProgress,
    Collected,
    FatalError,
    PhaseBegan,
    StopRun,
    UnitsLost,
)
from harness.plugin.planner import Planner
from harness.plugin.recorder import Recorder
from harness.plugin.screen import Screen
from harness.results import store


class Controller:
    """Passes each message on to the planner (case order), recorder (report folder) and screen, one at a time."""

    def __init__(self, planner: Planner, recorder: Recorder, screen: Screen) -> None:
        self._planner, self._recorder, self._screen = planner, recorder, screen
        # Each worker's messages arrive on a thread of their own.
        self._lock = threading.RLock()
        self.stop_reason: str | None = None
        """Why the run must stop. Once it is set, every message is answered with `StopRun`."""
        self.nodeids: set[str] = set()
        """The pytest node ids of the selected cases."""
        self.obstacles: dict[str | None, dict[str, str]] = {}
        """For each worker, the status of every case that it could not run, by node id."""
        self.neighbour_groups: dict[str, int] = {}
        """A group number for each node id. The cases of a group may be able to share one engine."""
        self._lost_units: dict[str, str] = {}

    def respond(self, text: str, worker: str | None) -> str:
        """Act on an encoded request, and return the encoded answer.

        `worker` is the id of the xdist worker that sent it, or None for this process.
        """
        with self._lock:
            try:
                if self.stop_reason is None:
                    return messages.encode(self._act(messages.decode_request(text), worker))
            except UserError as error:
                self.stop_reason = str(error)
            except OSError as error:
                self.stop_reason = self._recorder.cannot_write(error)
            except Exception as error:
                # An exception on xdist's thread would be lost, and the worker would wait for its answer for ever.
                self.stop_reason = f"internal error: {error!r}"
                if worker is None:
                    raise
            return messages.encode(StopRun(reason=self.stop_reason))

    def worker_gone(self, worker: str) -> None:
        """Stop showing the running case of a worker that has exited or crashed."""
        with self._lock:
            self._screen.idle(worker)

    def close(self) -> str | None:
        """Refuse all further messages. Returns why the run stopped early, if it did."""
        with self._lock:
            self._screen.close()
            reason, self.stop_reason = self.stop_reason, "the run has ended"
            return reason

    def _act(self, request: messages.Request, worker: str | None) -> Answer:
        match request:
            case Collected():
                return self._register_executor(request, worker)
            case PhaseBegan():
                self._screen.phase(worker or "", request.case, request.phase)
                self._recorder.flush()
            case CaseProgress():
                self._recorder.note_progress(request.record, request.logs)
            case UnitsLost():
                return self._record_lost_units(request.units)
            case CaseFinished(record=record):
                self._recorder.record(record, request.logs)
                self._screen.finished(worker or "", record, kept=record.name in self._recorder.kept)
            case FatalError():
                raise UserError(request.reason)
        return Acknowledged()

    def _record_lost_units(self, units: Mapping[str, str]) -> UnitsLost:
        """Record units that were lost, each with the reason. Returns all that the run has lost so far.

        Each loss fails the run, even if the other units ran every case.
        """
        for name, reason in units.items():
            if name not in self._lost_units:
                self._lost_units[name] = reason
                self._screen.problem(reason)
                self._recorder.add_problem(reason)
        return UnitsLost(units=self._lost_units)

    def _register_executor(self, collected: Collected, worker: str | None) -> Agenda:
        """Answer an executor that has finished collecting, with the order of the cases and the time left.

        All executors select the same cases. So the first one opens the results, and the others only add their machines.
        """
        self.obstacles[worker] = {case.nodeid: case.obstacle for case in collected.cases if case.obstacle}
        if self._recorder.opened:
            self._recorder.add_environment(collected.environment)
        else:
            self._open_results(collected, distributed=worker is not None)
        return self._planner.agenda(self._recorder.kept)

    def _open_results(self, collected: Collected, distributed: bool) -> None:
        cases = {case.nodeid: case.record for case in collected.cases}
        # Read the earlier runs first: opening the recorder replaces the folder's results and moves `reports/latest`.
        folder = self._recorder.folder
        earlier = self._planner.earlier_runs([self._recorder.latest, folder, *store.earlier_folders(folder)])
        self._planner.arrange(cases, earlier, distributed)
        self._recorder.open(list(cases.values()), collected.matrices, collected.environment, earlier)
        self.nodeids = set(cases)
        self.neighbour_groups.update(collected.neighbour_groups)
