"""From what a child reports to a status: the judge, causes, the read-back and expectations."""

import math
import signal

import pytest
from harness.run.reference import finite

from harness.child import notes, workload
from harness.matrix.schema import Rule
from harness.matrix.settings import Judge
from harness.results.record import CaseResult, Cause
from harness.run import causes, effective, expectation, judge
from harness.run.plan import NoVerdict


def generated(tokens=(1, 2), rows=None, prompt=(7,), outputs=1):
    rows = [[(token, -0.5), (9, -1.5)] for token in tokens] if rows is None else rows
    output = {"prompt": list(prompt), "completions": [{"tokens": list(tokens), "logprobs": rows}]}
    call = {"step": "s", "requests": [{"prompt": [7], "new_tokens": 2}], "outputs": [output] * outputs}
    return {"calls": [call], "logprobs": 2, "vocabulary": 10}


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (generated(outputs=0), "gave 0 outputs"),
        (generated(prompt=[8]), "its own request"),
        (generated(tokens=[]), "gave 0 new tokens"),
        (generated(tokens=[1, 2, 3]), "gave 3 new tokens"),
        (generated(tokens=[1, 10]), "outside the vocabulary"),
        (generated(rows=[]), "with 0 logprobs"),
        (generated(rows=[[(3, -1), (4, -2)]] * 2), "without its logprobs"),
        (generated(rows=[[(1, math.nan), (2, -2)]] * 2), "not finite"),
        (generated(rows=[[(1, -1), (2, -2)]] * 2), "do not put first"),
    ],
)
def test_output_that_is_wrong_on_its_face(result, words):
    with pytest.raises(judge.Malformed, match=words):
        judge.samples(result)


def scored(gap=0.0, own_error=0.0, other_error=0.0):
    logprobs = [(1, -0.5 - own_error), (2, -0.5 - own_error), (9, -1.5 - other_error)]
    position = {"best": -0.5 - own_error + gap, "logprobs": logprobs, "text": "a", "best_text": "b"}
    return [{"prompt_end": "p", "positions": [position] * 2}]


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        (scored(0.2, 0.1, 0.1), None),
        (scored(gap=1.1), "a token is 1.1 nats below"),
        (scored(gap=0.8), "are 1.6 nats below the reference's best in all"),
        (scored(other_error=2.1), "a logprob is 2.1 nats"),
        (scored(own_error=0.6, other_error=0.6), "0.6 nats from the reference's on average"),
    ],
)
def test_each_bound_fires_by_itself(scores, words):
    limits = {"max_gap": 1, "max_request_gap": 1.5, "max_logprob_error": 2, "mean_logprob_error": 0.5}
    judgement, cause = judge.weigh(judge.samples(generated()), scores, limits, "r")
    assert (words in cause.message and judgement.wrong_steps == ["s"]) if words else cause is None


def test_a_reference_that_gives_nan_has_judged_nothing():
    with pytest.raises(NoVerdict, match="not finite"):
        finite(scored(gap=math.nan))


def test_looser_tolerances_are_declared():
    engine = {"dtype": "float16", "kv_cache_dtype": "auto"}
    assert judge.bounds(engine, Judge(max_gap=0.01), []) == (judge.TOLERANCES["float16"] | {"max_gap": 0.01}, [])
    assert judge.bounds(engine, Judge(max_gap=5), [])[1] == ["the matrix loosens max_gap"]
    assert judge.bounds(engine | {"kv_cache_dtype": "fp8"}, Judge(), [])[1] == ["quantised, so the tolerances are wide"]


def test_tolerances_grow_with_large_logits_and_never_shrink():
    def max_gap(size):
        return judge.bounds({"dtype": "float32", "kv_cache_dtype": "auto"}, Judge(), [{"logit_size": size}])[0][
            "max_gap"
        ]

    assert (max_gap(5), max_gap(20), max_gap(100)) == (0.05, 0.05, 0.25)


def raised(error, cause=None):
    error.__cause__ = cause
    return notes.describe(error)


@pytest.mark.parametrize(
    ("error", "phase", "status"),
    [
        (raised(ValueError("no")), "configure", "rejected"),
        (raised(AssertionError("no")), "configure", "rejected"),
        (raised(RuntimeError("no")), "configure", "rejected"),
        (raised(NotImplementedError("no")), "build", "rejected"),
        (raised(RuntimeError("no")), "build", "crashed"),
        (raised(AssertionError("no")), "build", "crashed"),
        (raised(TypeError("no")), "configure", "crashed"),
        (raised(UnicodeError("no")), "build", "crashed"),
        (raised(ValueError("no")), "generate", "crashed"),
        (raised(ImportError("no")), "import", "blocked"),
        (raised(ValueError("Free memory on device (1/80 GiB) on startup is less")), "build", "blocked"),
        (raised(AssertionError("Error in memory profiling. Initial free memory 60 GiB")), "build", "blocked"),
        (raised(OSError(28, "No space left on device")), "build", "blocked"),
        (raised(ValueError("No available memory for the cache blocks.")), "build", "out_of_memory"),
        (raised(ValueError("To serve at least one request with the model's max seq len")), "build", "out_of_memory"),
        (raised(RuntimeError("NPU out of memory. Tried to allocate")), "generate", "out_of_memory"),
        (raised(ValueError("cannot load"), MemoryError()), "build", "out_of_memory"),
    ],
)
def test_an_error_gets_its_status(error, phase, status):
    assert causes.from_error(error, [], phase)[0] == status


