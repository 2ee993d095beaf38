"""The `reasoning` workload: the OpenAI server must split a model's reasoning from its answer, streamed and not.

A workload is a set of requests and the check of their output. A case is one test of a matrix. A grammar forces the
model's text, so any model will do whose tokenizer suits the parser.
"""

from __future__ import annotations

from pathlib import Path

from harness import Completion, Findings, Settings, Transcript, Trial, Workload, judge_forced_chats

from .requests import MARKERS, PARTS

DEFAULT_PARSER = "granite"
"""Its markers are plain words, which nearly every tokenizer has. The other parsers need tokens such as `<think>`."""


class Reasoning(Workload):
    name = "reasoning"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    entrypoints = ("server",)
    engine = {
        "reasoning_parser": DEFAULT_PARSER,
        # Otherwise vLLM would apply the grammar only after the reasoning.
        "structured_outputs_config": {"enable_in_reasoning": True},
        "trust_request_chat_template": True,
    }
    """The engine arguments that it needs, unless the case sets other values."""
    exercises = ("reasoning_parser", "structured_outputs_config")
    """The engine arguments whose features this workload tests."""

    def skip_reason(self, settings: Settings) -> str | None:
        if (parser := settings.reasoning_parser() or DEFAULT_PARSER) in MARKERS:
            return None
        return f"the markers of the reasoning parser {parser} are not known; the known ones are {', '.join(MARKERS)}"

    def options(self, settings: Settings) -> object:
        return {"seed": settings.workload.seed, "parser": settings.reasoning_parser() or DEFAULT_PARSER}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_forced_chats(output, trial, _problem)


def _problem(step: str, message: Completion) -> str | None:
    """What is wrong with the server's message for the forced text of this step."""
    parts = message.reasoning.strip(), message.text.strip()
    return None if parts == PARTS[step] else f"the reasoning and the content are {parts}, not {PARTS[step]}"
