"""Streams, and a client that hangs up."""

from dataclasses import replace

import pytest

from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import AbortedBatch
from harness.judging.reference import ReferenceScores
from harness.workloads.serving import Serving
from harness.workloads.serving.requests import ABORT, STREAMS
from tests.unit.builders import transcript, trial
from tests.unit.fixed_model import answered, reference, wrong


def judged(texts=("a", "b"), decoded=("a", "b"), chunks=(2, 2), token=1, aborted=(), **config):
    each = [answered(STREAMS, [token], text=text) for text in texts]
    outputs = [replace(batch.outputs[0], chunks=count) for batch, count in zip(each, chunks, strict=True)]
    streams = replace(each[0], requests=each[0].requests * 2, outputs=outputs)
    output = transcript(streams, answered("chat", [1]), aborted_batches=list(aborted))

    def decoding(questions):
        scores = zip(reference(questions).scores, [*decoded, "a chat"], strict=True)
        return ReferenceScores("r", [replace(score, text=text) for score, text in scores])

    return Serving().judge(output, trial(reference=decoding, logprobs=0, config=config))


def after_an_abort(engine_steps, **config):
    """The aborted request had asked for 900 tokens."""
    return judged(aborted=[AbortedBatch(ABORT, [Request([7], 900)], engine_steps)], **config)


def test_a_stream_may_differ_from_its_tokens_in_spaces_and_half_a_character():
    findings = judged([" a b", "c"], ["ab\n", "c\N{REPLACEMENT CHARACTER}"])
    assert (findings.wrong, findings.unjudged, findings.evidence) == (None, None, {})


def test_a_stream_that_lost_a_chunk_is_wrong():
    assert judged(decoded=["a", "bc"]).wrong == wrong(STREAMS, "the chunks spell 'b', and their tokens 'bc'")


def test_some_stream_must_come_in_pieces():
    assert judged(chunks=(1, 2)).wrong is None
    assert judged(chunks=(1, 1)).wrong == wrong(STREAMS, "every stream came in one piece")


def test_a_streams_tokens_are_scored_like_any():
    assert "below the reference's best" in judged(token=2).wrong.message


@pytest.mark.parametrize(("steps", "drafts"), [(3, 0), (450, 0), (150, 2)])
def test_an_aborted_request_may_last_for_half_of_its_steps(steps, drafts):
    findings = after_an_abort(steps, drafts=drafts)
    assert (findings.wrong, findings.evidence) == (None, {"steps_around_the_abort": steps})


@pytest.mark.parametrize(("steps", "drafts"), [(451, 0), (900, 0), (151, 2)])
def test_one_that_goes_on_for_longer_is_wrong(steps, drafts):
    said = f"the engine went on for {steps} steps with a request whose client had hung up"
    assert after_an_abort(steps, drafts=drafts).wrong == wrong(ABORT, said)


def test_an_abort_whose_steps_were_not_counted_is_not_plain_green():
    assert after_an_abort(None).steps_not_run == {ABORT: "vLLM does not count its steps; remove disable_log_stats"}


def test_an_ignored_abort_is_shown_again_without_a_reference():
    found = after_an_abort(900).wrong
    alone = transcript(aborted_batches=[AbortedBatch(ABORT, [Request([7], 900)], 900)])
    assert found.judge(alone, trial()).wrong == found
