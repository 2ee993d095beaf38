"""The judges of `tools` and `reasoning`, on answers of a server that are written out."""

import json
from dataclasses import replace

import pytest

from harness import Batch, Completion, Request, Settings, Transcript
from harness.child.drivers.server.bodies import output_of
from harness.child.protocol.readback import Counts
from harness.child.protocol.requests import Output
from harness.workloads.reasoning import Reasoning
from harness.workloads.reasoning.requests import PARTS
from harness.workloads.tools import Tools
from harness.workloads.tools.formats import CALLS, NO_CALL, ONE_CALL, TEXT_WITHOUT_A_CALL
from tests.unit.builders import trial

FORCED = {"structured_outputs": {"choice": ["the text"]}}
RIGHT_CALL = Completion([1], [], "\n", "tool_calls", "", [(name, json.dumps(each)) for name, each in CALLS[ONE_CALL]])
STEP, (REASONING, ANSWER) = next(iter(PARTS.items()))
RIGHT_SPLIT = Completion([1], [], f"\n{ANSWER}", "stop", f"{REASONING}\n")


def judged(workload, step, whole, streamed, unparsed=" the text"):
    chat = Request([], 9, FORCED, chat="?")
    requests = [Request([7], 9, FORCED), chat, replace(chat, stream=True)]
    outputs = [Output([7], 0, [each]) for each in (Completion([1], [], unparsed), whole, streamed)]
    return workload.judge(Transcript([Batch(step, requests, outputs, Counts())]), trial())


@pytest.mark.parametrize(
    ("workload", "step", "right"),
    [
        (Tools(), ONE_CALL, RIGHT_CALL),
        (Tools(), NO_CALL, Completion([1], [], TEXT_WITHOUT_A_CALL, "stop")),
        (Reasoning(), STEP, RIGHT_SPLIT),
    ],
)
def test_white_space_around_the_parts_does_not_matter(workload, step, right):
    findings = judged(workload, step, right, right)
    assert (findings.wrong, findings.no_proof) == (None, None)


@pytest.mark.parametrize(
    ("workload", "step", "right", "changes", "words"),
    [
        (Tools(), ONE_CALL, RIGHT_CALL, {"tool_calls": []}, "the calls are [], not"),
        (Tools(), ONE_CALL, RIGHT_CALL, {"tool_calls": [("tide", '{"harbour": "St Ives", "days": "12"}')]}, "'12'"),
        (Tools(), ONE_CALL, RIGHT_CALL, {"tool_calls": [("tide", '{"harbour": "St')]}, "are not JSON"),
        (Tools(), ONE_CALL, RIGHT_CALL, {"text": "<tool"}, "the content is '<tool', not ''"),
        (Tools(), ONE_CALL, RIGHT_CALL, {"finish_reason": "stop"}, "finish_reason is 'stop', not 'tool_calls'"),
        (Reasoning(), STEP, RIGHT_SPLIT, {"reasoning": ""}, "the reasoning and the content are ('', 'Twice.')"),
        (Reasoning(), STEP, RIGHT_SPLIT, {"text": f"</think>{ANSWER}"}, "'</think>Twice.'"),
    ],
)
def test_a_wrong_message_is_found_streamed_and_not(workload, step, right, changes, words):
    wrong = replace(right, **changes)
    whole, streamed = judged(workload, step, wrong, right).wrong, judged(workload, step, right, wrong).wrong
    assert whole.message.startswith(f"{step}: not streamed, ")
    assert (streamed.message.startswith(f"{step}: streamed, "), words in streamed.message) == (True, True)


def test_a_parser_is_not_blamed_if_the_grammar_did_not_force_the_text():
    free = Completion([1], [], "anything")
    findings = judged(Tools(), ONE_CALL, free, free, unparsed="anything")
    assert (findings.wrong, findings.no_proof) == (None, "the grammar for 'the text' let the model write 'anything'")


def test_the_pieces_of_a_stream_are_joined_by_their_call():
    deltas = [
        {"reasoning_content": "Hm"},
        {"reasoning": "m.", "tool_calls": [{"index": 0, "function": {"name": "tide"}}]},
        {"tool_calls": [{"index": 1, "function": {"name": "clock", "arguments": "{"}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": "{}"}}, {"index": 1, "function": {"arguments": "}"}}]},
    ]
    (joined,) = output_of({"choices": [{"index": 0, "delta": each}]} for each in deltas).completions
    assert (joined.reasoning, joined.tool_calls) == ("Hmm.", [("tide", "{}"), ("clock", "{}")])


@pytest.mark.parametrize(
    ("workload", "engine", "words"),
    [
        (Tools(), {"tool_call_parser": "acme"}, "the tool parser acme reads is not known"),
        (Tools(), {"reasoning_parser": "qwen3"}, "with a reasoning parser"),
        (
            Reasoning(),
            {"structured_outputs_config": {"reasoning_parser": "acme"}},
            "reasoning parser acme are not known",
        ),
    ],
)
def test_a_parser_whose_text_cannot_be_forced_is_skipped(workload, engine, words):
    assert (workload.skip_reason(Settings()), words in workload.skip_reason(Settings(engine=engine))) == (None, True)
