"""Made-up results for the report's tests and its benchmark."""

import itertools
import random
import uuid
from datetime import datetime, timedelta, timezone

from harness.matrix.cases.expand import case_id
from harness.results import store
from harness.results.record import CaseResult, Environment, MatrixInfo, Results, Speed

START = datetime(2026, 3, 1, 2, tzinfo=timezone.utc)
OUTCOMES = {"supported": "passed", "fallback": "passed", "blocked": "error", "skipped": "skipped", "not_run": None}
MODES = {"backend": "auto", "cudagraph_mode": "FULL", "compilation_mode": "auto"}
RAN = {"backend": "FLASH_ATTN", "cudagraph_mode": "FULL", "compilation_mode": "VLLM_COMPILE"}


def case(status="supported", axes=None, matrix="m", **fields):
    axes = {"device": "cuda", **(axes or {})}
    given = {"outcome": OUTCOMES.get(status, "failed"), "requested": MODES}
    if status in ("supported", "wrong_output", "leaked"):
        given["effective"] = RAN
    if status == "fallback":
        given |= {"effective": RAN | {"cudagraph_mode": "NONE"}, "fallbacks": ["cudagraph_mode: FULL -> NONE"]}
    if status in ("crashed", "rejected"):
        given["cause"] = {"type": "ValueError", "message": "head size 80 is not supported", "phase": "build"}
    return CaseResult(matrix=matrix, id=case_id(axes), axes=axes, status=status, **given | fields)


def crash(message, axes=None, status="crashed"):
    return case(status, axes, cause={"type": "RuntimeError", "message": message, "phase": "generate"})


def wrong(message, *steps, axes=None):
    cause = {"type": "WrongOutput", "message": f"{steps[0]}: {message}", "phase": "generate", "step": steps[0]}
    return case("wrong_output", axes, cause=cause, judgement={"reference": "eager", "wrong_steps": steps})


def cut_off(axes=None):
    cause = {"type": "CutOff", "message": "cut off by the time budget while hanging", "phase": "build"}
    return case("not_run", axes, cause=cause, duration=95.2, left_out="budget")


def known(status="crashed", axes=None, **fields):
    return case(status, axes, outcome="xfailed", expected={"status": status, "reason": "a known bug"}, **fields)


def refused(axes=None, **fields):
    return case("rejected", axes, outcome="passed", expected={"status": "rejected"}, **fields)


def speed(decode=None, decode_noise=0.01, **fields):
    """`decode` has the tokens a second at each batch size."""
    decode = decode or {8: 100}
    decodes = [
        {"batch_size": size, "output_throughput": rate, "median_tpot_ms": 1000 * size / rate, "noise": decode_noise}
        for size, rate in decode.items()
    ]
    given = {"prefill_tokens_per_s": 1000, "first_token_s": 0.1, "startup_s": 30, "peak_memory_bytes": 1000}
    given |= {"calibration_s": 0.1, "rounds": 5, "threshold": 0.2, "model": "tiny", "hardware": ["H100"]}
    return Speed(decode=decodes, decode_tokens_per_s=decode[max(decode)], **given | fields)


def timed_case(graphs, compilation, decode, status="supported", **axes):
    modes = {"cudagraph_mode": graphs, "compilation_mode": compilation}
    return case(status, modes | axes, effective=modes, speed=speed(decode))


def run(*cases, night=0, runner=None, gpu="H100", vllm="0.32.0", deselected=(), **fields):
    """One machine's results. `gpu=None` is a machine without one, and `deselected` are cases."""
    cuda = {"state": "present", "units": [gpu], "driver": "580.65"} if gpu else {"state": "absent"}
    environment = Environment(
        id="here",
        host="node-1",
        runner=runner,
        system="Linux x86_64",
        python="3.12.4",
        packages={"vllm": vllm, "torch": "2.13.0"},
        devices={"cpu": {"state": "present", "units": ["Xeon"]}, "cuda": cuda},
    )
    matrices = {one.matrix: MatrixInfo(path=f"matrices/{one.matrix}.yaml") for one in (*cases, *deselected)}
    for one in deselected:
        matrices[one.matrix].deselected.append(one.id)
    started = START + timedelta(days=night)
    given = {"started": started, "finished": started + timedelta(minutes=30), "matrices": matrices}
    return Results(
        format=1,
        run=uuid.uuid4().hex,
        harness="0.1.0",
        runner=runner,
        environments=[environment],
        cases=[one.model_copy(update={"environment": "here"}) for one in cases],
        **given | fields,
    )


def hours_ago(hours):
    """The `night` of a run that started so long ago."""
    return (datetime.now(timezone.utc) - timedelta(hours=hours) - START) / timedelta(days=1)


def saved(results, folder):
    folder.mkdir(parents=True, exist_ok=True)
    store.save(results, folder)
    return str(folder)


