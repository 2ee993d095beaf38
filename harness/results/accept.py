"""Turns observed statuses into narrow `expect` rules."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.matrix.cases.case import Case, Matrix
from harness.matrix.cases.selection import label_of
from harness.matrix.schema.matrix_file import Rule
from harness.matrix.schema.settings import satisfies
from harness.matrix.vocabulary import MODE_AXES, WORKING
from harness.results import fallbacks
from harness.results.reading import INCIDENTAL, changed_values, has_verdict, is_red
from harness.results.record import CaseResult
from harness.results.redact import MASK

MATCH_CHARACTERS = 120
# A stored message also differs from the engine's where a secret was hidden.
_CHANGING = re.compile(rf"{INCIDENTAL.pattern}|{re.escape(MASK)}")
# In a log, so do counts, clock times and colours.
_CHANGING_IN_LOGS = re.compile(rf"{_CHANGING.pattern}|\x1b\[[\d;]*m|\b\d+\b|[\x00-\x1f\x7f-\x9f]")
# What vLLM puts before a message: the process, the level, the time, and last the file and line.
_LOG_PREFIX = re.compile(r"^.*?\[[\w./-]+\.py:\d+\] *")
LOGGED = "logged: "


class Observation(NamedTuple):
    case: CaseResult
    packages: Mapping[str, str]
    """The versions in the environment that ran it."""


@dataclass
class Proposal:
    """Cases that did the same thing, and so share the body of a rule and its reason."""

    body: dict[str, Any]
    seen: list[Observation] = field(default_factory=list)
    selectors: list[dict[str, str]] = field(default_factory=list)
    reason: str | None = None

    @property
    def needs_reason(self) -> bool:
        return self.body["status"] not in WORKING

    def rules(self) -> list[dict[str, Any]]:
        reason = {"reason": self.reason} if self.reason else {}
        return [{"when": when, **self.body, **reason} for when in _compact(self.selectors)]


@dataclass
class Plan:
    proposals: list[Proposal] = field(default_factory=list)
    refused: list[tuple[CaseResult, str]] = field(default_factory=list)
    """The cases that no rule can make green, each with the reason."""


def plan(matrix: Matrix, observations: Iterable[Observation]) -> Plan:
    """The rules that this matrix lacks for what was observed of it."""
    made = Plan()
    cases = {case.id: case for case in matrix.cases}
    by_id: dict[str, list[Observation]] = defaultdict(list)
    for seen in observations:
        if seen.case.status == "blocked":
            made.refused.append((seen.case, "blocked is no verdict, and is never accepted"))
        elif has_verdict(seen.case):
            by_id[seen.case.id].append(seen)
    proposals: dict[str, Proposal] = {}
    shapes = {frozenset(case.axes) for case in matrix.cases}
    for name, everywhere in by_id.items():
        case = cases.get(name)
        for seen in filter(is_undeclared, everywhere):
            try:
                if case is None:
                    raise _Refusal("the matrix no longer has this case")
                if body := _new_body(case, seen, everywhere):
                    selector = _selector(case, shapes)
                    proposal = proposals.setdefault(json.dumps(body), Proposal(body))
                    proposal.seen.append(seen)
                    proposal.selectors.append(selector)
            except _Refusal as refusal:
                made.refused.append((seen.case, str(refusal)))
    made.proposals = list(proposals.values())
    return made


def holds(rule: Rule | None, case: CaseResult) -> bool:
    """Whether a rule says just what `accept` would say of this case."""
    if rule is None:
        return case.status == "supported"
    said = rule.model_dump(include={"status", "effective", "error"}, exclude_defaults=True)
    if said != Rule.model_validate(_body(case)).model_dump(exclude={"fallbacks"}, exclude_defaults=True):
        return False
    # Patterns may be worded in any way, as long as they find just these fallbacks.
    return case.status != "fallback" or not (fallbacks.unlisted(case, rule) or fallbacks.unseen(case, rule.fallbacks))


class _Refusal(Exception):
    pass


def is_undeclared(seen: Observation) -> bool:
    """Whether the case failed its run, or fell back in a way that no rule lists."""
    case = seen.case
    if is_red(case):
        return True
    return case.status == "fallback" and (case.expected is None or bool(fallbacks.unlisted(case, case.expected)))


def _new_body(case: Case, seen: Observation, everywhere: Sequence[Observation]) -> dict[str, Any] | None:
    """All of the rule but `when` and `reason`. None if the matrix says it already."""
    rule = case.rule(seen.packages)
    if holds(rule, seen.case):
        if seen.case.status in WORKING and seen.case.unverified and is_red(seen.case):
            raise _Refusal("it is unverified, and no rule makes that pass under --matrix-strict")
        return None
    body = _body(seen.case)
    # A rule for every version would hide the matrix's rules for other versions, and other environments' results.
    packages = {name for other in case.rules() for name in other.versions}
    rivals = [other for other in everywhere if _body(other.case) != body]
    for rival in rivals:
        differing = [name for name, version in seen.packages.items() if rival.packages.get(name) != version]
        packages.update(["vllm"] if "vllm" in differing else differing)
    versions = {name: f"=={seen.packages[name]}" for name in sorted(packages) if name in seen.packages}
    if packages and not (versions and _within(seen.packages, versions)):
        raise _Refusal(f"its rule must name the version of {', '.join(sorted(packages))}, and that is not known")
    if rival_statuses := [rival.case.status for rival in rivals if _within(rival.packages, versions)]:
        raise _Refusal(f"with the same versions it had another result too ({rival_statuses[0]}); a rule covers both")
    return {"versions": versions, **body} if versions else body


def _within(packages: Mapping[str, str], versions: Mapping[str, str]) -> bool:
    return all(name in packages and satisfies(packages[name], wanted) for name, wanted in versions.items())


def _body(case: CaseResult) -> dict[str, Any]:
    body: dict[str, Any] = {"status": case.status}
    if case.status == "fallback" and (changed := changed_values(case)):
        body["effective"] = changed
    if case.status == "fallback" and (lines := fallbacks.others(case)):
        body["fallbacks"] = sorted(set(map(_fallback_pattern, lines)))
    if case.status in ("rejected", "crashed") and case.cause:
        pattern = _pattern(case.cause.message)
        body["error"] = {"type": case.cause.type, **({"match": pattern} if pattern else {})}
    elif case.status == "rejected":
        raise _Refusal("it was rejected with no recorded error")
    return body


def _pattern(message: str) -> str:
    """A regular expression for the start of a message, open where the message changes from run to run."""
    # Pydantic puts the refusal's own words after a heading, and before a dump of the arguments.
    refusal = re.search(r"(?m)^\s*(?:\w+ \w+, )?(.*?) \[type=\w+, input_value=", message)
    line = re.split(r"[\x00-\x1f\x7f-\x9f]", (refusal[1] if refusal else message).strip())[0]
    return _start_of(line, _CHANGING)


def _fallback_pattern(line: str) -> str:
    """A regular expression for a fallback that is no changed value."""
    if line.startswith(LOGGED):
        message = _LOG_PREFIX.sub("", line.removeprefix(LOGGED))
        return f"^{LOGGED}.*{_start_of(message, _CHANGING_IN_LOGS)}"
    # These are the harness's own words, in which every word and count tells one fallback from another.
    return f"^{'.+'.join(map(_escaped, _CHANGING.split(line)))}$"


def _start_of(text: str, changing: re.Pattern[str]) -> str:
    pieces = []
    room = MATCH_CHARACTERS
    for piece in changing.split(text):
        if room > 0 and piece:
            pieces.append(_escaped(piece[:room]))
        room -= len(piece)
    return ".+".join(pieces).strip()


def _escaped(text: str) -> str:
    """As `re.escape`, which also escapes spaces and so is hard to read."""
    return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)


def _selector(case: Case, shapes: set[frozenset[str]]) -> dict[str, str]:
    """A `when` that matches this case and no other."""
    selector = {axis: label for axis in case.matrix.axes if (label := label_of(case.axes, axis)) is not None}
    # Only an included case lacks axes, and only a case with more of them can then match too.
    if any(shape - set(MODE_AXES) > case.axes.keys() - set(MODE_AXES) for shape in shapes):
        for other in case.matrix.cases:
            if other is not case and all(label_of(other.axes, axis) == label for axis, label in selector.items()):
                raise _Refusal(f"any rule for it covers {other.id} too; give it a label on every axis")
    return selector


def _compact(selectors: list[dict[str, str]]) -> list[dict[str, str | list[str]]]:
    """Join selectors that differ on one axis alone. What they match stays exactly the same."""
    boxes = [{axis: {label: None} for axis, label in selector.items()} for selector in selectors]
    for axis in dict.fromkeys(axis for box in boxes for axis in reversed(box)):
        joined: dict[object, dict[str, dict[str, None]]] = {}
        for box in boxes:
            rest = tuple((other, None if other == axis else frozenset(labels)) for other, labels in box.items())
            first = joined.setdefault(rest, box)
            if axis in box:
                first[axis].update(box[axis])
        boxes = list(joined.values())
    return [
        {axis: [*labels] if len(labels) > 1 else next(iter(labels)) for axis, labels in box.items()} for box in boxes
    ]
