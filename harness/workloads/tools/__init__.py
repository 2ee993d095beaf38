"""The `tools` workload: the OpenAI server must turn a model's tool calls into `tool_calls`, streamed and not.

A workload is a set of requests and the check of their output. A case is one test of a matrix. A grammar forces the
model's text, so any model will do. `formats.py` writes that text for each of vLLM's tool parsers.
"""

from __future__ import annotations

import json
from pathlib import Path

from harness import Completion, Findings, Settings, Transcript, Trial, Workload, judge_forced_chats

from .formats import CALLS, FORMATS, NO_CALL, TEXT_WITHOUT_A_CALL

DEFAULT_PARSER = "hermes"


class Tools(Workload):
    name = "tools"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    entrypoints = ("server",)
    engine = {"enable_auto_tool_choice": True, "tool_call_parser": DEFAULT_PARSER, "trust_request_chat_template": True}
    """The engine arguments that it needs, unless the case sets other values."""
    exercises = ("enable_auto_tool_choice", "tool_call_parser")
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if it sets all arguments in `exercises`."""
        return all(map(settings.engine.get, self.exercises))

    def skip_reason(self, settings: Settings) -> str | None:
        if (parser := _parser(settings)) not in FORMATS:
            return f"the text that the tool parser {parser} reads is not known; the known ones are {', '.join(FORMATS)}"
        if settings.reasoning_parser():
            return "with a reasoning parser a grammar starts after the reasoning, so it cannot force the model's text"
        return None

    def options(self, settings: Settings) -> object:
        return {"seed": settings.workload.seed, "parser": _parser(settings)}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_forced_chats(output, trial, _problem)


def _parser(settings: Settings) -> str:
    return str(settings.engine.get("tool_call_parser", DEFAULT_PARSER))


def _problem(step: str, message: Completion) -> str | None:
    """What is wrong with the server's message for the forced text of this step."""
    try:
        calls = [(name, json.loads(arguments)) for name, arguments in message.tool_calls]
    except ValueError:
        return f"the arguments of the calls {message.tool_calls} are not JSON"
    text, ending = (TEXT_WITHOUT_A_CALL, "stop") if step == NO_CALL else ("", "tool_calls")
    if calls != CALLS[step]:
        return f"the calls are {calls}, not {CALLS[step]}"
    if message.text.strip() != text:
        return f"the content is {message.text!r}, not {text!r}"
    return None if message.finish_reason == ending else f"finish_reason is {message.finish_reason!r}, not {ending!r}"