def evidence(seed, wrong=False):
    """The bulky fields of a case that ran an engine, with a log tail of 40 lines that differ from case to case."""
    dice = random.Random(seed)
    lines = (
        f"(EngineCore pid={seed + 1000}) INFO 03-01 02:{n:02}:{dice.randrange(60):02} [model_runner.py:"
        f"{dice.randrange(4000)}] step {n} took {dice.random():.4f} s and {dice.random() * 80:.2f} GiB"
        for n in range(40)
    )
    tokens = [{"text": text, "best": text, "gap": 0} for text in (" the", " capital", " of", " France", " is")]
    tokens.append({"text": " is", "best": " Paris", "gap": 7.25, "logprob_error": 6.9, "wrong": True})
    request = {"step": "mixed batch", "prompt_tokens": 513, "prompt_end": "we know that", "tokens": tokens}
    return {
        "log": f"logs/{seed}.log",
        "log_tail": "\n".join(lines),
        "rerun": f"vllm-matrix run matrices/graphs.yaml -k case-{seed}",
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "arguments": {"max_model_len": 1024, "compilation_config": {"cudagraph_capture_sizes": [1, 2, 4, 8]}},
        "evidence": {"graphs_captured": 4, "graph_replays": dice.randrange(300), "accepted_drafts": None},
        "phases": {"import": 6.2, "build": 20 + dice.random() * 20, "generate": 3.4, "score": 1.9},
        "memory": [{"unit": "0", "total": 80 * 2**30, "before": 2**29, "after": 2**29}],
        "judgement": {
            "reference": "transformers float32",
            "requests": 20,
            "tokens": 270,
            "measured": {"max_gap": 7.25 if wrong else dice.random() / 10},
            "tolerances": {"max_gap": 0.5},
            **({"wrong": request, "wrong_steps": ["mixed batch"]} if wrong else {}),
        },
    }


def large(size, night=0):
    """`size` cases of one matrix on five devices. One in twenty fails, and which ones depends on the night."""
    dice = random.Random(night)
    names = ("device", "backend", "dtype", "block_size", "seed")
    labels = itertools.product(range(size // 500), range(10), "ab", "ABCDE", ("cpu", "cuda", "rocm", "xpu", "npu"))
    cases = []
    for number, row in enumerate(labels):
        status = dice.choices(["supported", "fallback", "crashed", "wrong_output"], [80, 15, 3, 2])[0]
        axes = dict(zip(names, map(str, reversed(row)), strict=True))
        cases.append(case(status, axes, **evidence(number, wrong=status == "wrong_output")))
    return run(*cases, night=night)


def _graph_cases(device, night, runner):
    cause = {"type": "RuntimeError", "message": "CUDA error: an illegal memory access", "phase": "generate"}
    rows = itertools.product(("FA2", "FA3", "TRITON_ATTN"), ("NONE", "PIECEWISE", "FULL"), ("bfloat16", "float16"))
    for number, (backend, mode, dtype) in enumerate(rows):
        axes = {"device": device, "backend": backend, "cudagraph_mode": mode, "dtype": dtype}
        fields = {"matrix": "graphs", **evidence(number)}
        if device == "cpu" and backend != "TRITON_ATTN":
            continue
        if backend == "FA3" and runner == "a100":
            yield case("skipped", axes, "graphs", reason="needs compute capability 9.0")
        elif (backend, mode, dtype, runner) == ("FA3", "FULL", "bfloat16", "h100") and night == 5:
            wrong = {"type": "WrongToken", "message": "token 6 is 7.25 nats below the best", "phase": "score"}
            yield case("wrong_output", axes, "graphs", cause=wrong, **evidence(number, wrong=True))
        elif (backend, mode, device) == ("TRITON_ATTN", "FULL", "cuda") and night >= 3:
            yield case("crashed", axes, cause=cause | {"traceback": "Traceback (most recent call last):"}, **fields)
        elif (backend, mode) == ("FA2", "FULL") or (device == "cpu" and mode != "NONE"):
            yield case("fallback", axes, **fields)
        elif (backend, mode, dtype, runner) == ("FA2", "PIECEWISE", "float16", "a100"):
            yield case("timeout" if night < 5 else "supported", axes, flaky=night == 5, **fields)
        else:
            yield case("supported", axes, **fields)


def week():
    """Six nights of three runners, with most things that a page can show."""
    runs = []
    for night in range(6):
        vllm = "0.35.0" if night == 5 else "0.32.0"
        plugin = [
            case("supported", {"device": "vacc", "rule": "block size"}, "plugin", contract=True, stage="config"),
            refused({"device": "vacc", "rule": "kv transfer"}, matrix="plugin", contract=True, stubs=["torch_vacc"]),
            known("leaked", {"device": "cpu", "rule": "pool"}, matrix="plugin", reason="2 GiB stayed in use"),
            case("blocked", {"device": "cpu", "rule": "gated model"}, "plugin", reason="the model needs a token"),
            case("not_run", {"device": "cpu", "rule": "long context"}, "plugin", left_out="budget"),
        ]
        runs.append(run(*_graph_cases("cpu", night, "cpu"), *plugin, night=night, runner="cpu", gpu=None))
        for runner in ("h100", "a100"):
            gpu = f"NVIDIA {runner.upper()}"
            runs.append(run(*_graph_cases("cuda", night, runner), night=night, runner=runner, gpu=gpu, vllm=vllm))
    for one in runs:
        one.matrices["graphs"].description = "Graph modes across attention backends"
    return runs


MARKUP = (
    '</script><img src=x onerror="window.hacked=1"> [a](https://x.example) **b** | `c` _d_ {{ 7*7 }} '
    "\x1b]0;title\x07\x1b[2J\x08\n# e"
)


def marked_up(night=1):
    """Results with `MARKUP` in every text that comes from a user or an engine."""
    text = MARKUP
    request = {"step": text, "prompt_tokens": 1, "prompt_end": text, "tokens": [{"text": text, "wrong": True}]}
    fields = {
        "cause": {"type": text, "message": text, "phase": text, "traceback": text},
        "judgement": {"reference": text, "weaker": text, "wrong": request},
        "log": "javascript:window.hacked=1",
        **dict.fromkeys(("reason", "log_tail", "rerun", "model", "gate"), text),
    }
    cases = [
        case("wrong_output" if night else "supported", {"label": text}, **fields),
        case("fallback", {"label": "=1+1"}, fallbacks=[text]),
    ]
    results = run(*cases, night=night, runner=text, gpu=text, vllm=text * night, problems=[text])
    results.matrices["m"].description = results.matrices["m"].coverage = text
    return results
