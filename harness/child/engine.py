"""The job of a case: configure, build, read back, generate and shut down."""

from __future__ import annotations

import dataclasses
import importlib
import os
import traceback
from collections.abc import Callable
from typing import Any

from . import adapter, fingerprint, worker, workload
from .channel import Channel
from .configure import Resolved, construct
from .drivers import DataParallel, Driver, Offline

TOP_LOGPROBS = 5
_METRICS = {
    "vllm:spec_decode_num_draft_tokens": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens": "accepted_tokens",
    "vllm:num_preemptions": "preemptions",
}


def preload(request: dict[str, Any]) -> None:
    """Do all that comes before a case's own arguments matter, once for all the forks of this process."""
    _import()
    platform = worker.platform()
    adapter.warm_up(plain_cpu=platform["in_tree"] and platform["name"] == "cpu")


def _import() -> None:
    from vllm.plugins import load_general_plugins

    importlib.import_module("vllm.entrypoints.llm")
    worker.platform()
    load_general_plugins()


def run(request: dict[str, Any], channel: Channel) -> bool:
    """Returns whether an engine was built, whose exit is then part of the test."""
    channel.phase("import")
    _import()
    platform = worker.platform()
    channel.send("platform", **platform)
    if platform["name"] != request["platform"]:
        return False

    channel.phase("configure")
    kwargs = adapter.arguments(request["engine"], request["modes"])
    limits = adapter.limits(kwargs) if request["shrink"] else {}
    if request["shrink"]:
        adapter.shrink_graphs(kwargs)
    if platform["name"] == "cpu":
        adapter.shrink_cpu_cache(kwargs)
    adapter.instrument(kwargs)
    configs = []

    def on_resolved(config: Any, arguments: dict[str, Any]) -> None:
        configs.append(config)
        _ask_to_build(channel, config, arguments, request["identify"])

    try:
        driver = construct(_builder(request), kwargs, limits, on_resolved)
    except Resolved:
        return False
    _optional(driver.call_workers, "matrix_watch")

    channel.phase("generate")
    if "score" in request:
        assert isinstance(driver, Offline)
        channel.send("result", scores=_score(driver.llm, request["score"]))
    else:
        channel.send("result", **_generate(driver, configs[0], request))

    channel.phase("shutdown")
    driver.close()
    return True


def _builder(request: dict[str, Any]) -> Callable[[dict[str, Any]], Driver]:
    if request["engine"].get("data_parallel_size", 1) > 1:
        return lambda kwargs: DataParallel(kwargs, request["ranks"], request["notes"])
    return Offline


def _ask_to_build(channel: Channel, config: Any, arguments: dict[str, Any], identify: bool) -> None:
    """The parent may want no build: the case stops here, or the same engine has already run."""
    from vllm.engine.arg_utils import EngineArgs

    in_config = {field.name for field in dataclasses.fields(EngineArgs)} - {"disable_log_stats"}
    beside = {name: value for name, value in arguments.items() if name not in in_config}
    digests = {"fingerprint": fingerprint.engine(config, beside), "code": fingerprint.loaded_code()} if identify else {}
    channel.send("resolved", arguments=arguments, config=worker.settings(config), **digests)
    answer = channel.receive()
    if not answer["build"]:
        raise Resolved
    os.environ.update(answer["env"])
    channel.phase("build")


def _optional(read: Callable[..., Any], *args: Any) -> Any:
    """A closed worker may not take our calls. What it hides is then unverified, which is no crash."""
    try:
        return read(*args)
    except Exception:
        traceback.print_exc()
        return None


def _generate(driver: Driver, config: Any, request: dict[str, Any]) -> dict[str, Any]:
    from transformers import AutoTokenizer

    model = config.model_config
    tokenizer = AutoTokenizer.from_pretrained(model.tokenizer, trust_remote_code=model.trust_remote_code)
    built = _optional(driver.read_back)
    settings = (built and built[0]["config"]) or worker.settings(config)
    tokens = tokenizer.encode(workload.text(), add_special_tokens=False)
    plan = workload.plan(tokens, settings, request["preempt"])
    logprobs: int | None = min(TOP_LOGPROBS, model.max_logprobs) if model.max_logprobs >= 0 else TOP_LOGPROBS
    if settings["num_speculative_tokens"] and not adapter.drafts_with_logprobs():
        logprobs = None

    calls: list[dict[str, Any]] = []
    for step, requests in plan.calls:
        print(f"vllm-matrix: {step}: prompts of {[len(each.prompt) for each in requests]} tokens")
        before = _optional(_metrics) if step == workload.REPEATED else None
        sent, outputs = driver.generate(requests, logprobs)
        asked = [dataclasses.asdict(each) for each in sent]
        calls.append({"step": step, "requests": asked, "outputs": [_output(output) for output in outputs]})
        if before is not None:
            calls[-1]["metrics"] = {name: total - before.get(name, 0) for name, total in _metrics().items()}
    return {
        "calls": calls,
        "logprobs": logprobs,
        "not_run": plan.not_run,
        "settings": settings,
        "vocabulary": model.get_vocab_size(),
        "workers": driver.read_back() if built else [],
        "metrics": _optional(_metrics) or {},
        "in_process": driver.in_process(),
    }


def _output(output: Any) -> dict[str, Any]:
    return {
        "prompt": list(output.prompt_token_ids or ()),
        "cached": getattr(output, "num_cached_tokens", None),
        "completions": [
            {
                "tokens": [int(token) for token in completion.token_ids],
                "logprobs": [_row(row) for row in completion.logprobs or ()],
            }
            for completion in output.outputs
        ],
    }


def _row(row: Any) -> list[tuple[int, float]]:
    return [(int(token), float(entry.logprob)) for token, entry in (row or {}).items()]


def _metrics() -> dict[str, float]:
    from vllm.v1.metrics.reader import get_metrics_snapshot

    totals: dict[str, float] = {}
    for metric in get_metrics_snapshot():
        if name := _METRICS.get(metric.name):
            totals[name] = totals.get(name, 0) + metric.value
    return totals


def _score(llm: Any, sequences: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Serve as the reference: the same answers as `reference.py` gives, from one prefill of each sequence."""
    from vllm import SamplingParams

    decode = llm.get_tokenizer().decode
    params = SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=20)
    scores = []
    for sequence in sequences:
        prompt, tokens = sequence["prompt"], sequence["tokens"]
        rows = llm.generate({"prompt_token_ids": prompt + tokens}, params, use_tqdm=False)[0].prompt_logprobs
        positions = []
        for token, row in zip(tokens, rows[len(prompt) :]):
            best, best_logprob = max(_row(row), key=lambda entry: entry[1])
            texts = {"text": decode([token]), "best_text": decode([best])}
            positions.append({"best": best_logprob, "logprobs": _row(row), **texts})
        scores.append({"prompt_end": decode(prompt[-24:]), "positions": positions})
    return scores
