"""The tool calls that the `tools` workload forces, and the text in which a model makes them for each parser."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

Calls = list[tuple[str, dict[str, Any]]]
"""Each call's function and arguments."""

# The names of the steps.
ONE_CALL = "one call"
TWO_CALLS = "two calls"
NO_CALL = "no call"

PARAMETERS = {"tide": {"harbour": "string", "days": "integer"}, "clock": {"zone": "string"}}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Reads the {name}.",
            "parameters": {"type": "object", "properties": {each: {"type": kind} for each, kind in kinds.items()}},
        },
    }
    for name, kinds in PARAMETERS.items()
]
CALLS: dict[str, Calls] = {
    ONE_CALL: [("tide", {"harbour": "St Ives", "days": 12})],
    TWO_CALLS: [("tide", {"harbour": "Cork", "days": 3}), ("clock", {"zone": "UTC"})],
    NO_CALL: [],
}
TEXT_WITHOUT_A_CALL = "No tool is needed."


def _hermes(calls: Calls) -> str:
    bodies = (json.dumps({"name": name, "arguments": arguments}) for name, arguments in calls)
    return "\n".join(f"<tool_call>\n{body}\n</tool_call>" for body in bodies)


def _llama_json(calls: Calls) -> str:
    return "; ".join(json.dumps({"name": name, "parameters": arguments}) for name, arguments in calls)


def _pythonic(calls: Calls) -> str:
    written = (
        f"{name}({', '.join(f'{k}={json.dumps(v)}' for k, v in arguments.items())})" for name, arguments in calls
    )
    return f"[{', '.join(written)}]"


def _qwen_xml(calls: Calls) -> str:
    def call(name: str, arguments: dict[str, Any]) -> str:
        parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
        return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"

    return "\n".join(call(*each) for each in calls)


FORMATS: dict[str, Callable[[Calls], str]] = {
    "hermes": _hermes,
    "llama3_json": _llama_json,
    "pythonic": _pythonic,
    "qwen3_coder": _qwen_xml,
    "qwen3_xml": _qwen_xml,
}
"""By the value of `tool_call_parser`."""
