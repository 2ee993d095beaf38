"""Whether each step of the `text` workload did what it is there for."""

import pytest

from harness.workloads.text.coverage import judge_coverage
from harness.workloads.text.plan import CACHED, GRAPH_CHUNK, GRAPH_MIXED, GRAPH_PREFILL, MIXED, PADDED, PREEMPTED
from tests.unit.builders import batch, decode, graphs, mixed, prefill, transcript, trial, worker

ROOMY = {"max_num_seqs": 16}
WHOLE = [decode(11), mixed(100)]


@pytest.mark.parametrize(
    ("hits", "cached", "proved", "not_run"),
    [
        ([16], 16, {}, {}),
        ([0, None, 16], 16, {}, {}),
        ([None], None, {}, {}),
        ([], None, {}, {}),
        ([0], 0, {"enable_prefix_caching": False}, {CACHED: "the repeated prompt did not hit the cache"}),
    ],
)
def test_prefix_caching_is_off_if_the_repeated_prompt_misses(hits, cached, proved, not_run):
    output = transcript(
        batch(cached=99), *(batch(CACHED, cached=hit) for hit in hits), steps_not_run={PREEMPTED: "not asked"}
    )
    findings = judge_coverage(output, trial())
    assert (findings.evidence, findings.effective) == ({"cached_tokens": cached}, proved)
    assert findings.steps_not_run == {PREEMPTED: "not asked", **not_run}


@pytest.mark.parametrize(("preemptions", "proved"), [(1, True), (0, False), (None, None)])
def test_preemption_is_proved_by_vllms_count(preemptions, proved):
    assert judge_coverage(transcript(batch(), batch(preemptions=preemptions)), trial()).effective == {
        "preemption": proved
    }


@pytest.mark.parametrize(
    ("steps", "missed"),
    [
        (WHOLE, {}),
        (None, {}),
        ([decode(10), mixed(9)], {PADDED: "at most 10 of 11 requests ran at once"}),
        ([decode(11), prefill(9)], {MIXED: "no step had a decode beside a prefill"}),
    ],
)
def test_the_workers_show_which_steps_missed_their_point(steps, missed):
    assert judge_coverage(transcript(), trial(worker(steps=steps), config=ROOMY)).steps_not_run == missed


def test_the_plans_own_reason_is_the_better_one():
    findings = judge_coverage(transcript(steps_not_run={MIXED: "not split"}), trial(worker(steps=[decode(11)])))
    assert findings.steps_not_run == {MIXED: "not split"}


@pytest.mark.parametrize(
    ("aimed", "steps", "why"),
    [
        (GRAPH_PREFILL, [prefill(8), prefill(5)], None),
        (GRAPH_CHUNK, [prefill(8, later=True), prefill(5, later=True)], None),
        (GRAPH_MIXED, [mixed(8), mixed(5)], None),
        (GRAPH_PREFILL, [prefill(8), prefill(9)], "no such step was padded to a graph"),
        (GRAPH_PREFILL, [prefill(5)], "no such step filled a graph exactly"),
        (GRAPH_PREFILL, [prefill(1), prefill(5)], "no such step filled a graph exactly"),
        (GRAPH_CHUNK, [prefill(8), prefill(5)], "no such step filled a graph exactly"),
    ],
)
def test_a_step_aimed_at_a_graph_must_both_fill_one_and_be_padded(aimed, steps, why):
    seen = trial(worker(steps=WHOLE + steps), config={"graphs": graphs("FULL")})
    assert judge_coverage(transcript(batch(), batch(aimed)), seen).steps_not_run == ({aimed: why} if why else {})


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        ({"enable_chunked_prefill": False}, [decode(8), prefill(9)]),
        ({"max_num_seqs": 1}, [decode(1), prefill(9)]),
        ({"max_num_seqs": 4}, [decode(4), mixed(9)]),
    ],
)
def test_a_step_that_the_configuration_makes_impossible_is_not_missed(config, steps):
    output = transcript(batch(GRAPH_MIXED)) if mixed(9) not in steps else transcript()
    assert judge_coverage(output, trial(worker(steps=steps), config=config)).steps_not_run == {}