def test_the_cause_is_the_first_real_error_and_not_a_wrapper():
    wrapper = raised(RuntimeError("Engine core initialization failed. See root cause above."))
    noted = [
        {"logger": "vllm.utils", **raised(ImportError("an optional kernel"))},
        {"logger": "vllm.v1.executor", **raised(RuntimeError("Connection closed by peer"))},
        {"returncode": -signal.SIGTERM},
        {"logger": "vllm.v1.executor", **raised(ValueError("the real one"))},
        {"returncode": -signal.SIGABRT},
    ]
    status, cause = causes.from_error(wrapper, noted, "build")
    assert (status, cause.type, cause.message) == ("rejected", "ValueError", "the real one")
    assert causes.from_error(wrapper, noted[:3] + noted[4:], "build")[1].type == "SIGABRT"
    assert causes.from_error(wrapper, [], "build")[0] == "crashed"


def worker(mode="FULL", replays=None, captured=0, in_tree=True, compiled=True, backends=("FLASH_ATTN",)):
    return {
        "config": {"cudagraph_mode": mode, "compilation_mode": 3, "largest_graph": 8},
        "replays": replays and dict(zip(("full", "piecewise"), replays, strict=True)),
        "counters": {"num_cudagraph_captured": captured},
        "platform": {"in_tree": in_tree},
        "compiled": compiled,
        "backends": backends,
        **dict.fromkeys(("drafter_backends", "proposer", "flash_attn_version", "steps")),
    }


@pytest.mark.parametrize(
    ("workers", "name", "value"),
    [
        ([worker(replays=(9, 0))], "cudagraph_mode", "FULL"),
        ([worker(replays=(0, 0), captured=4)], "cudagraph_mode", "NONE"),
        ([worker("FULL_AND_PIECEWISE", (9, 9))], "cudagraph_mode", "FULL_AND_PIECEWISE"),
        ([worker("FULL_AND_PIECEWISE", (0, 9))], "cudagraph_mode", "PIECEWISE"),
        ([worker("FULL_AND_PIECEWISE", (9, 0))], "cudagraph_mode", "FULL_DECODE_ONLY"),
        ([worker()], "cudagraph_mode", "NONE"),
        ([worker(captured=4)], "cudagraph_mode", None),
        ([worker(in_tree=False)], "cudagraph_mode", None),
        ([worker(replays=(9, 0)), worker(replays=(0, 0))], "cudagraph_mode", "FULL+NONE"),
        ([worker()], "compilation_mode", "VLLM_COMPILE"),
        ([worker(compiled=False)], "compilation_mode", "NONE"),
        ([worker(compiled=False, in_tree=False)], "compilation_mode", None),
        ([worker(backends=["FLASH_ATTN", "MAMBA2_ATTN"])], "backend", "FLASH_ATTN"),
        ([worker(backends=["FLASH_ATTN", "TRITON_ATTN"])], "backend", "FLASH_ATTN+TRITON_ATTN"),
        ([worker(), worker(backends=None)], "backend", None),
        ([], "backend", None),
    ],
)
def test_what_ran_rests_on_evidence(workers, name, value):
    result = {"workers": workers, "calls": [], "metrics": {}, "in_process": True, "not_run": {}}
    assert effective.from_engine(result | {"settings": {"num_speculative_tokens": 0}})[0].get(name) == value


REFUSAL = {"status": "rejected", "error": {"type": "ValueError", "match": "float16"}}
NARROWED = {"status": "fallback", "effective": {"cudagraph_mode": "NONE"}}
FELL_BACK = {
    "requested": {"backend": "FLASH_ATTN", "cudagraph_mode": "FULL"},
    "effective": {"cudagraph_mode": "NONE"},
    "fallbacks": ["cudagraph_mode: FULL -> NONE"],
}


def error(kind, message, *bases):
    return {"cause": Cause(type=kind, message=message, phase="configure", bases=list(bases))}


