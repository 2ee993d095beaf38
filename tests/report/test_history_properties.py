"""Random fleets go through a short archive, and each report is checked against a plain log of every cell."""

import random
from collections import defaultdict
from dataclasses import dataclass

import pytest

from harness.report.content.report import Report
from harness.results import archive
from harness.results.diff import compare
from harness.results.merge import merge
from harness.results.record import Results
from tests.report.builders import case, crash, run, wrong

REGULARS, STAND_IN = ("a", "b"), "spare"
CASES = ("1", "2", "3")
PASS, FAILURES, UNTESTED = "pass", ("crash x", "crash y", "timeout", "wrong"), ("skipped", "sampled out", "deselected")


@dataclass
class Event:
    """What became of one case on one runner in one night. `absent` is a runner that did not report."""

    night: Results
    what: str
    vllm: str = ""


def result(dice, what, label):
    axes = {"n": label}
    if what == "wrong":
        return wrong(f"token {dice.random()}", *dice.sample(["decode", "prefill", "mixed"], 2), axes=axes)
    if what.startswith("crash"):
        return crash(f"{what} at {dice.random()}", axes)
    if what == "sampled out":
        return case("not_run", axes, left_out="sample")
    return case({PASS: "supported", "deselected": "supported"}.get(what, what), axes)


def verdicts(log):
    return [event for event in log if event.what in (PASS, *FAILURES)]


def has_stopped(log):
    """Whether the cell has gone untested since its last verdict, and not on purpose."""
    after = log[log.index(verdicts(log)[-1]) + 1 :] if verdicts(log) else []
    return any(event.what in ("skipped", "absent") for event in after)


class Fleet:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.vllm = dict.fromkeys((*REGULARS, STAND_IN), 0)
        self.logs = defaultdict(list)

    def nights(self, count):
        """Yields each night with what became of each cell in it. Some nights are followed by a rerun of one case."""
        dice = self.dice
        for number in range(count):
            online = [runner for runner in REGULARS if dice.random() < 0.7]
            if not online or (len(online) < len(REGULARS) and dice.random() < 0.5):
                online.append(STAND_IN)
            plan = {(runner, label): self._next(runner, label) for runner in online for label in CASES}
            plan[online[0], "1"] = dice.choice([PASS, *FAILURES])  # A night without any case is not archived.
            yield self._night(number, plan, REGULARS, others="absent")
            if dice.random() < 0.3:
                plan = {(online[0], label): "deselected" for label in CASES}
                plan[online[0], dice.choice(CASES[1:])] = dice.choice([PASS, *FAILURES])
                yield self._night(number + 0.3, plan, (), others="deselected")

    def _next(self, runner, label):
        known = verdicts(self.logs[runner, label])
        if known and self.dice.random() < 0.5:
            return known[-1].what
        return self.dice.choice([PASS, PASS, PASS, *FAILURES, *UNTESTED])

    def _night(self, time, plan, expected, others):
        runs = []
        for runner in dict.fromkeys(runner for runner, _ in plan):
            self.vllm[runner] += self.dice.choice([0, 0, 1, -1])
            cases = {label: result(self.dice, plan[runner, label], label) for label in CASES}
            deselected = [cases.pop(label) for label in CASES if plan[runner, label] == "deselected"]
            where = {"runner": runner, "gpu": runner.upper(), "vllm": str(self.vllm[runner])}
            runs.append(run(*cases.values(), deselected=deselected, night=time, **where))
        night = merge(runs, expected)
        cells = [(runner, label) for runner in self.vllm for label in CASES]
        return night, {cell: Event(night, plan.get(cell, others), str(self.vllm[cell[0]])) for cell in cells}


def regressions(logs, tonight):
    def returns(cell):
        log = logs[cell]
        return has_stopped(log) and log[-1].what in ("absent", "deselected") and verdicts([tonight[cell]])

    found = set()
    for (runner, label), event in tonight.items():
        log = logs[runner, label]
        if [each.what for each in verdicts(log)[-1:]] != [PASS]:
            continue
        is_relieved = runner == STAND_IN and any(returns((regular, label)) for regular in REGULARS)
        stops = event.what == "skipped" or (event.what == "absent" and not is_relieved)
        if event.what in FAILURES or (stops and not has_stopped(log)):
            found.add((runner, label))
    return found


def onset(log):
    """The first night of the last verdict's failure since the last pass, and how vLLM's version changed then."""
    known = verdicts(log)
    after_the_last_pass = max((at + 1 for at, event in enumerate(known) if event.what == PASS), default=0)
    at = next(at for at in range(after_the_last_pass, len(known)) if known[at].what == known[-1].what)
    return known[at].night.started, at == 0, tuple(version_change(known[at - 1], known[at])) if at else None


def version_change(old, new):
    return [f"vllm {old.vllm} → {new.vllm}"] if old.vllm != new.vllm else []


def reopened(results):
    return Results.model_validate_json(results.model_dump_json(exclude_defaults=True))


@pytest.mark.parametrize("seed", range(25))
def test_every_report_agrees_with_the_log_of_each_cell(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 1 + seed % 3)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    fleet, every_night = Fleet(seed), []
    for night, tonight in fleet.nights(12):
        kept = archive.Archive(tmp_path)
        report = Report([*kept.nights_before(night), night])
        kept.add(report.timeline.stored_tonight())
        every_night.append(night)

        found = {(change.runner, change.case.axes["n"]) for change in report.changes if change.regression}
        assert found == regressions(fleet.logs, tonight)
        described = sorted(change.describe() for change in report.changes)
        assert sorted(change.describe() for change in Report(every_night).changes) == described
        if report.baseline:
            stored = reopened(report.baseline), reopened(report.timeline.stored_tonight())
            assert sorted(change.describe() for change in compare(*stored)) == described

        for runner in report.runners:
            tested = [cell for cell, event in tonight.items() if cell[0] == runner.name and verdicts([event])]
            if all(verdicts(fleet.logs[cell]) for cell in tested) and tested:
                possible = [version_change(verdicts(fleet.logs[cell])[-1], tonight[cell]) for cell in tested]
                assert possible.count(runner.differences) == max(map(possible.count, possible))
            assert all(difference.startswith("vllm ") for difference in runner.differences)

        for cell, event in tonight.items():
            fleet.logs[cell].append(event)
        for entry in report.entries.values() if len(every_night) > 1 else ():
            log, start = fleet.logs[entry.runner, entry.case.axes["n"]], entry.failure_start
            assert (start is not None) == (log[-1].what in FAILURES)
            if start:
                began, is_first_verdict, changes = onset(log)
                since = report.timeline.name(began) + " or earlier" * is_first_verdict
                assert (start.since, start.changes) == (since, changes)
