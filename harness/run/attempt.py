"""One try at a case, from its plan to its record: reserve, observe, judge, decide."""

from __future__ import annotations

import time
from dataclasses import replace
from datetime import datetime, timezone

from harness.errors import UserError
from harness.judging.failure import NoVerdict
from harness.judging.findings import Findings
from harness.results.record import CaseResult
from harness.run.context import Context
from harness.run.diagnosis.doctor import Doctor
from harness.run.kinds.config import ConfigCase
from harness.run.kinds.contract import ContractCase
from harness.run.kinds.engine import EngineCase
from harness.run.kinds.protocol import CaseKind, Services, internal_error
from harness.run.observing.observation import Observation
from harness.run.observing.observe import WRONG_PLATFORM
from harness.run.process.clock import OverBudget
from harness.run.recording import records
from harness.run.recording.attempts import AttemptResult
from harness.run.reproducer.details import AttemptDetails
from harness.run.reserving.reservation import MemoryReadings, reserved
from harness.run.reuse import compile_cache

KINDS: tuple[type[CaseKind], ...] = (ContractCase, ConfigCase, EngineCase)
"""A case is of the first that suits it."""


def attempt(planned: CaseResult, context: Context, services: Services) -> AttemptResult:
    """`planned` has what is known of the case before it runs. Raises `OverBudget` between engines."""
    started, start = datetime.now(timezone.utc), time.monotonic()
    observation, memory = Observation(), MemoryReadings()

    def before_teardown(observation: Observation, memory: MemoryReadings) -> None:
        # A crash, a hang or a leak is known by now. But if the engine ran several cells, it may be another cell's.
        schedule = observation.provenance.schedule
        if not (schedule and len(schedule.cells) > 1):
            context.keep_failure(records.completed(planned, observation, memory, Findings()))

    try:
        context.host_lock.acquire_shared()
        kind = next(kind for kind in KINDS if kind.suits(context))(context, services)
        observation, memory = reserved(context, kind.needs, kind.observe, before_teardown)
        observation = services.layer.own_part(context, observation, memory)
        observation = _explained(observation, context, services.doctor)
        findings = kind.judge(observation)
        if findings.wrong and observation.provenance.compile_cache:
            compile_cache.drop(observation.provenance.compile_cache)
        context.host_lock.wait_for_background_work()
    except NoVerdict as none:
        findings = Findings(unjudged=none.failure)
    except (OverBudget, UserError, OSError):  # These end more than this case.
        raise
    except Exception as error:
        findings = Findings(unjudged=internal_error(error, context.clock.phase))
    finally:
        context.host_lock.release()
    record = records.completed(planned, observation, memory, findings)
    record.started, record.duration = started, round(time.monotonic() - start, 3)
    record.phases = context.clock.take()
    context.keep_failure(record)
    return AttemptResult(
        record, context.log.text(), AttemptDetails(context.plan, context.models, observation, findings)
    )


def interim(planned: CaseResult, context: Context, services: Services, observation: Observation) -> AttemptResult:
    """The verdict on an engine's latest work, while that engine waits for more."""
    findings = EngineCase(context, services).judge(observation)
    record = records.completed(planned, observation, MemoryReadings(), findings)
    return AttemptResult(record, "", AttemptDetails(context.plan, context.models, observation, findings))


def _explained(observation: Observation, context: Context, doctor: Doctor) -> Observation:
    """vLLM passes over a platform plugin that fails to register, and says nothing. That error is the better cause."""
    failure = observation.failure
    if not (failure and failure.cause and failure.cause.type == WRONG_PLATFORM):
        return observation
    hidden = doctor.unregistered(context.plan.packages, context.plan.environment(), context.clock)
    return replace(observation, failure=replace(failure, cause=hidden or failure.cause))
