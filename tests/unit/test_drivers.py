"""`submit`, `step` and `abort` of the drivers that hold vLLM's Python objects, on stand-ins for those objects."""

import asyncio
import contextlib
import sys
from types import SimpleNamespace

import pytest

from harness.child.drivers.admission import refusal_of
from harness.child.drivers.data_parallel import DataParallel
from harness.child.drivers.offline import Offline
from harness.child.exceptions import RequestRefused
from harness.child.protocol.requests import Request
from harness.workloads.sampling import Sampling
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, run, toy_trial

REFUSED, BREAKS_THE_ENGINE, LOST = [-1], [-2], [-3]
"""Prompts with which the stand-ins go wrong."""


def result(request_id, prompt, count, finished=True):
    completion = SimpleNamespace(token_ids=[5] * count, logprobs=None, text="", finish_reason="length")
    return SimpleNamespace(
        request_id=request_id, finished=finished, prompt_token_ids=prompt, prompt_logprobs=None, outputs=[completion]
    )


class LLMEngine:
    """Each step gives every request one token."""

    def __init__(self):
        self.running, self.steps = {}, 0

    def step(self):
        self.steps += 1
        results = []
        for request_id, request in list(self.running.items()):
            if request.prompt == BREAKS_THE_ENGINE:
                raise ValueError("a kernel failed")
            request.count += 1
            if finished := request.count == request.max_tokens:
                del self.running[request_id]
            if request.prompt != LOST:
                results.append(result(request_id, request.prompt, request.count, finished))
        return results

    def abort_request(self, request_ids):
        for request_id in request_ids:
            del self.running[request_id]

    def has_unfinished_requests(self):
        return bool(self.running)


class LLM:
    def __init__(self, **arguments):
        self.llm_engine, self.request_counter = LLMEngine(), SimpleNamespace(counter=0)

    def generate(self, prompts, params, **options):
        for prompt, each in zip(prompts, params, strict=True):
            if prompt["prompt_token_ids"] == REFUSED:
                raise ValueError("too long")
            request = SimpleNamespace(prompt=prompt["prompt_token_ids"], max_tokens=each.max_tokens, count=0)
            self.llm_engine.running[str(self.request_counter.counter)] = request
            self.request_counter.counter += 1
        return self._run_engine()

    def _run_engine(self):
        return "all outputs"


class AsyncLLM:
    """A request for over 100 tokens runs until it is cancelled."""

    def __init__(self, arguments):
        self.ranks, self.cancelled = [], []

    async def generate(self, prompt, params, request_id, lora_request, data_parallel_rank):
        self.ranks.append(data_parallel_rank)
        if prompt["prompt_token_ids"] == REFUSED:
            raise ValueError("too long")
        if prompt["prompt_token_ids"] == BREAKS_THE_ENGINE:
            raise RuntimeError("a kernel failed")
        try:
            await asyncio.sleep(600 if params.max_tokens > 100 else 0)
        except asyncio.CancelledError:
            self.cancelled.append(request_id)
            raise
        yield result(request_id, prompt["prompt_token_ids"], params.max_tokens)


@pytest.fixture(autouse=True)
def vllm(monkeypatch):
    modules = {
        "vllm": {"LLM": LLM, "SamplingParams": SimpleNamespace},
        "vllm.sampling_params": {"RequestOutputKind": SimpleNamespace(FINAL_ONLY="final")},
        "vllm.engine.arg_utils": {"AsyncEngineArgs": dict},
        "vllm.v1.engine.async_llm": {"AsyncLLM": SimpleNamespace(from_engine_args=AsyncLLM)},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))


@pytest.fixture
def parallel():
    driver = DataParallel({"data_parallel_size": 2}, "uneven")
    yield driver
    driver._loop.close()


@pytest.fixture(params=["offline", "data parallel"])
def driver(request):
    return Offline({}) if request.param == "offline" else request.getfixturevalue("parallel")


def shapes(outputs):
    return [(output.prompt, len(output.completions[0].tokens)) for output in outputs]


