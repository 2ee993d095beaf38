"""Computes the counts that a result shows under `evidence`. A count that is unknown is None.

They are shown for information, and come from the read-back: what vLLM's workers report about what really ran. A step is
one forward pass of the engine.
"""

from __future__ import annotations

from typing import cast

from pydantic import JsonValue

from harness.child.protocol.engine import Platform, ResolvedConfig
from harness.child.protocol.readback import ReadBack, Step
from harness.results.record import Values
from harness.run.readback import effective
from harness.run.readback.dispatch import Dispatch
from harness.run.readback.steps import batches_without_graph


def of_build(read_back: ReadBack, platform: Platform, resolved: ResolvedConfig) -> Values:
    """Return what building the engine did: the numbers of workers, captured graphs and compiled functions."""
    captured = effective.counted(read_back, "num_cudagraph_captured")
    methods = {name: each for worker in read_back.workers for name, each in (worker.quantisation_methods or {}).items()}
    return {
        **(
            {"architecture": resolved.model.architectures[0]} if resolved.model and resolved.model.architectures else {}
        ),
        **({"quantisation_methods": cast(JsonValue, methods)} if methods else {}),
        # Several platforms can run as one device, such as `CpuPlatform` and `ZenCpuPlatform` as `cpu`.
        "platform": platform.class_name,
        "engine_process": "in-process" if read_back.in_process else "multi-process",
        "workers": len(read_back.workers),
        # A vendor's platform may capture graphs without updating vLLM's counter, so its zero means unknown.
        "graphs_captured": captured if captured or platform.in_tree else None,
        "compilations": effective.counted(read_back, "num_aot_compiles", "dynamo_graphs"),
        "compile_cache_loads": effective.cache_loads(read_back),
        # `own_graph_sizes` is true if the test or the harness chose the capture sizes, and not vLLM.
        **({} if resolved.own_graph_sizes else _batches_above_default_sizes(read_back)),
    }


def of_steps(read_back: ReadBack, dispatch: Dispatch) -> Values:
    """Return what the engine did with the requests: how its steps ran, and its speculative tokens and preemptions."""
    busy = [steps for worker in read_back.workers if (steps := worker.activity.steps)]
    every_step = [step for steps in busy for step in steps]
    counts = read_back.counts
    drafts = counts.draft_tokens
    return {
        "busy_workers": len(busy),
        "largest_batch": max((step.requests for step in every_step), default=None),
        "dispatch": cast(JsonValue, dispatch.counts),
        "draft_tokens": drafts,
        "accepted_tokens": counts.accepted_tokens,
        "acceptance_rate": round((counts.accepted_tokens or 0) / drafts, 4) if drafts else None,
        "preemptions": counts.preemptions,
        **({"reached": _reached(read_back, busy)} if busy else {}),
    }


def _reached(read_back: ReadBack, steps_of_workers: list[list[Step]]) -> Values:
    """Return the sizes that the workers really met. The two counts are those of the worker that saw the most."""
    steps = [step for steps in steps_of_workers for step in steps]
    of_workers = [[step.requests_seen for step in steps if step.requests_seen] for steps in steps_of_workers]
    seen = [each for each in of_workers if each]
    configuration = read_back.workers[0].configuration
    # The last token of a request is sampled from the last position that was computed, and takes one position more.
    context = max(step.context for step in steps) + bool(configuration and "pooling" not in configuration.tasks)
    return {
        "context": min(context, configuration.max_model_len) if configuration else context,
        "batch": max(step.requests for step in steps),
        "step_tokens": max(step.tokens for step in steps),
        "highest_block": max((step.highest_block for each in seen for step in each), default=0) or None,
        "blocks": configuration.cache_blocks if configuration else None,
        "preempted": max((sum(step.resumed for step in each) for each in seen), default=None),
        "aborted": max((sum(len(step.aborted) for step in each) for each in seen), default=None),
    }


def _batches_above_default_sizes(read_back: ReadBack) -> Values:
    """Return the range of batch sizes up to `max_num_seqs` for which vLLM's default capture sizes have no graph."""
    for worker in read_back.workers:
        if (config := worker.configuration) and (
            uncovered := batches_without_graph(config.graphs, config.max_num_seqs, tokens_each=1 + config.drafts)
        ):
            return {"batches_without_graph": {"from": uncovered[0], "to": uncovered[-1]}}
    return {}
