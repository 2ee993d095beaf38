"""The part of the plugin that records cases and sums the run up: in the xdist controller, or in pytest itself."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.errors import UserError
from harness.matrix import sample
from harness.matrix.loader import SUFFIXES
from harness.plugin import link
from harness.plugin.collection import selected_devices
from harness.plugin.link import Message
from harness.plugin.recorder import PAGE, Recorder
from harness.plugin.scheduler import DeviceScheduling
from harness.plugin.screen import Screen
from harness.report import terminal
from harness.results import archive, diff, history, store
from harness.results.reading import has_verdict
from harness.results.record import CaseResult, Environment, MatrixInfo, Results
from harness.results.redact import Redactor
from harness.run.machine import user_environment


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config, option, here = config, config.option, config.invocation_params.dir
        budget = math.inf if option.matrix_budget is None else option.matrix_budget
        # Ending the last engine and writing the report take a moment too.
        self._budget_end = time.monotonic() + budget - min(budget / 20, 10)
        self._baseline = (
            archive.load_night(here / Path(option.matrix_baseline).expanduser()) if option.matrix_baseline else None
        )
        self._recorder = Recorder(
            here, option.matrix_report, option.matrix_resume, option.matrix_runner, self._baseline
        )
        self._earlier = [archive.load_night(here / Path(path).expanduser()) for path in option.matrix_history or ()]
        self._screen = Screen(config)
        self._lock = threading.RLock()
        self._stop: str | None = None
        self._plan_answer: Message = {}
        self._obstacles: dict[str, dict[str, str]] = {}
        self._nodeids: set[str] = set()
        self._changes: list[diff.Change] = []

    def ask(self, message: Message) -> Message:
        """Act on a message from whichever process runs cases."""
        handlers = {"plan": self._plan, "phase": self._phase, "finished": self._finished, "refuse": self._refuse}
        with self._lock:
            try:
                if self._stop is None:
                    return handlers[message["kind"]](message) or {}
            except UserError as error:
                self._stop = str(error)
            except OSError as error:
                self._stop = self._cannot_write(error)
            except Exception as error:  # On xdist's thread it would be lost, and the worker would wait for ever.
                self._stop = f"internal error: {error!r}"
                if "worker" not in message:
                    raise
            return {"stop": self._stop}

    def _cannot_write(self, error: OSError) -> str:
        resume = "; the finished cases are kept, and --matrix-resume runs the rest" if self._recorder.opened else ""
        return f"cannot write to {self._recorder.folder}: {error.strerror}{resume}"

    def _refuse(self, message: Message) -> None:
        raise UserError(message["why"])

    def _plan(self, message: Message) -> Message:
        environment = Environment.model_validate(message["environment"])
        obstacles = {case["nodeid"]: case["obstacle"] for case in message["cases"] if case["obstacle"]}
        self._obstacles[message.get("worker", "")] = obstacles
        if self._recorder.opened:
            self._recorder.add_environment(environment)
        else:
            self._plan_answer = self._open(message, environment)
        kept = {name: case.model_dump(mode="json") for name, case in self._recorder.kept.items()}
        return {**self._plan_answer, "kept": kept, "seconds_left": self._budget_end - time.monotonic()}

    def _open(self, message: Message, environment: Environment) -> Message:
        budgeted, spread = self._config.option.matrix_budget is not None, "worker" in message
        past = self._history() if budgeted or spread or self._config.option.matrix_sample else {}
        cases = {case["nodeid"]: CaseResult.model_validate(case["record"]) for case in message["cases"]}
        for case in cases.values():
            case.last_verdict = past.get(case.name)
        redactor = Redactor(user_environment())
        matrices = {name: redactor.record(MatrixInfo(**info)) for name, info in message["matrices"].items()}
        self._recorder.open(list(cases.values()), matrices, environment)
        self._nodeids = set(cases)
        key = history.most_useful if budgeted else history.longest
        return {
            "order": sorted(cases, key=lambda nodeid: key(cases[nodeid].last_verdict)) if past else list(cases),
            "durations": {name: last.duration for name, last in past.items()} if budgeted else {},
            "revisions": {name: at for case in self._recorder.kept.values() for name, at in case.revisions.items()},
        }

    def _history(self) -> history.History:
        runs = [*self._earlier, *filter(None, [self._baseline])]
        for folder in (self._recorder.latest, self._recorder.folder):
            with contextlib.suppress(UserError):
                runs.append(store.load(folder))
        return history.last_verdicts(runs)

    def _phase(self, message: Message) -> None:
        self._screen.phase(message.get("worker", ""), message["case"], message["phase"])
        self._recorder.flush()

    def _finished(self, message: Message) -> None:
        case = CaseResult.model_validate(message["record"])
        self._recorder.record(case, message["logs"])
        self._screen.finished(message.get("worker", ""), case, kept=case.name in self._recorder.kept)

    def pytest_sessionstart(self) -> None:
        self._screen.attach()
        # A CI service ends a job with SIGTERM. Treat it as Ctrl-C, so that the report is finished.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._config.add_cleanup(self._restore_sigterm)

    def _restore_sigterm(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A bad matrix is a usage error. Under xdist a collection error would let the others run, and exit 1."""
        if report.failed and report.nodeid.lower().endswith(SUFFIXES):
            raise pytest.UsageError(report.longreprtext)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        link.connect(node, self)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self._stop:
            raise pytest.UsageError(self._stop)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        with self._lock:
            self._screen.idle(node.gateway.id)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> DeviceScheduling | None:
        if config.getvalue("dist") == "each":
            raise pytest.UsageError("--dist each would give one case several results; run each machine by itself")
        if config.getvalue("dist") != "load":
            return None
        return DeviceScheduling(config, self._obstacles, lambda: self._plan_answer.get("order", []))

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        """Cases have lines of their own instead of dots, and a fallback is shown apart."""
        category, letter, word = yield
        if report.nodeid not in self._nodeids:
            return category, letter, word
        if category == "passed" and ("status", "fallback") in map(tuple, report.user_properties):
            word = "FALLBACK", {"yellow": True}
        return category, "", word

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._lock:
            self._screen.close()
            results, option = self._recorder.results, self._config.option
            interrupted = bool(self._stop and self._recorder.opened)
            if self._recorder.opened:
                results.problems = [self._stop] if self._stop else []
                if option.matrix_require:
                    results.problems += _unmet(results, selected_devices(self._config))
                if option.matrix_sample:
                    _state_coverage(results, option.matrix_seed)
                self._changes = diff.compare(self._baseline, results) if self._baseline else []
            self._stop = "the run has ended"
            try:
                self._recorder.finish()
            except OSError as error:
                results.problems = list(dict.fromkeys([*results.problems, self._cannot_write(error)]))
                interrupted = True
            failed = results.problems or any(change.regression for change in self._changes)
            if interrupted:
                session.exitstatus = pytest.ExitCode.INTERRUPTED
            elif failed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Our summary has each failure with its cause, so pytest need not list them first."""
        reports = [*terminalreporter.stats.get("failed", ()), *terminalreporter.stats.get("error", ())]
        recorded = sum(case.outcome in ("failed", "error") for case in self._recorder.results.cases)
        style = self._config.option.tbstyle
        if len(reports) <= recorded and all(report.nodeid in self._nodeids for report in reports):
            self._config.option.tbstyle = "no"
        yield
        self._config.option.tbstyle = style
        if self._recorder.opened:
            folder = self._recorder.folder
            here = self._config.invocation_params.dir
            shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
            self._screen.show(terminal.summary(self._recorder.results, shown, shown / PAGE, self._changes))


def _unmet(results: Results, devices: list[str]) -> list[str]:
    """What `--matrix-require` does not find."""
    problems = []
    for name in devices:
        found = [environment.devices[name] for environment in results.environments if name in environment.devices]
        if not found:
            problems.append(f"--matrix-require: no matrix has a case for {name}")
        elif all(device.state != "present" for device in found):
            problems.append(f"--matrix-require: {name} is {found[0].state}: {found[0].reason}")
    if not any(map(has_verdict, results.cases)):
        problems.append("--matrix-require: no case ran")
    return problems


def _state_coverage(results: Results, seed: str) -> None:
    """Count only cases with a verdict: a sampled case that was skipped covers nothing."""
    for name, info in results.matrices.items():
        if cases := [case for case in results.cases if case.matrix == name]:
            judged = [case.axes for case in cases if has_verdict(case)]
            covered, possible = len(sample.all_pairs(judged)), len(sample.all_pairs(case.axes for case in cases))
            info.coverage = (
                f"pairwise sample, seed {seed}: {len(judged):,} of {len(cases):,} cases have a verdict, "
                f"covering {covered:,} of {possible:,} pairs of axis values"
            )
