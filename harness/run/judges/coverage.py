"""Whether each step of the `text` workload did what it is there for. Right output does not show that."""

from __future__ import annotations

import dataclasses

from harness.child.workloads import text_plan
from harness.child.workloads.engine import Generated
from harness.judging.findings import Findings
from harness.results.record import Values
from harness.run.judges.protocol import Trial
from harness.run.readback import effective
from harness.run.readback.steps import kind_of

_KIND_AIMED_AT = {
    text_plan.GRAPH_PREFILL: "prefill",
    text_plan.GRAPH_CHUNK: "later_chunk",
    text_plan.GRAPH_MIXED: "mixed",
}


def judge(generated: Generated, trial: Trial) -> Findings:
    outputs = [output for call in generated.calls if call.step == text_plan.CACHED for output in call.outputs]
    cached = max((output.cached_tokens for output in outputs if output.cached_tokens is not None), default=None)
    not_run = _missed_points(generated, trial) | generated.not_run
    proved: Values = {}
    evidence: Values = {"cached_tokens": cached}
    if cached == 0:
        proved["enable_prefix_caching"] = False
        not_run[text_plan.CACHED] = "the repeated prompt did not hit the cache"
    if text_plan.PREEMPTED not in generated.not_run:
        proved["preemption"] = effective.happened(trial.read_back.counts.preemptions)
    if generated.limit:
        evidence["request_limit"] = dataclasses.asdict(generated.limit)
    return Findings(effective=proved, evidence=evidence, steps_not_run=not_run)


def _missed_points(generated: Generated, trial: Trial) -> dict[str, str]:
    steps = [step for worker in trial.read_back.workers for step in worker.activity.steps or ()]
    if not steps:
        return {}
    missed = {}
    largest = max(step.requests for step in steps)
    if largest < text_plan.BATCH:
        missed[text_plan.PADDED] = f"at most {largest} of {text_plan.BATCH} requests ran at once"
    if not any(0 < step.prefills < step.requests for step in steps):
        missed[text_plan.MIXED] = "no step had a decode beside a prefill"
    # A step with the shape of a decode may have taken a decode's graph.
    kinds = {kind_of(step, trial.configuration.graphs) for step in steps if step.tokens > step.requests}
    for name in dict.fromkeys(call.step for call in generated.calls if call.step in _KIND_AIMED_AT):
        kind = _KIND_AIMED_AT[name]
        if kind not in kinds:
            missed[name] = "no such step filled a graph exactly"
        elif f"padded_{kind}" not in kinds:
            missed[name] = "no such step was padded to a graph"
    return missed
