"""All that the read-back of one engine says of a case."""

from __future__ import annotations

from collections.abc import Collection

from harness.child.protocol.engine import Platform, ReadBack, Resolved
from harness.judging.findings import Findings
from harness.matrix.vocabulary import AUTO
from harness.results.record import Values
from harness.run.planning.plan import Plan
from harness.run.readback import arguments, dispatch, effective, evidence
from harness.run.readback.comparison import compare


def of_engine(
    plan: Plan, platform: Platform, resolved: Resolved, read_back: ReadBack, proved: Values, exercised: Collection[str]
) -> Findings:
    """Compare what the case requested with what the engine's workers report.

    `proved` holds the values that only a workload can show, such as a hit of the prefix cache.
    `exercised` names the engine arguments whose features the case's finished workloads used.
    """
    ran = effective.of_engine(read_back, platform)
    built = evidence.of_build(read_back, platform, resolved)
    if not read_back.final:
        # The engine has failed. What it was built as tells why, and what is unknown is no further complaint.
        compared = compare(plan, ran)
        return Findings(
            requested=compared.requested, effective=compared.effective, fallbacks=compared.fallbacks, evidence=built
        )
    steps = dispatch.read(read_back, platform)
    missed = steps.missed if _graphs_were_wanted(plan, ran, steps) else ()
    if _replayed_unasked(plan, read_back, steps):
        missed = (f"{dispatch.LINE}graphs were replayed, and the case asked for none",)
    compared = compare(plan, ran | proved | {"cudagraph_mode": steps.mode})
    return compared | Findings(
        fallbacks=missed,
        unverified=arguments.unproven(plan.settings.engine, exercised),
        evidence=built | evidence.of_steps(read_back, steps),
    )


def _graphs_were_wanted(plan: Plan, ran: Values, steps: dispatch.Dispatch) -> bool:
    """Whether steps outside their graphs are news. vllm-mlu leaves a graph mode configured in an eager engine."""
    asked = plan.modes.cudagraph_mode
    if asked == "NONE" or ran.get("enforce_eager"):
        return False
    # A requested mode that came to nothing has a line of its own.
    return asked == AUTO or steps.mode != "NONE"


def _replayed_unasked(plan: Plan, read_back: ReadBack, steps: dispatch.Dispatch) -> bool:
    """Whether a case that wants no graphs got some, and no change of its graph mode says so."""
    if not any(any(worker.activity.replays.values()) for worker in read_back.workers if worker.activity.replays):
        return False
    asked = plan.modes.cudagraph_mode
    if asked == "NONE":
        return steps.mode is None
    return asked == AUTO and bool(plan.settings.engine.get("enforce_eager"))
