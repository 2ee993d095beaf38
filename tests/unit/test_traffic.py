"""The `traffic` workload on a stand-in scheduler: it meets each state that the configuration allows, or names it."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import RequestRefused, Settings
from harness.run.readback import evidence
from harness.workloads.traffic import Traffic, aborts, cache, kinds, requests, shapes
from tests.unit.builders import configuration, graphs, read_back, worker
from tests.unit.scheduled_engine import ScheduledDriver
from tests.unit.seeded import seeded
from tests.unit.test_toy_workloads import changing, ignoring
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, toy_trial

USUAL = {"max_num_seqs": 16, "cache_blocks": 193, "scalars": {"scheduler": "Scheduler"}}


def played(config=None, named=False, seed=0, driver=ScheduledDriver, timeouts=None, **options):
    """Returns the findings, the transcript, and what the result says was reached."""
    config = USUAL | (config or {})
    driver = driver(configuration(**config), **options)
    case = Settings(workload={"seed": seed, "run": ["traffic"] * named}, timeouts=timeouts or {})
    output = requests.run(ToyEngine(driver, **config), Traffic().options(case))
    workers = read_back(worker(steps=driver.recorder.report().steps, config=config))
    reached = evidence.of_steps(workers, dispatch=type("Dispatch", (), {"counts": None})).get("reached")
    return Traffic().judge(output, toy_trial(Model(), **config)), output, reached


def steps_of(output):
    return {batch.step for batch in output.batches}


@pytest.mark.parametrize("named", [False, True])
def test_it_reaches_the_configured_sizes(named):
    findings, output, reached = played(named=named)
    assert (findings.wrong, findings.no_proof, findings.steps_not_run) == (None, None, {})
    assert reached | {"preempted": 0, "aborted": 0} == {
        **{"context": 1024, "batch": 16, "step_tokens": 256, "highest_block": 192, "blocks": 193},
        **{"preempted": 0, "aborted": 0},
    }
    aborted = [each for batch in output.batches for each in batch.outputs if not each.completions]
    # A grammar can end its request at any time, so a worker cannot tell that such a request was aborted.
    assert (reached["preempted"] > 0, reached["aborted"]) == (True, len(aborted) - named)
    assert findings.judgement["requests"] == sum(len(batch.requests) for batch in output.batches) - len(aborted)


@settings(seeded, max_examples=40)
@given(
    context=st.sampled_from([16, 40, 288, 1024, 3000]),
    budget=st.sampled_from([32, 256, 4096]),
    seqs=st.sampled_from([1, 2, 5, 16, 32]),
    block=st.sampled_from([16, 128]),
    contexts_in_the_cache=st.sampled_from([1, 3, 40]),
    is_chunked=st.booleans(),
    has_prefix_caching=st.booleans(),
    scheduler=st.sampled_from(["Scheduler", "OfAVendor"]),
    steps_per_call=st.sampled_from([1, 3]),
)
def test_no_state_is_missed_in_any_configuration(
    context, budget, seqs, block, contexts_in_the_cache, is_chunked, has_prefix_caching, scheduler, steps_per_call
):
    config = {
        "max_model_len": context,
        "max_num_batched_tokens": budget if is_chunked else max(budget, context),
        "max_num_seqs": seqs,
        "block_size": block,
        "cache_blocks": contexts_in_the_cache * -(-context // block) + 1,
        "enable_chunked_prefill": is_chunked,
        "enable_prefix_caching": has_prefix_caching,
        "scalars": {"scheduler": scheduler},
    }
    findings, output, reached = played(config, steps_per_call=steps_per_call)
    if steps_per_call > 1:  # A short prefill can begin and end between two calls.
        findings.steps_not_run.pop("aborted in prefill", None)
    assert (findings.wrong, findings.steps_not_run, reached["context"]) == (None, {}, context)
    assert max(len(each.prompt) + each.new_tokens for batch in output.batches for each in batch.requests) == context


def test_a_production_size_costs_the_reference_few_tokens():
    config = {"max_model_len": 16384, "max_num_batched_tokens": 2048, "max_num_seqs": 128, "cache_blocks": 12_000}
    findings, output, reached = played(config)
    assert (findings.steps_not_run, reached["context"], reached["highest_block"]) == ({}, 16384, 11_999)
    prompts = [tuple(each.prompt[:-1]) for batch in output.batches for each in batch.outputs if each.completions]
    assert sum(map(len, prompts)) > 200_000
    assert sum(map(len, set(prompts))) < 3 * 16384


def test_both_sides_of_each_graph_are_met():
    _, output, _ = played({"graphs": graphs("FULL", sizes=(3, 11, 40))})
    lone = {len(batch.requests[0].prompt) for batch in output.of_step(shapes.LENGTHS).batches}
    assert lone >= {11, 12, 40, 41, 16, 17, 256, 257, 511}
    (_, ramp) = output.of_step(shapes.BATCH_SIZES).batches
    assert {sum(end >= each for end in ramp.ends) for each in ramp.ends} >= {3, 4, 5, 8, 9, 11, 12, 16}


def test_a_seed_gives_one_trace_and_another_seed_another():
    first, again, other = (played(seed=seed)[1].of_step(kinds.RANDOM).batches[0].requests for seed in (1, 1, 2))
    assert first == again
    assert [each.arrives for each in first] != [each.arrives for each in other]


@pytest.mark.parametrize(("drafts", "named", "has_draws"), [(0, False, True), (2, False, False), (2, True, True)])
def test_under_speculation_only_the_long_form_draws_at_random(drafts, named, has_draws):
    batches = played({"drafts": drafts}, named)[1].batches
    assert any("temperature" in each.sampling for batch in batches for each in batch.requests) == has_draws


def with_a_lower(name, value):
    """The scheduler keeps to a lower limit than the configuration has."""
    return lambda configured: ScheduledDriver(replace(configured, **{name: value}))


@pytest.mark.parametrize(
    ("driver", "missed"),
    [
        (with_a_lower("max_num_seqs", 9), {shapes.FULL_BATCH: "at most 9 of 16 requests ran at once"}),
        (with_a_lower("max_num_batched_tokens", 250), {shapes.FULL_STEP: "the fullest step had 250 of 256 tokens"}),
        (with_a_lower("cache_blocks", 150), {cache.LAST_BLOCKS: "the highest block in use was 149 of 192"}),
        (
            with_a_lower("enable_prefix_caching", False),
            {cache.SHARED_PREFIX: "at most 0 of 8 requests shared a prefix"},
        ),
    ],
)
def test_a_state_that_the_workers_never_saw_is_unverified_by_name(driver, missed):
    assert played(driver=driver)[0].steps_not_run == missed


def test_an_engine_that_ignores_aborts_and_never_preempts_is_unverified_for_them():
    class Stubborn(ScheduledDriver):
        def __init__(self, configured):
            super().__init__(replace(configured, cache_blocks=10**4))

        def submit(self, requests, logprobs):
            return super().submit([replace(each, new_tokens=min(each.new_tokens, 40)) for each in requests], logprobs)

        def abort(self, request_id):
            while any(each.id == request_id for each in self._waiting + self._running):
                self._finished_early |= dict(self._one_step())
            del self._finished_early[request_id]

        def step(self):
            finished, self._finished_early = self._finished_early, {}
            return finished | super().step()

        def is_busy(self):
            return super().is_busy() or bool(self._finished_early)

        def preempt_running(self):
            pass

        _finished_early = {}

    missed = played({"max_num_batched_tokens": 4096, "enable_chunked_prefill": False}, driver=Stubborn)[0].steps_not_run
    assert missed.keys() >= {"aborted queued", aborts.DECODE_ABORT, cache.PREEMPTION}


class Padding(ScheduledDriver):
    """As IBM's Spyre does, it pads each prompt to a multiple of 64 before it checks the length. It has no masks."""

    limit = 1024

    def submit(self, requests, logprobs):
        if any(-(-len(each.prompt) // 64) * 64 + each.new_tokens > self.limit for each in requests):
            raise RequestRefused("too long")
        if any("allowed_token_ids" in each.sampling for each in requests):
            raise RequestRefused("no masks")
        return super().submit(requests, logprobs)


def test_it_keeps_within_what_a_platform_accepts():
    findings, _, reached = played(named=True, driver=Padding)
    assert (findings.wrong, findings.steps_not_run, reached["context"]) == (None, {}, 1024)
    assert findings.evidence == {"kinds_refused": {"masked": "no masks"}}
    findings, _, _ = played(driver=type("Short", (Padding,), {"limit": 600}))
    assert findings.steps_not_run == {shapes.CONTEXT: "the platform refuses requests over about 514 tokens: too long"}


def test_a_slow_engine_is_unverified_and_not_hung():
    missed = played(timeouts={"generate": 1e-9})[0]
    assert missed.no_proof == "the workload generated no token"


def test_without_the_workers_steps_the_output_is_judged_and_the_states_are_unverified():
    driver = ToyDriver(Model(), fault=ignoring("allowed_token_ids"))
    output = requests.run(ToyEngine(driver), Traffic().options(Settings(workload={"run": "traffic"})))
    findings = Traffic().judge(output, toy_trial(Model()))
    assert (list(findings.steps_not_run), findings.wrong.step) == (["states of traffic"], kinds.ALONE)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (ignoring("allowed_token_ids"), "a token is not among the request's allowed_token_ids"),
        (changing("allowed_token_ids", lambda allowed: allowed[:1]), "nats below the best allowed token"),
        (changing("temperature", lambda _: 50, lambda each: each.update(top_k=0) or True), "that top_k allows"),
        (changing("structured_outputs", lambda _: {"choice": ["Lima"]}), "'Lima' is none of the choices"),
    ],
)
def test_a_request_without_logprobs_is_judged_too(fault, words):
    def on_a_copy(request):
        return fault(replace(request, sampling=dict(request.sampling)))

    findings, output, _ = played(named=True, fault=on_a_copy)
    wrong = findings.wrong
    assert (wrong.step, words in wrong.message) == (kinds.ALONE, True)
    assert wrong.judge(output.of_step(wrong.step), toy_trial(Model())).wrong == wrong


def test_an_engine_that_loses_a_request_of_a_trace_is_wrong():
    class Losing(ScheduledDriver):
        def step(self):
            return {name: output for name, output in super().step().items() if len(output.prompt) != 33}

    assert played(driver=Losing)[0].wrong.message == f"{shapes.LENGTHS}: 1 requests gave 0 outputs"


def test_distant_tokens_of_the_longest_prompt_differ_from_near_ones():
    (batch,) = played()[1].of_step(shapes.CONTEXT).batches
    prompt = batch.requests[0].prompt
    assert len(prompt) == 1020
    assert all(prompt[-window - 1] != prompt[-window // 2 - 1] for window in (128, 256, 512))
