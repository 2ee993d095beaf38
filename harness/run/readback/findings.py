"""Turns the read-back of one engine into findings: fallbacks, unverified settings and evidence.

The read-back is what vLLM's workers report about what really ran. A fallback means that vLLM ran something other than
what was requested. A setting is unverified if nothing showed that it took effect. Evidence is the counts that a result
shows for information. A case is one test: one combination of a matrix's values. A workload is a set of requests and the
check of their output. A step is one forward pass of the engine.
"""

from __future__ import annotations

from collections.abc import Collection

from harness.child.protocol.engine import Platform, ResolvedConfig
from harness.child.protocol.readback import ReadBack
from harness.judging.findings import Findings
from harness.matrix.vocabulary import AUTO
from harness.results.record import Values
from harness.run.planning.plan import Plan
from harness.run.readback import arguments, dispatch, effective, evidence, kv_tokens, parallelism
from harness.run.readback.comparison import KV_LOAD, compare, requested


def of_engine(
    plan: Plan,
    platform: Platform,
    resolved: ResolvedConfig,
    read_back: ReadBack,
    proved: Values,
    exercised: Collection[str],
) -> Findings:
    """Compare what the case requested with what the engine's workers report.

    `proved` holds the values that only a workload can show, such as a hit of the prefix cache.
    `exercised` names the engine arguments whose features the case's finished workloads used.
    """
    ran = effective.of_engine(read_back, platform)
    built = evidence.of_build(read_back, platform, resolved)
    if not read_back.final:
        # The engine failed before its last workload ended. Its settings help to explain that, but nothing is gained by
        # calling any of them unverified.
        compared = compare(plan, ran)
        return Findings(
            requested=compared.requested, effective=compared.effective, fallbacks=compared.fallbacks, evidence=built
        )
    steps = dispatch.read(read_back, platform)
    missed = steps.missed if _steps_should_use_graphs(plan, ran, steps) else ()
    if _drafter_should_use_graphs(plan, ran, read_back) and dispatch.has_an_eager_drafter(read_back):
        missed += (dispatch.EAGER_DRAFTER,)
    if _replayed_unrequested_graphs(plan, read_back, steps):
        missed = (f"{dispatch.LINE}graphs were replayed, and the case asked for none",)
    ran |= proved | {"cudagraph_mode": steps.mode}
    tokens = kv_tokens.count(read_back) if KV_LOAD in requested(plan) else None
    ran[KV_LOAD] = bool(tokens["loaded"]) if tokens else None
    compared = compare(plan, ran) | parallelism.of_engine(plan, read_back)
    # An argument that is known to have been changed is reported as a fallback, and not as unverified too.
    changed = {line.partition(":")[0] for line in compared.fallbacks}
    unproven = arguments.unproven(plan.settings, read_back, ran, {*exercised, *proved})
    # A plugin's workers may not answer at all. Even a case that requests nothing then ran in an unknown way.
    unproven += [] if read_back.workers else ["workers"]
    return compared | Findings(
        fallbacks=missed,
        unverified=tuple(name for name in unproven if name not in changed),
        evidence=built | evidence.of_steps(read_back, steps) | ({"kv_tokens": tokens} if tokens else {}),
    )


def of_pair(decode: Findings, prefill: Findings) -> Findings:
    """Join the findings of a pair's two engines. The prefill engine's are marked with its role."""
    return decode | Findings(
        fallbacks=tuple(f"prefill engine: {line}" for line in prefill.fallbacks),
        unverified=tuple(f"prefill engine: {name}" for name in prefill.unverified),
        evidence={"prefill_engine": {"effective": prefill.effective, **prefill.evidence}},
    )


def _steps_should_use_graphs(plan: Plan, ran: Values, steps: dispatch.Dispatch) -> bool:
    """Whether a step that ran outside its graph is worth a fallback line."""
    mode = plan.engine.modes.cudagraph_mode
    # A plugin, such as vllm-mlu, may leave a graph mode in the configuration of an engine that has `enforce_eager`.
    if mode == "NONE" or ran.get("enforce_eager"):
        return False
    # If a mode was requested and no step used a graph, the line `cudagraph_mode: FULL -> NONE` already says so.
    return mode == AUTO or steps.mode != "NONE"


def _drafter_should_use_graphs(plan: Plan, ran: Values, read_back: ReadBack) -> bool:
    """Whether the target model ran in graphs, and the case asked neither of the two models to run eagerly."""
    drafter = plan.engine.arguments.get("speculative_config")
    is_eager = ran.get("enforce_eager") or (isinstance(drafter, dict) and drafter.get("enforce_eager"))
    return _replayed(read_back) and plan.engine.modes.cudagraph_mode != "NONE" and not is_eager


def _replayed(read_back: ReadBack) -> bool:
    return any(any(worker.activity.replays.values()) for worker in read_back.workers if worker.activity.replays)


def _replayed_unrequested_graphs(plan: Plan, read_back: ReadBack, steps: dispatch.Dispatch) -> bool:
    """Whether graphs were replayed in a case that asked for none, and no `cudagraph_mode` fallback reports that."""
    if not _replayed(read_back):
        return False
    mode = plan.engine.modes.cudagraph_mode
    if mode == "NONE":
        return steps.mode is None
    return mode == AUTO and bool(plan.settings.engine.get("enforce_eager"))
