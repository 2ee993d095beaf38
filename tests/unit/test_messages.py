"""What the parent makes of a line from a child."""

import json
import math

import pytest

from harness.child.protocol import wire
from harness.child.protocol.common import Exited, Logged, Phase
from harness.child.protocol.engine import WorkloadOutput
from harness.child.protocol.transcript import Transcript
from harness.run.process.messages import MalformedChildData, parse, validate
from tests.unit.builders import batch, decode, raised, read_back, transcript, worker

SCALARS = {"on": True, "one": 1, "share": 1.0, "text": "1", "unset": None}
READ_BACK = read_back(worker("FULL", [decode(1, "full")], config={"scalars": SCALARS}), draft_tokens=0)


@pytest.mark.parametrize(
    "message", [Phase("build"), Exited(1.5, 7, -11), Logged(1.5, 7, "vllm", "é\n", raised(KeyError("k"))), READ_BACK]
)
def test_a_message_is_one_line_and_arrives_as_it_was_sent(message):
    (line,) = wire.encode(message).splitlines()
    # Equality would take True for 1.
    assert repr(parse(line)) == repr(wire.decode(line)) == repr(message)


@pytest.mark.parametrize("line", [b"", b"Segmentation fault", b"\xff", b"[]", b"{}", b'{"__message__": "Other"}'])
def test_a_line_that_is_no_message(line):
    with pytest.raises(MalformedChildData, match="the child sent a line that is not a valid message"):
        parse(line)


def test_a_malformed_message_names_the_place():
    line = wire.encode(READ_BACK).replace(b'"dispatch_mode": "full"', b'"dispatch_mode": "fast"')
    with pytest.raises(
        MalformedChildData, match=r"the child's ReadBack is malformed at workers.0.activity.steps.0.dispatch_mode"
    ):
        parse(line)


def test_a_missing_field_is_not_made_up():
    fields = json.loads(wire.encode(READ_BACK))
    del fields["final"]
    with pytest.raises(MalformedChildData, match="malformed at final"):
        parse(json.dumps(fields).encode())


def test_a_workloads_output_is_checked_as_its_own_type():
    output = transcript(batch())
    assert validate(Transcript, parse(wire.encode(WorkloadOutput("text", output))).output, "the output") == output
    with pytest.raises(MalformedChildData, match="the output is malformed at the top"):
        validate(Transcript, None, "the output")


def test_a_nan_reaches_the_judge():
    sent = parse(wire.encode(WorkloadOutput("text", transcript(batch(rows=[[(1, math.nan)]])))))
    (completion,) = validate(Transcript, sent.output, "the output").batches[0].outputs[0].completions
    assert math.isnan(completion.logprobs[0][0][1])
