"""Splits what an engine did into one part for each case, and keeps the parts for the cases that run later.

A case is one test: one combination of a matrix's values. Its work is the requests that it sends. Neighbours are cases
that run their work on one engine, in the order of the schedule's `cases`. A logged fallback is a log line which says
that vLLM did not do as requested. A shortcut saves time: a forked process, a warm compile cache, or an engine that
cases share.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.child.fingerprint import digest
from harness.child.protocol.engine import WorkloadSpec
from harness.judging.failure import Failure, FailureKind
from harness.results.record import OTHER_WORKLOADS, Cause
from harness.run.deciding.next_attempt import NEIGHBOUR_FAILED
from harness.run.observing.observation import Observation, Schedule

MAX_KEPT = 256
"""How many parts are kept for any later case to use. A part holds an engine's output and its log."""


@dataclass(frozen=True)
class Parts:
    """What one engine did, case by case."""

    own: Observation
    """The part of the case that built the engine."""
    of_neighbours: dict[str, Observation]
    """The part of each other case whose work began, by the case's name."""
    must_run_alone: frozenset[str] = frozenset()
    """The cases whose work may be the reason why the engine did not end cleanly."""


def split(whole: Observation, leaked: bool) -> Parts:
    """Split the observation of an engine. `leaked` says that its device memory did not come back.

    A failure during a case's work belongs to that case. A failure at shutdown, a leak or a logged fallback could be any
    case's. It goes to the case that built the engine, whose further attempts find out whether it caused that.

    Either way, the other cases' parts get the cause `NeighbourFailed`. Their output is still checked, but they cannot
    pass, because nobody saw whether the engine would have shut down cleanly after their work alone.
    """
    schedule, finished, failure = whole.provenance.schedule, whole.provenance.finished, whole.failure
    if schedule is None or len(schedule.cases) == 1 or not whole.read_back:
        return Parts(whole, {})
    names = [case.name for case in schedule.cases]
    if whole.leaves_nothing_to_judge() or (failure and failure.kind is FailureKind.HARDWARE):
        # This failure is no workload's, and none of the output counts.
        if not finished and schedule.case_index == 0:  # No other case's work had begun.
            return Parts(whole, {})
        return Parts(
            replace(_part(whole, Observation(), schedule, schedule.case_index, len(names)), failure=failure), {}
        )

    failed_in_work = failure is not None and len(finished) < len(names)
    failed_at_the_end = not failed_in_work and bool(failure or leaked or whole.build_fallbacks)
    culprit = len(finished) if failed_in_work else schedule.case_index if failed_at_the_end else None
    parts = {}
    for index, observed in enumerate([*finished, whole] if failed_in_work else finished):
        is_affected_by_all = culprit is not None and (failed_at_the_end or index != culprit)
        part = _part(whole, observed, schedule, index, len(names) if is_affected_by_all else index + 1)
        if culprit is not None:
            part = replace(part, failure=failure) if index == culprit else _interrupted(part, whole, names[culprit])
        parts[names[index]] = part
    if names[schedule.case_index] not in parts:  # The engine failed before it came to this case's work.
        assert culprit is not None
        not_begun = _part(whole, Observation(), schedule, schedule.case_index, len(names))
        parts[names[schedule.case_index]] = _interrupted(not_begun, whole, names[culprit])
    alone = names if failed_at_the_end else [] if culprit is None else [names[culprit]]
    return Parts(parts.pop(names[schedule.case_index]), parts, frozenset(alone))


def _part(
    whole: Observation, observed: Observation, schedule: Schedule, index: int, cases_involved: int
) -> Observation:
    """Return the part of the case at `index`, which the work of the first `cases_involved` cases may have affected."""
    shortcuts = whole.provenance.shortcuts + ((OTHER_WORKLOADS,) if cases_involved > 1 else ())
    involved = replace(schedule, cases=schedule.cases[:cases_involved], case_index=index)
    return replace(
        whole,
        failure=None,
        read_backs=observed.read_backs,
        actions=observed.actions,
        outputs=observed.outputs,
        running_workload=observed.running_workload,
        provenance=replace(whole.provenance, shortcuts=shortcuts, schedule=involved, finished=()),
    )


def _interrupted(part: Observation, whole: Observation, culprit: str) -> Observation:
    message = f"this case shared its engine with {culprit}, and the engine did not end cleanly"
    cause = Cause(type=NEIGHBOUR_FAILED, message=message, phase="generate")
    # `running_workload` names the work that was in progress. If it were None, this failure would be taken for an
    # engine that started on the wrong platform, and the output would not be checked.
    return replace(
        part, failure=Failure(FailureKind.UNAVAILABLE, cause), running_workload=whole.running_workload or culprit
    )


@dataclass(frozen=True)
class SharedPart:
    built_by: str
    """The name of the case that built the engine."""
    observation: Observation


class SharedEngines:
    """The parts that later cases of this process can use in place of building an engine."""

    def __init__(self) -> None:
        self._clean: dict[tuple[str, str], SharedPart] = {}
        """The parts of engines that ended cleanly, by the engine's key and a digest of the work."""
        self._waiting: dict[str, list[SharedPart]] = {}
        """The parts that neighbours' engines ran for a case, by its name. Each may hold a failure that came only once,
        so that case is judged on them in turn, whichever cards it has."""
        self._alone: set[str] = set()
        """The names of the cases that must not share an engine again."""

    def keep(self, built_by: str, engine_key: str, parts: Parts, is_clean: bool) -> None:
        self._alone |= parts.must_run_alone
        for name, part in parts.of_neighbours.items():
            self._waiting.setdefault(name, []).append(SharedPart(built_by, part))
        for part in (parts.own, *parts.of_neighbours.values()) if is_clean else ():
            schedule = part.provenance.schedule
            assert schedule is not None
            if len(self._clean) >= MAX_KEPT:
                del self._clean[next(iter(self._clean))]
            self._clean[engine_key, digest(schedule.cases[schedule.case_index].work)] = SharedPart(built_by, part)

    def take(self, name: str, engine_key: str, work: Sequence[WorkloadSpec]) -> SharedPart | None:
        """Return the part that the case `name` can use. A part that waits for that very case is returned once."""
        if waiting := self._waiting.get(name):
            return waiting.pop(0)
        return self._clean.get((engine_key, digest(work)))

    def must_run_alone(self, name: str) -> bool:
        return name in self._alone

    def forget(self, shortcut: str) -> None:
        """Drop the parts that were made with a shortcut which has turned out to cause failures."""

        def is_unaffected(part: SharedPart) -> bool:
            return shortcut not in part.observation.provenance.shortcuts

        self._clean = {key: part for key, part in self._clean.items() if is_unaffected(part)}
        self._waiting = {name: list(filter(is_unaffected, parts)) for name, parts in self._waiting.items()}
