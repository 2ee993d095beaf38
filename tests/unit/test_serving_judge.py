"""Streams, and a client that hangs up."""

from dataclasses import replace

import pytest

from harness.child.workloads.serving import ABANDONED_TOKENS, ABORT, STREAMS, Served
from harness.run.check import Check
from harness.run.judges.serving import Serving
from tests.unit.builders import decode, generated, prefill, trial
from tests.unit.fixed_model import answered, reference, wrong


def judged(texts=("a", "b"), decoded=("a", "b"), chunks=(2, 2), steps=None, token=1):
    each = [answered(STREAMS, [token], text=text) for text in texts]
    outputs = [replace(call.outputs[0], chunks=count) for call, count in zip(each, chunks, strict=True)]
    streams = replace(each[0], requests=each[0].requests * 2, outputs=outputs)
    output = Served(generated(streams, answered("chat", [1]), logprobs=0), list(decoded), steps)
    return Serving().judge(output, trial(reference=reference))


def test_a_stream_may_differ_from_its_tokens_in_spaces_and_half_a_character():
    findings = judged([" a b", "c"], ["ab\n", "c\N{REPLACEMENT CHARACTER}"])
    assert (findings.wrong, findings.unjudged, findings.evidence) == (None, None, {})


def test_a_stream_that_lost_a_chunk_is_wrong():
    assert judged(decoded=["a", "bc"]).wrong == wrong(STREAMS, "the chunks spell 'b', and their tokens 'bc'")


def test_no_stream_goes_uncompared():
    with pytest.raises(ValueError, match="shorter"):
        judged(decoded=["a"])


def test_some_stream_must_come_in_pieces():
    assert judged(chunks=(1, 2)).wrong is None
    assert judged(chunks=(1, 1)).wrong == wrong(STREAMS, "every stream came in one piece")


def test_a_streams_tokens_are_scored_like_any():
    assert "below the reference's best" in judged(token=2).wrong.message


def test_an_abandoned_request_may_last_for_a_while():
    findings = judged(steps=[prefill(ABANDONED_TOKENS - 4), decode(2), decode(1)])
    assert (findings.wrong, findings.evidence) == (None, {"steps_around_the_abort": 3})


@pytest.mark.parametrize("steps", [[decode(2), decode(2), decode(1)], [prefill(ABANDONED_TOKENS - 1), decode(1)]])
def test_one_that_goes_on_beside_the_next_or_to_its_end_is_wrong(steps):
    assert judged(steps=steps).wrong == wrong(ABORT, "the engine went on with a request whose client had hung up")


def test_an_abort_of_which_no_step_was_seen_is_not_plain_green():
    findings = judged(steps=[])
    assert findings.steps_not_run == {ABORT: "the workers showed no step of it"}


def test_what_a_script_checks():
    streams = Check("check_streams(results, ARGUMENTS.get('tokenizer') or ARGUMENTS['model'])")
    assert judged(decoded=["a", "bc"]).check == judged(chunks=(1, 1)).check == streams
    abort = Check("check_abort(engine, results[0].request.prompt, new_tokens={})", (ABANDONED_TOKENS,))
    assert judged(steps=[decode(2)] * 2).check == abort
