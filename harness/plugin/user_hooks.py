"""Calls the user's implementations of the hooks in `harness.hookspecs`.

Every call has a deadline. A hook that raises or runs too long is never blamed on the device, and never replaces a
failure that the case already has.

A case is one test: one combination of a matrix's values. Its units are the cards or chips that it has to itself.
`NoVerdict` is the exception that ends a case without testing it, as skipped, `blocked` (it could not be tested) or
`not_run`. The budget is the time limit of the whole run, from `--matrix-budget`.
"""

from __future__ import annotations

import dataclasses
import math
import os
import time
import traceback
from collections.abc import Sequence
from typing import Any

import pytest
from pydantic import ValidationError

from harness.devices.protocol import Unit
from harness.errors import UserError
from harness.judging.failure import Failure, FailureKind, NoVerdict, RequirementNotMet
from harness.matrix.cases.case import Case
from harness.matrix.schema.block import all_mistakes
from harness.matrix.schema.settings import CONTRACT_KEYS, Settings, Timeouts, merge
from harness.plugin.hook_deadline import HookTimeout, call_with_deadline
from harness.results.record import CaseResult, Cause
from harness.run.process.clock import CUT_OFF
from harness.run.recording.attachments import Attachments
from harness.run.reserving.hooks import CaseHooks

GRACE_SECONDS = 5.0
"""The time that all hooks together may take after the end of the budget, such as to reset the last device."""
# These settings choose whether a case builds an engine, only resolves its configuration, or calls a function. A hook
# that changed one would make it a different test under the same id.
_ONLY_IN_A_MATRIX = CONTRACT_KEYS | {"stage"}


class HookCaller:
    """Calls hooks for all the cases of one pytest process, and keeps them within the run's time budget."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        budget = config.option.matrix_budget
        self.budget_end: float = math.inf if budget is None else time.monotonic() + budget
        """On the monotonic clock. After collection, `Executor` replaces this estimate with the main process's value."""
        self._grace_left = GRACE_SECONDS
        # pytest captures standard error while a case runs, and what it has captured is lost if the process exits.
        self._stderr = os.dup(2)
        config.add_cleanup(lambda: os.close(self._stderr))

    def is_implemented(self, name: str) -> bool:
        return bool(getattr(self._config.hook, name).get_hookimpls())

    def with_settings(self, case: Case) -> Case:
        """The case with the settings that hooks give it. Bad settings raise `UserError`, as a bad matrix does."""
        name = "pytest_matrix_case_settings"
        try:
            answers = self.call(name, case) or ()
            # pytest calls the most specific conftest first, and its settings should win, so they are merged last.
            layers = [Settings.model_validate(dict(answer)).as_written() for answer in reversed(answers)]
        except ValidationError as error:
            raise UserError(f"{name}, for {case.name}: {all_mistakes(error)[0]}") from None
        except (NoVerdict, TypeError, ValueError) as error:
            raise UserError(f"{name}, for {case.name}: {error}") from None
        hook_settings = merge(*layers)
        if refused := sorted(_ONLY_IN_A_MATRIX & hook_settings.keys()):
            raise UserError(f"{name}, for {case.name}: only a matrix can set {refused[0]!r}")
        return dataclasses.replace(case, hook_settings=hook_settings) if hook_settings else case

    def why_not_run(self, case: Case) -> Failure | None:
        """The skip hook's reason to skip the case, or that hook's own error. None means that the case may run."""
        try:
            reason = self.call("pytest_matrix_case_skip", case, may_skip=True)
        except NoVerdict as stopped:
            return stopped.failure
        return Failure(FailureKind.ABSENT, reason=str(reason)) if reason else None

    def call(self, name: str, case: Case, may_skip: bool = False, budget_share: float = 1, **arguments: Any) -> Any:
        """Call every implementation of one hook. Raises `NoVerdict` if one of them raises or runs too long.

        They may take the case's `timeouts.hook`, but no more than `budget_share` of the time left in the budget.
        `pytest.skip` counts as an error unless `may_skip` is set, since a skip after an engine could hide its failure.
        """
        if not self.is_implemented(name):
            return None
        start = time.monotonic()
        timeout = case.as_written().get("timeouts", {}).get("hook", Timeouts().hook)
        seconds = min(timeout, max(budget_share * (self.budget_end - start), self._grace_left))
        if seconds <= 0:
            raise _over_budget(f"{name} was not called, because the time budget was spent")

        def explain_exit() -> None:
            message = f"{name} passed its deadline of {seconds:.0f} s in {case.name}, and cannot be interrupted"
            os.write(self._stderr, f"\nvllm-matrix: {message}. --matrix-resume runs the remaining cases.\n".encode())

        try:
            return call_with_deadline(
                lambda: getattr(self._config.hook, name)(case=case, **arguments), seconds, explain_exit
            )
        except HookTimeout as error:
            if seconds < timeout:
                raise _over_budget(f"{name} was cut off by the time budget after {seconds:.0f} s", error) from None
            message = f"{name} did not return within {timeout:g} s; if it needs longer, raise 'timeouts: hook'"
            raise _hook_failed(message, error) from None
        except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
            if may_skip and isinstance(error, pytest.skip.Exception):
                raise RequirementNotMet(str(error)) from None
            raise _hook_failed(f"{name} raised {type(error).__name__}: {error}", error) from None
        finally:
            self._grace_left -= max(0, time.monotonic() - max(start, self.budget_end))


class UserHooks(CaseHooks):
    """The setup, teardown and result hooks of one case."""

    def __init__(self, caller: HookCaller, case: Case) -> None:
        self._caller = caller
        self._case = case
        self._has_begun = False
        self.prepares_units = caller.is_implemented("pytest_matrix_case_setup")
        self.attachments = Attachments()
        self.late_failure: Failure | None = None
        """The first error of a teardown or result hook. It is not raised, because that would discard the result."""

    def before(self, units: Sequence[Unit]) -> None:
        # A retry calls the hook again. Only the first call may skip the case, since a later skip could hide a failure.
        is_first, self._has_begun = not self._has_begun, True
        self._caller.call(
            "pytest_matrix_case_setup", self._case, may_skip=is_first, units=units, attach=self.attachments
        )

    def after(self, units: Sequence[Unit]) -> None:
        # The engine's output is checked after the teardown, so a teardown that hangs must leave some time for that.
        self._call_late("pytest_matrix_case_teardown", budget_share=0.5, units=units)

    def result(self, record: CaseResult) -> None:
        self._call_late("pytest_matrix_case_result", result=record.model_copy(deep=True))

    def _call_late(self, name: str, **arguments: Any) -> None:
        try:
            self._caller.call(name, self._case, attach=self.attachments, **arguments)
        except NoVerdict as stopped:
            self.late_failure = self.late_failure or stopped.failure


def _hook_failed(message: str, error: BaseException) -> NoVerdict:
    """The case is `blocked`."""
    cause = Cause(type="HookFailed", message=message, phase="hook", traceback=_frames(error))
    return NoVerdict(Failure(FailureKind.INTERNAL, cause))


def _over_budget(message: str, error: BaseException | None = None) -> NoVerdict:
    """The case is `not_run`, like any other that the budget cuts off."""
    cause = Cause(type=CUT_OFF, message=message, phase="hook", traceback=_frames(error))
    return NoVerdict(Failure(FailureKind.UNFINISHED, cause, message))


def _frames(error: BaseException | None) -> str:
    return "".join(traceback.format_tb(error.__traceback__)) if error else ""
