"""Fills in a case's record as the case is selected, planned, given its model, and run.

A case is one test: one combination of a matrix's values. Its record is the result that is stored for it. `decide` gives
the status, from the failure that ended the child process, the `Findings` of checking its output, and any leak of device
memory.
"""

from __future__ import annotations

from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.matrix.cases.case import Case
from harness.matrix.schema.settings import stubbed
from harness.matrix.vocabulary import FAILING, WORKING, Status
from harness.models import FetchedModels
from harness.models.description import describe
from harness.results.reading import has_verdict, is_red
from harness.results.record import CaseResult, Judgement, Speed
from harness.run.deciding.status import decide
from harness.run.observing.observation import Observation
from harness.run.planning.plan import ROLES, Plan
from harness.run.planning.roles import connector_of
from harness.run.readback.comparison import requested
from harness.run.recording.single_case_matrix import single_case_matrix
from harness.run.reserving.reservation import MemoryReadings

_INTERRUPTED = Failure(FailureKind.UNFINISHED, reason="interrupted: the run ended before this case did")


def blank(case: Case) -> CaseResult:
    """Return the record of a case that has not run. Its status is `not_run`."""
    given = case.as_written()
    return CaseResult(
        matrix=case.matrix.name,
        id=case.id,
        axes=case.axes,
        stage=given.get("stage", "generate"),  # Whether it generates, only resolves a config, or calls a function.
        contract=given.get("contract", False),  # Whether it runs a plugin's code without the hardware.
        stubs=stubbed(given),  # The modules and attributes that the matrix replaces with fakes.
        requested=dict(case.modes(given.get("engine", {}))),  # The attention backend, graph and compilation modes.
        **vars(decide(_INTERRUPTED, Findings(), leak=None)),
    )


def planned(record: CaseResult, plan: Plan) -> CaseResult:
    """Return the record with the model, the requested values and the environment variables of the plan."""
    variables = plan.engine.variables | plan.settings.late.env  # The `late` ones are set after the imports.
    update: dict[str, object] = {
        "model": plan.model or None,
        "requested": requested(plan),
        "env": {name: value for name, value in variables.items() if value is not None},
        "simulated": any(unit.simulated for unit in plan.units),  # A unit is one card or chip.
    }
    if connector := connector_of(plan.engine.arguments):
        transfer = {"connector": connector, "roles": [*reversed(ROLES)] if plan.prefill else []}
        update["evidence"] = {"kv_transfer": transfer}
    return record.model_copy(update=update)


def fetched(record: CaseResult, plan: Plan, models: FetchedModels) -> CaseResult:
    """Return the record with what is known once the case's models are on disk."""
    # `settings` is a matrix with only this case, from which it can be run again.
    update = {"revisions": models.revisions, "arguments": models.engine, "settings": single_case_matrix(plan, models)}
    return record.model_copy(update=update | {"evidence": record.evidence | describe(str(models.engine.get("model")))})


def stopped(record: CaseResult, failure: Failure) -> CaseResult:
    """Return the record of a case that `failure` stopped before it started a child process."""
    return completed(record, Observation(failure), MemoryReadings(), Findings())


def status_of(failure: Failure) -> Status:
    return decide(failure, Findings(), leak=None).status


def after_hook_error(record: CaseResult, failure: Failure) -> CaseResult:
    """A finished record, after a teardown or result hook raised or ran too long. A failure in the record stays."""
    over_budget = failure.kind is FailureKind.UNFINISHED
    # `is_red`: the case fails the run. `FAILING` also covers an expected failure, which does not fail the run.
    # `has_verdict`: the case was really tested, and not blocked, skipped or left unrun.
    if is_red(record) or record.status in FAILING or (over_budget and not has_verdict(record)):
        said = failure.cause.message if failure.cause else None
        return record.model_copy(update={"evidence": record.evidence | {"hook_error": said}})
    left_out = "budget" if over_budget else None  # Why the case was not run: the whole run's time was up.
    return record.model_copy(update={**vars(decide(failure, Findings(), leak=None)), "left_out": left_out})


def timed_out(record: CaseResult) -> CaseResult:
    """Return the record of a case that the time limit for one case cut off, with the status `timeout`.

    The end of the whole run's time budget says nothing about a case, but exceeding the limit for one case is a failure.
    """
    assert record.cause is not None
    failure = Failure(FailureKind.HANG, record.cause.model_copy(update={"type": "Timeout"}))
    return record.model_copy(update={**vars(decide(failure, Findings(), leak=None)), "left_out": None})


def completed(record: CaseResult, observation: Observation, memory: MemoryReadings, findings: Findings) -> CaseResult:
    """Return the record with the status and all that one attempt found."""
    decision = decide(observation.failure, findings, memory.leak)
    # If a card disappeared during the case, the hardware is to blame for any failure.
    if memory.lost and decision.status not in WORKING:
        decision = decide(memory.lost, Findings(), leak=None)
    leak = memory.leak or findings.leak
    # A case that builds no engine, and only calls a plugin's code, has its arguments in `contract_report`.
    reported = observation.engine_arguments or observation.contract_report
    update = {
        **vars(decision),
        "left_out": "budget" if decision.status == "not_run" else None,
        "requested": findings.requested or record.requested,
        "effective": findings.effective or record.effective,  # The values that really ran.
        "fallbacks": list(findings.fallbacks),  # Each thing that ran differently from how it was requested.
        "unverified": list(findings.unverified),  # What was requested, and not seen to work.
        # How far the output was from that of a trusted model.
        "judgement": Judgement.model_validate(findings.judgement) if findings.judgement else None,
        "workloads": list(findings.workloads),  # The names of the sets of requests that ran to their end.
        "speed": Speed.model_validate(findings.speed) if findings.speed else None,
        "steps_not_run": findings.steps_not_run,  # Each group of requests that did not run in full, and why.
        # A leak is still shown if a more serious failure decided the status.
        "evidence": record.evidence
        | findings.evidence
        | ({"leak": leak} if leak and decision.status != "leaked" else {}),
        "arguments": (reported and reported.arguments) or record.arguments,
        "memory": list(memory.uses),
        "gate": memory.not_applied,  # Why the "memory gate", a check before and after the case, could not run.
        "shortcuts": list(observation.provenance.shortcuts),  # What saved time, such as a forked process.
        "shared_with": observation.provenance.shared_with,  # The other case that built this engine, if any.
    }
    return record.model_copy(update=update)
