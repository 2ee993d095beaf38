"""What passes between an executor and the controller."""

import json
from unittest.mock import Mock

import pytest

from harness.plugin import link, messages
from harness.plugin.controller import Controller
from harness.plugin.messages import Agenda, CaseFinished, MalformedLinkMessage, PhaseBegan, StopRun
from tests.report.builders import MARKUP, case, evidence

PHASE = PhaseBegan(case="m::device=cpu", phase="build")
MALFORMED = {
    "not JSON": "{",
    "no envelope": "3",
    "unknown type": '["Greeting", {}]',
    "an answer": '["Acknowledged", {}]',
    "missing field": '["PhaseBegan", {"case": "a"}]',
    "unknown field": '["PhaseBegan", {"case": "a", "phase": "b", "more": 1}]',
    "unknown status": json.dumps(["CaseFinished", {"record": case().model_dump() | {"status": "fine"}, "logs": {}}]),
}


def test_a_finished_case_arrives_whole():
    sent = CaseFinished(record=case("wrong_output", **evidence(1, wrong=True)), logs={"logs/a.log": MARKUP})
    assert messages.decode_request(messages.encode(sent)) == sent


@pytest.mark.parametrize("text", MALFORMED.values(), ids=MALFORMED)
def test_a_workers_malformed_message_stops_the_run_and_records_nothing(text):
    recorder = Mock()
    controller = Controller(Mock(), recorder, Mock())
    stop = messages.decode(controller.respond(text, "gw0"), StopRun)
    assert stop.reason.startswith("internal error: MalformedLinkMessage")
    assert link.within_process(controller.respond).tell(PHASE) == stop
    assert recorder.mock_calls == []


def test_a_malformed_message_within_one_process_is_raised():
    with pytest.raises(MalformedLinkMessage, match="phase"):
        Controller(Mock(), Mock(), Mock()).respond(MALFORMED["missing field"], None)


def test_an_answer_to_another_question_is_refused():
    agenda = Agenda(order=[], durations={}, kept={}, revisions={}, seconds_left=None)
    with pytest.raises(MalformedLinkMessage, match="not a valid Acknowledged or StopRun message: its type is Agenda"):
        link.within_process(lambda text, worker: messages.encode(agenda)).tell(PHASE)
