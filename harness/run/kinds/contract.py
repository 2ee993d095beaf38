"""A contract case: a test that calls a plugin's code and checks the results, without building an engine.

This module turns the case's settings into a job, the task of a child process (`child.jobs.contract`), and checks that
job's `ContractReport`. docs/reference/plugins.md explains the settings.

A refusal is an error that the plugin raises on purpose. A fallback means that it chose something other than what was
requested. A stub stands in for a module or attribute. A fork server is a process that does the imports once, and is
then forked for each case.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import cast

from harness.child.protocol import contract as protocol
from harness.child.protocol.contract import ContractImports, ContractJob, ContractReport, StubSpec, ValueToRead
from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings, WrongOutput
from harness.matrix.schema.contract import ContractCall, FollowUpCall, StubSettings, names, references
from harness.results.record import Values
from harness.run.context import Context
from harness.run.kinds.contract_checks import differences
from harness.run.kinds.invalid_arguments import invalid_argument
from harness.run.kinds.protocol import Services, logged
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan
from harness.run.readback import effective
from harness.run.readback.comparison import compare
from harness.run.reserving.reservation import Needs, Reservation


class ContractCase:
    """The methods are those of `kinds.protocol.CaseKind`."""

    def __init__(self, context: Context, services: Services) -> None:
        self._context = context
        self._plan = context.plan
        self._settings = context.plan.settings
        self._reuse_level = services.reuse_level
        """Its `ask` runs a job in a new or forked child process, and returns what that process reported."""
        # A case that sets `contract: true` runs without the hardware. Any other reserves its cards (`UNITS`).
        # With `stage: call` it runs a function that may use the cards, so it also waits until their memory is free.
        on_hardware = Needs.MEMORY if self._settings.stage == "call" else Needs.UNITS
        self.needs = Needs.NOTHING if self._settings.contract else on_hardware

    @staticmethod
    def suits(context: Context) -> bool:
        return context.plan.settings.is_contract_case()

    def observe(self, reservation: Reservation) -> Observation:
        job = self._job()
        return self._reuse_level.ask(self._context, reservation, job, job.imports)

    def judge(self, observation: Observation) -> Findings:
        failure, seen = observation.failure, observation.contract_report
        if self._plan.unmet:  # A required package is missing or has the wrong version, so the case is skipped.
            return Findings(unjudged=Failure(FailureKind.ABSENT, reason=self._plan.unmet))
        # `unjudged` says why the case can neither pass nor fail: here, a mistake in its engine arguments.
        if (invalid := invalid_argument(self._plan, observation)).unjudged:
            return invalid
        # The checks also apply after a refusal, because they may be about the error or about what was logged.
        if seen is None or (failure and failure.kind is not FailureKind.REFUSAL):
            return Findings()
        found = {each.path: each.value for each in seen.values if not each.error}
        findings = Findings(evidence=cast(Values, found), wrong=self._mismatch(seen, failure))
        if not failure:
            # Compare the requested settings with the values in the configuration that vLLM resolved.
            findings |= compare(
                self._plan, effective.of_configuration(seen.configuration) if seen.configuration else {}
            )
        # `logged` turns each of these log lines into a fallback.
        return findings | logged(*self._logged_fallbacks(seen, observation))

    def _mismatch(self, seen: ContractReport, refusal: Failure | None) -> WrongOutput | None:
        """Return a cause that lists each of the case's checks that failed, or None if all passed."""
        found = list(differences(self._settings.check, seen))
        if not found:
            return None
        if refusal and refusal.cause:
            found.append(f"it refused with {refusal.cause.type}: {refusal.cause.message}")
        return WrongOutput("; ".join(found), type="Mismatch", phase="check")

    def _logged_fallbacks(self, seen: ContractReport, observation: Observation) -> list[str]:
        """Return the first line that matches each pattern of `fallback_logs`.

        The call's own log records are searched first, because they have no prefix with a time and a process id.
        """
        lines = [*(line for _, line in seen.logs), *observation.logged_fallbacks]
        firsts = (next((line for line in lines if re.search(p, line)), None) for p in self._settings.fallback_logs)
        return [line for line in firsts if line is not None]

    def _job(self) -> ContractJob:
        plan, settings = self._plan, self._settings
        return ContractJob(
            imports=_imports(plan),
            platform=plan.hardware.device.platform,
            import_only=plan.unmet is not None,
            # `names_used` has each `$name` in the settings. For `$config`, the child must create a `VllmConfig`.
            configures="config" in settings.names_used(),
            arguments=self._context.models.engine,
            modes=plan.engine.modes,  # The requested attention backend, graph mode and compilation mode.
            late_env=settings.late.env,  # The `late` settings are applied after the imports.
            late_stubs=_stubs(settings.late.stubs),
            prepare={name: _call(call) for name, call in settings.prepare.items()},
            assign=settings.assign,  # New values for attributes, set before the call.
            call=_call(settings.call) if settings.call else None,
            then={name: _call(call) for name, call in settings.then.items()},
            values=[
                # `needs` has each `$name` that must exist before the value can be read.
                ValueToRead(path, expected, needs=sorted(names(references([f"${path}", expected]))))
                for path, expected in settings.check.values.items()
            ],
            fallback_logs=settings.fallback_logs,
            variables=list(settings.check.env),
        )


def _imports(plan: Plan) -> ContractImports:
    """Return what to import before the call. Cases with the same imports and environment share a fork server."""
    settings = plan.settings
    needs_vllm = bool(settings.names_used() & {"platform", "config"} or plan.unmet)
    target = (settings.call and settings.call.target) or ""
    module, names_a_module, _ = target.removeprefix("$").partition(":")
    package = module.partition(".")[0]
    # A module that is quick to import, or imported anyway, is left out. Then more cases can share a server.
    is_cheap = package in sys.stdlib_module_names or (needs_vllm and package in ("vllm", "torch"))
    return ContractImports(_stubs(settings.stubs), needs_vllm, module if names_a_module and not is_cheap else None)


def _call(call: ContractCall) -> protocol.CallSpec:
    """`within` is a context manager to make the call in. `unless_fallback` skips the call after a logged fallback."""
    unless_fallback = isinstance(call, FollowUpCall) and call.unless_fallback
    return protocol.CallSpec(call.target, call.args, call.kwargs, call.within, unless_fallback)


def _stubs(stubs: Mapping[str, StubSettings]) -> dict[str, StubSpec]:
    return {name: _stub(stub) for name, stub in stubs.items()}


def _stub(stub: StubSettings) -> StubSpec:
    return StubSpec(
        missing=stub.missing,
        is_value="value" in stub.model_fields_set,
        value=stub.value,
        returns=stub.returns,
        makes=_stub(stub.makes) if stub.makes else None,  # A call returns this other stub, and not plain data.
        raises=stub.raises.type if stub.raises else None,
        message=stub.raises.message if stub.raises else "",
        has=_stubs(stub.has),  # The stub's attributes.
    )
