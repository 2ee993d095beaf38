"""Calls the hooks of `harness.hookspecs` for one case. An error in one is never charged to the device."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Sequence
from typing import Any

import pytest
from pydantic import ValidationError

from harness.devices.protocol import Unit
from harness.errors import UserError
from harness.judging.failure import Absent, Failure, FailureKind, NoVerdict
from harness.matrix.cases.case import Case
from harness.matrix.schema.block import first_mistake
from harness.matrix.schema.settings import SCRIPT_KEYS, Settings, merge
from harness.results.record import CaseResult, Cause
from harness.run.recording.attachments import Attachments
from harness.run.reserving.hooks import CaseHooks

# With other values for these, the case would be another kind of case under the same id.
_FIXED = SCRIPT_KEYS | {"stage"}


def amended(config: pytest.Config, case: Case) -> Case:
    """The case with the settings that hooks give it. Raises `UserError`, as for a bad matrix."""
    name = "pytest_matrix_case_settings"
    try:
        # pytest calls the most specific conftest first, and that one should win.
        layers = [Settings.model_validate(dict(layer)).given() for layer in reversed(_call(config, name, case=case))]
    except ValidationError as error:
        raise UserError(f"{name}, for {case.name}: {first_mistake(error)}") from None
    except (NoVerdict, TypeError, ValueError) as error:
        raise UserError(f"{name}, for {case.name}: {error}") from None
    amendment = merge(*layers)
    if fixed := sorted(_FIXED & amendment.keys()):
        raise UserError(f"{name}, for {case.name}: only a matrix can set {fixed[0]!r}")
    return dataclasses.replace(case, amendment=amendment) if amendment else case


def obstacle(config: pytest.Config, case: Case) -> Failure | None:
    try:
        reason = _call(config, "pytest_matrix_case_skip", may_skip=True, case=case)
    except NoVerdict as none:
        return none.failure
    return Failure(FailureKind.ABSENT, reason=str(reason)) if reason else None


class UserHooks(CaseHooks):
    def __init__(self, config: pytest.Config, case: Case) -> None:
        self._config = config
        self._case = case
        self._has_begun = False
        self.prepares_units = bool(config.hook.pytest_matrix_case_setup.get_hookimpls())
        self.attachments = Attachments()
        self.late_failure: Failure | None = None

    def before(self, units: Sequence[Unit]) -> None:
        is_first, self._has_begun = not self._has_begun, True
        self._call("pytest_matrix_case_setup", may_skip=is_first, units=units)

    def after(self, units: Sequence[Unit]) -> None:
        self._call_late("pytest_matrix_case_teardown", units=units)

    def result(self, record: CaseResult) -> None:
        self._call_late("pytest_matrix_case_result", result=record.model_copy(deep=True))

    def _call_late(self, name: str, **arguments: Any) -> None:
        """An engine has run by now, and its verdict must not be lost."""
        try:
            self._call(name, **arguments)
        except NoVerdict as none:
            self.late_failure = self.late_failure or none.failure

    def _call(self, name: str, **arguments: Any) -> None:
        _call(self._config, name, case=self._case, attach=self.attachments, **arguments)


def _call(config: pytest.Config, name: str, may_skip: bool = False, **arguments: Any) -> Any:
    """Raises `NoVerdict`. A skip after an engine has run would hide its failure."""
    try:
        return getattr(config.hook, name)(**arguments)
    except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
        if may_skip and isinstance(error, pytest.skip.Exception):
            raise Absent(str(error)) from None
        message = f"{name} raised {type(error).__name__}: {error}"
        frames = "".join(traceback.format_tb(error.__traceback__))
        cause = Cause(type="HookFailed", message=message, phase="hook", traceback=frames)
        raise NoVerdict(Failure(FailureKind.INTERNAL, cause)) from None
