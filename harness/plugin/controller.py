"""Answers the executors' messages: in the xdist controller, or in pytest itself."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from harness.errors import UserError
from harness.plugin import messages
from harness.plugin.messages import (
    Agenda,
    Answer,
    CannotGoOn,
    CaseFinished,
    CaseUnderWay,
    Collected,
    Noted,
    PhaseBegan,
    Stop,
    UnitsLost,
)
from harness.plugin.planner import Planner
from harness.plugin.recorder import Recorder
from harness.plugin.screen import Screen
from harness.results import store


class Controller:
    def __init__(self, planner: Planner, recorder: Recorder, screen: Screen) -> None:
        self._planner, self._recorder, self._screen = planner, recorder, screen
        # Each worker's messages arrive on a thread of their own.
        self._lock = threading.RLock()
        self.stop_reason: str | None = None
        """Once it is set, it is the answer to every message."""
        self.nodeids: set[str] = set()
        """Those of the selected cases."""
        self.obstacles: dict[str | None, dict[str, str]] = {}
        """For each worker, the status of every case that it could not run, by node id."""
        self.neighbour_groups: dict[str, int] = {}
        """By node id, a number that the cases of one engine have in common."""
        self._lost: dict[str, str] = {}

    def respond(self, text: str, worker: str | None) -> str:
        """Act on a request from an xdist worker, or from this process."""
        with self._lock:
            try:
                if self.stop_reason is None:
                    return messages.encode(self._act(messages.decode_request(text), worker))
            except UserError as error:
                self.stop_reason = str(error)
            except OSError as error:
                self.stop_reason = self._recorder.cannot_write(error)
            except Exception as error:  # On xdist's thread it would be lost, and the worker would wait for ever.
                self.stop_reason = f"internal error: {error!r}"
                if worker is None:
                    raise
            return messages.encode(Stop(reason=self.stop_reason))

    def worker_gone(self, worker: str) -> None:
        with self._lock:
            self._screen.idle(worker)

    def close(self) -> str | None:
        """Act on no more messages. Returns why the run stopped early, if it did."""
        with self._lock:
            self._screen.close()
            reason, self.stop_reason = self.stop_reason, "the run has ended"
            return reason

    def _act(self, request: messages.Request, worker: str | None) -> Answer:
        match request:
            case Collected():
                return self._admit(request, worker)
            case PhaseBegan():
                self._screen.phase(worker or "", request.case, request.phase)
                self._recorder.flush()
            case CaseUnderWay():
                self._recorder.note_progress(request.record, request.logs)
            case UnitsLost():
                return self._take_out(request.units)
            case CaseFinished(record=record):
                self._recorder.record(record, request.logs)
                self._screen.finished(worker or "", record, kept=record.name in self._recorder.kept)
            case CannotGoOn():
                raise UserError(request.reason)
        return Noted()

    def _take_out(self, units: Mapping[str, str]) -> UnitsLost:
        """A night that has lost a unit fails, even if others took all of its cases."""
        for name, reason in units.items():
            if name not in self._lost:
                self._lost[name] = reason
                self._screen.problem(reason)
                self._recorder.add_problem(reason)
        return UnitsLost(units=self._lost)

    def _admit(self, collected: Collected, worker: str | None) -> Agenda:
        """All executors select the same cases, so the first one opens the run and the others add their machines."""
        self.obstacles[worker] = {case.nodeid: case.obstacle for case in collected.cases if case.obstacle}
        if self._recorder.opened:
            self._recorder.add_environment(collected.environment)
        else:
            self._open(collected, distributed=worker is not None)
        return self._planner.agenda(self._recorder.kept)

    def _open(self, collected: Collected, distributed: bool) -> None:
        cases = {case.nodeid: case.record for case in collected.cases}
        # Read before opening, which replaces the results in both folders.
        folder = self._recorder.folder
        earlier = self._planner.earlier_runs([self._recorder.latest, folder, *store.earlier_folders(folder)])
        self._planner.arrange(cases, earlier, distributed)
        self._recorder.open(list(cases.values()), collected.matrices, collected.environment, earlier)
        self.nodeids = set(cases)
        self.neighbour_groups.update(collected.neighbour_groups)