@pytest.mark.parametrize(
    ("status", "details", "rule", "strict", "outcome"),
    [
        ("supported", {}, None, True, "passed"),
        ("supported", {"unverified": ["backend"]}, None, False, "passed"),
        ("supported", {"unverified": ["backend"]}, {"status": "supported"}, True, "failed"),
        ("fallback", FELL_BACK, None, False, "passed"),
        ("fallback", FELL_BACK, None, True, "failed"),
        ("fallback", FELL_BACK, NARROWED, True, "passed"),
        ("fallback", FELL_BACK, {"status": "supported"}, False, "failed"),
        ("fallback", FELL_BACK | {"effective": {"cudagraph_mode": "PIECEWISE"}}, NARROWED, False, "failed"),
        ("fallback", FELL_BACK | {"effective": {"cudagraph_mode": None}}, NARROWED, False, "failed"),
        ("fallback", FELL_BACK | {"fallbacks": ["backend: FLASH_ATTN -> X"]}, NARROWED, False, "failed"),
        ("rejected", error("ValueError", "no float16"), None, False, "failed"),
        ("rejected", error("ValueError", "no float16"), REFUSAL, False, "passed"),
        ("rejected", error("ValidationError", "no float16", "ValueError"), REFUSAL, False, "passed"),
        ("rejected", error("ValueError", "no [type=value_error, input_value='float16']"), REFUSAL, False, "failed"),
        ("rejected", error("RuntimeError", "no float16"), REFUSAL, False, "failed"),
        ("out_of_memory", error("ValueError", "no float16"), REFUSAL, False, "failed"),
        ("supported", {}, REFUSAL, False, "failed"),
        ("crashed", {}, {"status": "crashed"}, False, "xfailed"),
        ("timeout", {}, {"status": "crashed"}, False, "failed"),
        ("supported", {}, {"status": "crashed"}, False, "failed"),
        ("blocked", {}, {"status": "crashed"}, False, "error"),
        ("skipped", {}, REFUSAL, True, "skipped"),
    ],
)
def test_the_outcome_says_whether_the_status_was_expected(status, details, rule, strict, outcome):
    record = CaseResult(matrix="m", id="i", axes={}, status=status, **details)
    expectation.settle(record, rule and Rule(**rule), strict)
    assert record.outcome == outcome


LOGGED = "logged: WARNING [pool.py:7] no allocator, so the default pool"
EAGER_STEP = "dispatch: a padded decode ran eagerly"
CHANGED = FELL_BACK["fallbacks"][0]


@pytest.mark.parametrize(
    ("lines", "listed", "lax", "strict"),
    [
        ([CHANGED], {}, "passed", "failed"),
        ([LOGGED], {}, "passed", "failed"),
        ([CHANGED, LOGGED], NARROWED, "passed", "failed"),
        ([CHANGED, EAGER_STEP], NARROWED, "passed", "failed"),
        ([LOGGED], {"fallbacks": "default pool"}, "passed", "passed"),
        ([CHANGED, LOGGED, EAGER_STEP], NARROWED | {"fallbacks": ["pool", "^dispatch: .*decode"]}, "passed", "passed"),
        ([LOGGED, EAGER_STEP], {"fallbacks": "default pool"}, "failed", "failed"),
        ([LOGGED], {"fallbacks": ["default pool", "dispatch"]}, "failed", "failed"),
        ([CHANGED], NARROWED | {"fallbacks": "default pool"}, "failed", "failed"),
        ([CHANGED, LOGGED], {"fallbacks": "."}, "failed", "failed"),
    ],
)
def test_a_rule_passes_only_the_fallbacks_that_it_lists(lines, listed, lax, strict):
    rule = Rule(**{"status": "fallback"} | listed)
    outcomes = []
    for is_strict in (False, True):
        record = CaseResult(matrix="m", id="i", axes={}, status="fallback", **FELL_BACK | {"fallbacks": lines})
        expectation.settle(record, rule, is_strict)
        outcomes.append(record.outcome)
    assert outcomes == [lax, strict]
    assert record.expected.fallbacks == rule.fallbacks


def test_strict_names_the_fallback_that_is_not_listed():
    record = CaseResult(matrix="m", id="i", axes={}, status="fallback", **FELL_BACK | {"fallbacks": [CHANGED, LOGGED]})
    expectation.settle(record, Rule(**NARROWED), strict=True)
    assert record.reason == f"fallback: {LOGGED}; its expect rule does not list that, and --matrix-strict is on"


ENGINE = {
    "max_model_len": 1024,
    "block_size": 16,
    "num_speculative_tokens": 0,
    "enable_chunked_prefill": True,
    "enable_prefix_caching": True,
    "max_num_batched_tokens": 256,
}


def test_the_workload_reaches_the_engines_edges():
    plan = workload.plan(range(1000), ENGINE, preempt=False)
    lengths = [[len(request.prompt) for request in requests] for _, requests in plan.calls]
    assert lengths == [[6], [1], [257], [15, 16, 17, 3, 5, 9, 12, 19, 23, 27, 35], [1, 2, 513], [513], [1016], [6]]
    assert len({request.new_tokens for request in plan.calls[3][1]}) == 11
    assert len({request.prompt[0] for _, requests in plan.calls for request in requests}) == 18
    assert plan.not_run == {}


@pytest.mark.parametrize("context", [8, 64, 288, 1024, 40960])
@pytest.mark.parametrize("block", [16, 128, 1024])
def test_every_request_fits_the_context(context, block):
    engine = ENGINE | {"max_model_len": context, "block_size": block, "num_speculative_tokens": 3, "num_gpu_blocks": 20}
    plan = workload.plan(range(1000), engine, preempt=True)
    sizes = [len(request.prompt) + request.new_tokens for _, requests in plan.calls for request in requests]
    assert max(sizes) == context or (workload.FULL in plan.not_run and max(sizes) < context)
