"""Writes the lines with which a script repeats what the workloads did to the engine.

The script reproduces a failed test. A workload is a set of requests, and its judge checks their output. An action is
one recorded call of a method of `Engine`. `literal` turns values into source, and `Code` marks text that is source
already.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.child.workload_api import Engine
from harness.judging import registry
from harness.judging.workload import Workload
from harness.run.reproducer.details import AttemptDetails
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.prompts import TEXT, PromptWriter


def action_lines(
    actions: Sequence[Action], details: AttemptDetails, literal: Literals, parent: Code, first_lines: Sequence[str]
) -> Iterator[str]:
    """Each action becomes a call of `engine`. `parent` is the source of the stand-in for pytest's process.

    The workload's whole `run` function is called instead if it used vLLM's object directly (the action `llm`), or if
    its judge needs all of its output (`wrong.judge` is None).

    Each workload begins with `first_lines`. For wrong output, the lines leave what the judge needs in `output`.
    """
    wrong = details.wrong
    by_workload = {name: list(group) for name, group in itertools.groupby(actions, lambda action: action.workload)}
    if wrong and wrong.workload:
        by_workload.setdefault(wrong.workload.name, [])
    prompts = PromptWriter([request.prompt for action in actions for request in action.requests])
    if prompts.text:
        yield f"{TEXT} = {prompts.text}"
    for name, group in by_workload.items():
        yield from first_lines
        yield f"engine = {literal.call(Engine, *map(Code, ('driver', 'configuration()', 'model_info()')), parent)}"
        is_judged = wrong is not None and wrong.workload is not None and wrong.workload.name == name
        if any(action.method == "llm" for action in group) or (is_judged and wrong and not wrong.judge):
            yield f"output = {_run_call(registry.named(name), details, literal)}"
            continue
        for action in group:
            requests = [_with_prompt_as_source(each, prompts) for each in action.requests]
            arguments = [literal.lines(requests) if isinstance(each, list) else each for each in action.arguments()]
            yield literal.call(f"engine.{action.method}", *arguments)
        if is_judged and wrong:
            yield f"output = {literal.call('engine.transcript.of_step', wrong.step)}"


def _with_prompt_as_source(request: Request, prompts: PromptWriter) -> Request:
    source: Any = Code(prompts.source(request.prompt))
    return replace(request, prompt=source)


def _run_call(workload: Workload, details: AttemptDetails, literal: Literals) -> Code:
    run = literal.bundle.add_from(Path(workload.requests), "run")
    return literal.call(run, Code("engine"), workload.options(details.plan.settings))
