"""Makes one attempt at a case: reserves its cards, observes its child process, judges the output, and records it.

A case is one test: one combination of a matrix's values. Its record is the result that is stored for it. To judge is to
check what the child process reported. The outcome of that is a `Findings`, whose `unjudged` says why no check was
possible.
"""

from __future__ import annotations

import time
from dataclasses import replace
from datetime import datetime, timezone

from harness.errors import UserError
from harness.judging.failure import NoVerdict
from harness.judging.findings import Findings
from harness.matrix.vocabulary import FAILING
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
from harness.run.references.choice import reference_needs_the_device
from harness.run.reproducer.details import AttemptDetails
from harness.run.reserving.reservation import MemoryReadings, reserved
from harness.run.reuse import compile_cache

KINDS: tuple[type[CaseKind], ...] = (ContractCase, ConfigCase, EngineCase)
"""A case has the first of these kinds that suits it."""


def attempt(planned: CaseResult, context: Context, services: Services) -> AttemptResult:
    """Make one attempt, and return a copy of the record `planned` with the attempt's results filled in.

    A failure of the engine, or a bug of the harness, becomes the record's status. This raises `OverBudget` if the time
    limit is reached while no engine is running and nothing has failed. It passes on a `UserError` or an `OSError`.
    """
    started, start = datetime.now(timezone.utc), time.monotonic()
    observation, memory = Observation(), MemoryReadings()

    def before_teardown(whole: Observation, memory: MemoryReadings) -> Observation:
        # If the engine also ran other cases' requests, keep only this case's part of what it did.
        part = services.reuse_level.part_for_case(context, whole, memory)
        # A crash, a hang or a leak is known by now. `keep_failure` stores a failed result at once.
        context.keep_failure(records.completed(planned, part, memory, Findings()))
        return part

    try:
        context.host_lock.acquire_shared()  # This waits while another case's engine is being timed.
        kind = next(kind for kind in KINDS if kind.suits(context))(context, services)
        # Call `kind.observe` with the cards reserved. `memory` has the readings of their memory before and after.
        observation, memory = reserved(context, kind.needs, kind.observe, before_teardown)
        observation = _with_plugin_error(observation, context, services.doctor)
        with services.transformers.used_by(context):
            # A failure leads to further attempts, and the next case should not come between those.
            is_clean = context.is_first_attempt and not (observation.failure or memory.leak or memory.lost)
            if is_clean and not reference_needs_the_device(context, services.transformers):
                context.turn.let_the_next_start()
            findings = kind.judge(observation)
            context.host_lock.wait_for_background_work()
        if findings.wrong and observation.provenance.compile_cache:
            compile_cache.drop(observation.provenance.compile_cache)  # It may hold the code that gave wrong output.
    except NoVerdict as no_verdict:  # The attempt cannot say anything about the device.
        findings = Findings(unjudged=no_verdict.failure)
    except OverBudget:
        findings = Findings()
        # There is no time left to judge the output. But a crash, a hang or a leak is a result without that.
        if records.completed(planned, observation, memory, findings).status not in FAILING:
            raise
    except (UserError, OSError):  # These stop the whole run.
        raise
    except Exception as error:
        findings = Findings(unjudged=internal_error(error, context.clock.phase))
    finally:
        context.host_lock.release()
    record = records.completed(planned, observation, memory, findings)
    record.started, record.duration = started, round(time.monotonic() - start, 3)
    record.phases = context.clock.take()  # The seconds spent in each phase, such as building the engine.
    context.keep_failure(record)
    return AttemptResult(
        record, context.log.text(), AttemptDetails(context.plan, context.models, observation, findings)
    )


def interim(planned: CaseResult, context: Context, services: Services, observation: Observation) -> AttemptResult:
    """Judge an engine's latest work while that engine is still running and waits for more."""
    findings = EngineCase(context, services).judge(observation)
    record = records.completed(planned, observation, MemoryReadings(), findings)
    return AttemptResult(record, "", AttemptDetails(context.plan, context.models, observation, findings))


def _with_plugin_error(observation: Observation, context: Context, doctor: Doctor) -> Observation:
    """If vLLM started on the wrong platform, look for a platform plugin whose error explains that.

    vLLM silently skips a platform plugin that raises as it registers.
    """
    failure = observation.failure
    if not (failure and failure.cause and failure.cause.type == WRONG_PLATFORM):
        return observation
    plugin_error = doctor.registration_error(context.plan.packages, context.plan.environment(), context.clock)
    return replace(observation, failure=replace(failure, cause=plugin_error or failure.cause))
