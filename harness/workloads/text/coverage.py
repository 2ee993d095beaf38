"""Checks that each step brought about the situation that it was planned for. Right output does not show that.

A step of the workload is a named group of requests, such as `PADDED`. An engine step is one forward pass, and
`trial.steps` has those that vLLM's workers ran. A graph is a captured CUDA graph. In `Findings`, `effective` has what
really happened to a setting, and `steps_not_run` reports what could not be verified, with the reason.
"""

from __future__ import annotations

from harness import Findings, Transcript, Trial, step_kind

from .plan import BATCH_SIZE, CACHED, GRAPH_CHUNK, GRAPH_MIXED, GRAPH_PREFILL, MIXED, PADDED, PREEMPTED

# The kind of engine step that each of these steps of the workload aims at.
TARGET_KINDS = {GRAPH_PREFILL: "prefill", GRAPH_CHUNK: "later_chunk", GRAPH_MIXED: "mixed"}


def judge_coverage(transcript: Transcript, trial: Trial) -> Findings:
    steps_not_run = _missed_targets(transcript, trial) | transcript.steps_not_run
    effective: dict[str, bool | None] = {}

    outputs = [output for batch in transcript.of_step(CACHED).batches for output in batch.outputs]
    cached = max((output.cached_tokens for output in outputs if output.cached_tokens is not None), default=None)
    if cached == 0:
        effective["enable_prefix_caching"] = False
        steps_not_run[CACHED] = "the repeated prompt did not hit the cache"

    if PREEMPTED not in transcript.steps_not_run:
        counts = [batch.counts.preemptions for batch in transcript.batches if batch.counts.preemptions is not None]
        effective["preemption"] = any(counts) if counts else None
    return Findings(effective=effective, evidence={"cached_tokens": cached}, steps_not_run=steps_not_run)


def _missed_targets(transcript: Transcript, trial: Trial) -> dict[str, str]:
    """The steps of the workload for which the workers show no engine step of the planned kind."""
    engine_steps, configured = trial.steps, trial.configuration
    # In a pair, one engine has the prefills and the other the decodes, and requests arrive as their caches do.
    if not engine_steps or trial.settings.roles:
        return {}
    missed = {}
    largest, planned = max(step.requests for step in engine_steps), min(BATCH_SIZE, configured.max_num_seqs)
    if largest < planned:
        missed[PADDED] = f"at most {largest} of {planned} requests ran at once"
    # Without chunked prefill, some schedulers never put a prefill and a decode into one step.
    can_mix = configured.enable_chunked_prefill and configured.max_num_seqs > 1
    if can_mix and not any(0 < step.prefills < step.requests for step in engine_steps):
        missed[MIXED] = "no step had a decode beside a prefill"
    # An engine step with one token for each request may have used a decode's graph, so it is left out.
    kinds = {step_kind(step, configured.graphs) for step in engine_steps if step.tokens > step.requests}
    for name, kind in TARGET_KINDS.items():
        if not transcript.of_step(name).batches or (name == GRAPH_MIXED and not can_mix):
            continue
        if kind not in kinds:
            missed[name] = "no such step filled a graph exactly"
        elif f"padded_{kind}" not in kinds:
            missed[name] = "no such step was padded to a graph"
    return missed
