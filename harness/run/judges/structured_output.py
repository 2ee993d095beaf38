"""The judge of the `structured_output` workload."""

from __future__ import annotations

import itertools
import json
import re

from harness.child.workloads.engine import Generated
from harness.child.workloads.structured_output import CHOICES, FIELDS, REGEX
from harness.judging.failure import Absent
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.check import Check
from harness.run.judges import scoring
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Sample
from harness.run.judges.scoring import Scoring

# Every document that the schema allows, with its keys in any order.
_DOCUMENTS = [
    json.dumps(dict(pairs))
    for values in itertools.product(*FIELDS.values())
    for pairs in itertools.permutations(zip(FIELDS, values, strict=True))
]
_JSON_TOKEN = re.compile(r'"[^"]*"?|\w+|\S')


class StructuredOutput(Feature):
    name = "structured_output"
    requests = "structured_output"
    output = Generated
    exercises = ("structured_outputs_config", "guided_decoding_backend")

    def is_called_for(self, settings: Settings) -> bool:
        return super().is_called_for(settings) and not _reasons_first(settings)

    def options(self, settings: Settings) -> int:
        if _reasons_first(settings):
            raise Absent("with a reasoning parser a grammar starts after the reasoning, which these requests never end")
        return super().options(settings)

    def judge(self, output: Generated, trial: Trial) -> Findings:
        """A free request that was constrained is far from the reference's best, as any wrong text is."""
        return scoring.judge(output, trial, rules=_rules)


def _reasons_first(settings: Settings) -> bool:
    nested = settings.engine.get("structured_outputs_config")
    return any(isinstance(each, dict) and each.get("reasoning_parser") for each in (settings.engine, nested))


def _rules(scored: Scoring) -> Findings:
    complete = set()
    for sample in scored.samples:
        form = next(iter(sample.request.sampling.get("structured_outputs", ())), None)
        if form is None:
            if any(_is_valid(sample.text, each) for each in ("json", "regex", "choice")):
                return scoring.no_proof(f"the model gives {sample.text!r} unasked")
        elif _is_valid(sample.text, form):
            complete.add(form)
        elif not (form == "json" and _ran_out_of_tokens(sample)):
            problem = f"{sample.text!r} does not fit the {form} that was asked for"
            return scoring.wrong_in(sample.step, problem, _check(sample, form))
    unfinished = {"json": "the model wrote white space until its tokens ran out"}
    return Findings(steps_not_run={} if "json" in complete else unfinished)


def _check(sample: Sample, form: str) -> Check:
    """A request with fewer new tokens would fit no grammar on any engine."""
    rule = {"json": FIELDS, "regex": REGEX, "choice": "|".join(map(re.escape, CHOICES))}[form]
    code = "check_json(results[{}], {})" if form == "json" else "check_pattern(results[{}], {})"
    return Check(code, (sample.number, rule), sample.number, divisible=False)


def _is_valid(text: str, form: str) -> bool:
    if form == "json":
        return any(_spelt(text) == _spelt(document) for document in _DOCUMENTS)
    return bool(re.fullmatch(REGEX, text)) if form == "regex" else text in CHOICES


def _ran_out_of_tokens(sample: Sample) -> bool:
    """JSON allows any amount of white space, and a small model may never get past it."""
    begun = _spelt(sample.text)
    return sample.finish_reason == "length" and any(_spelt(document).startswith(begun) for document in _DOCUMENTS)


def _spelt(text: str) -> str:
    """With one space between any two of its tokens."""
    return " ".join(_JSON_TOKEN.findall(text))