def test_generate_gives_the_outputs_in_the_order_of_the_requests_every_time(driver):
    for _ in range(2):
        assert shapes(driver.generate([Request([1], 3), Request([2], 1)], None)) == [([1], 3), ([2], 1)]
        assert not driver.is_busy()


def test_an_aborted_request_gives_no_output_and_its_neighbour_goes_on(driver):
    long, short = driver.submit([Request([1], 900), Request([2], 2)], None)
    outputs = driver.step()
    driver.abort(long)
    while driver.is_busy():
        outputs |= driver.step()
    assert (list(outputs), shapes(outputs.values())) == ([short], [([2], 2)])


def test_a_request_that_is_not_accepted_is_a_refusal(driver):
    with pytest.raises(RequestRefused) as caught:
        driver.generate([Request(REFUSED, 1)], None)
    assert str(caught.value.__cause__) == "too long"


def test_an_error_in_a_step_is_no_refusal(driver):
    with pytest.raises((ValueError, RuntimeError), match="a kernel failed"):
        driver.generate([Request(BREAKS_THE_ENGINE, 1)], None)


def test_offline_submit_only_queues_and_step_takes_exactly_one_step():
    driver = Offline({})
    (first,) = driver.submit([Request([1], 2)], None)
    assert (driver.llm.llm_engine.steps, driver.is_busy()) == (0, True)
    assert driver.step() == {}
    (joined,) = driver.submit([Request([2], 1)], None)
    assert (list(driver.step()), driver.llm.llm_engine.steps) == ([first, joined], 2)


def test_offline_leaves_the_llm_working_for_a_users_check_even_after_a_refusal():
    driver = Offline({})
    with pytest.raises(RequestRefused):
        driver.submit([Request(REFUSED, 1)], None)
    assert driver.llm.generate([], []) == "all outputs"


def test_a_request_that_the_engine_loses_has_no_output_and_does_not_hang():
    assert shapes(Offline({}).generate([Request(LOST, 1), Request([2], 2)], None)) == [([2], 2)]


def test_a_data_parallel_abort_cancels_vllms_own_call(parallel):
    (request_id,) = parallel.submit([Request([1], 900)], None)
    parallel.step()
    parallel.abort(request_id)
    assert parallel.llm.cancelled == [request_id]


def test_an_uneven_last_rank_gets_shorter_requests_and_routing_twice_changes_nothing(parallel):
    routed = parallel.route([Request(list(range(9)), 8)] * 3)
    assert parallel.route(routed) == routed
    assert shapes(parallel.generate(routed, None)) == [(list(range(9)), 8)] * 3 + [(list(range(3, 9)), 3)] * 2
    assert parallel.llm.ranks == [0, 0, 0, 1, 1]


def test_the_sampling_workload_passes_with_an_uneven_last_rank(parallel):
    toy = ToyDriver(Model())
    toy.route = parallel.route
    findings = Sampling().judge(run(Sampling(), ToyEngine(toy)), toy_trial(Model()))
    assert (findings.wrong, findings.no_proof, findings.steps_not_run) == (None, None, {})


def test_a_bug_that_raises_value_error_at_admission_is_not_taken_for_a_limit():
    def too_long():
        raise ValueError("too long")

    engine = SimpleNamespace(output_processor=SimpleNamespace())
    assert refusal_of(engine, too_long) == "too long"
    with pytest.raises(ValueError, match="substring not found"):
        refusal_of(engine, lambda: "prompt".index("pad"))


@pytest.mark.parametrize("answer", ["400: too long", "400: too many values to unpack (expected 2)"])
def test_nor_is_one_that_the_server_answers_with(answer):
    def generate(requests, logprobs):
        raise RequestRefused(answer)

    toy = ToyDriver(Model())
    toy.can_check_requests, toy.generate = False, generate
    with pytest.raises(RequestRefused) if "unpack" in answer else contextlib.nullcontext():
        assert ToyEngine(toy).refusal("admission", Request([1], 1)) == answer
