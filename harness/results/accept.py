"""Proposes the `expect` rules that `vllm-matrix accept` adds to a matrix.

Each rule is as narrow as the results allow: it matches only cases that were seen to behave in that way. A rule's *body*
is all of it except `when` and `reason`. A *selector* is a `when` that matches exactly one case.

A case is one test: one combination of the values (*labels*) on a matrix's axes. Of its statuses, `fallback` means that
vLLM ran something other than what was asked, `rejected` that vLLM refused on purpose, and `blocked` that the case could
not be tested. `WORKING` has the statuses with right output. A case is *red* if it fails its run, and *unverified* if
something that it asked for was not proven. A *runner* is one CI machine.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.masking.mask import MASK
from harness.matrix.cases.case import Case, Matrix
from harness.matrix.cases.selection import label_of
from harness.matrix.schema.matrix_file import Rule
from harness.matrix.schema.settings import satisfies_all
from harness.matrix.vocabulary import MODE_AXES, WORKING
from harness.results import fallbacks
from harness.results.reading import INCIDENTAL, changed_values, has_verdict, is_red
from harness.results.record import CaseResult

MATCH_CHARACTERS = 120
"""How much of the start of a message a rule's pattern covers."""
# The parts of a stored message that a pattern must not spell out: what varies between runs, and masked secrets.
_CHANGING = re.compile(rf"{INCIDENTAL.pattern}|{re.escape(MASK)}")
# A log line has more such parts: colour codes, any number, and control characters.
_CHANGING_IN_LOGS = re.compile(rf"{_CHANGING.pattern}|\x1b\[[\d;]*m|\b\d+\b|[\x00-\x1f\x7f-\x9f]")
# What vLLM puts before a message: the process, the level, the time, and last the file and line.
_LOG_PREFIX = re.compile(r"^.*?\[[\w./-]+\.py:\d+\] *")


class ObservedCase(NamedTuple):
    """One result of a case. Merged results may have several, from different runners."""

    case: CaseResult
    packages: Mapping[str, str]
    """The versions in the environment that ran it."""


@dataclass
class Proposal:
    """Cases that behaved in the same way, and so share a rule's body and reason."""

    body: dict[str, Any]
    seen: list[ObservedCase] = field(default_factory=list)
    selectors: dict[str, dict[str, str]] = field(default_factory=dict)
    """The selector of each case, by its id."""

    def rules(self, reason: str | None) -> list[dict[str, Any]]:
        """The rules as YAML data. Selectors are joined where that matches no further case."""
        selectors = [self.selectors[seen.case.id] for seen in self.seen]
        explanation = {"reason": reason} if reason else {}
        return [{"when": when, **self.body, **explanation} for when in _compact(selectors)]


def propose(
    matrix: Matrix, observations: Iterable[ObservedCase]
) -> tuple[list[Proposal], list[tuple[CaseResult, str]]]:
    """Propose a rule for each case that failed its run, or fell back in a way that the matrix does not list.

    Returns the proposals, and the cases that no rule can make green, each with the reason.
    """
    refused = []
    cases = {case.id: case for case in matrix.cases}
    by_id: dict[str, list[ObservedCase]] = defaultdict(list)
    for seen in observations:
        if seen.case.status == "blocked":
            refused.append((seen.case, "it was blocked, so it was not tested; remove the cause and run it again"))
        elif has_verdict(seen.case):
            by_id[seen.case.id].append(seen)
    proposals: dict[str, Proposal] = {}
    axis_sets = {frozenset(case.axes) for case in matrix.cases}
    for name, all_results in by_id.items():
        case = cases.get(name)
        for seen in filter(is_undeclared, all_results):
            try:
                if case is None:
                    raise _CannotAccept("the matrix no longer has this case")
                if body := _missing_rule_body(case, seen, all_results):
                    selector = _selector(case, axis_sets)
                    proposal = proposals.setdefault(json.dumps(body), Proposal(body))
                    proposal.seen.append(seen)
                    proposal.selectors[name] = selector
            except _CannotAccept as refusal:
                refused.append((seen.case, str(refusal)))
    return list(proposals.values()), refused


def rule_matches(rule: Rule | None, case: CaseResult) -> bool:
    """Whether a rule expects exactly what the case did. Having no rule means expecting `supported`."""
    if rule is None:
        return case.status == "supported"
    expected = rule.model_dump(include={"status", "effective", "error"}, exclude_defaults=True)
    if expected != Rule.model_validate(_rule_body(case)).model_dump(exclude={"fallbacks"}, exclude_defaults=True):
        return False
    # Patterns may be worded in any way, as long as they match exactly these fallbacks.
    return case.status != "fallback" or not (fallbacks.unlisted(case, rule) or fallbacks.unseen(case, rule.fallbacks))


class _CannotAccept(Exception):
    """No rule can describe the case. The message says why."""


def is_undeclared(seen: ObservedCase) -> bool:
    """Whether the case failed its run, or fell back in a way that no rule lists."""
    case = seen.case
    if is_red(case):
        return True
    return case.status == "fallback" and (case.expected is None or bool(fallbacks.unlisted(case, case.expected)))


def _missing_rule_body(case: Case, seen: ObservedCase, all_results: Sequence[ObservedCase]) -> dict[str, Any] | None:
    """The body of the rule that the result `seen` needs, or None if the matrix has such a rule.

    `all_results` are those of the same case from every runner. Raises `_CannotAccept` if no rule can describe `seen`.
    """
    rule = case.rule(seen.packages)
    if rule_matches(rule, seen.case):
        if seen.case.status in WORKING and seen.case.unverified and is_red(seen.case):
            raise _CannotAccept("it is unverified, and no rule makes that pass under --matrix-strict")
        return None
    body = _rule_body(seen.case)
    # The rule must name versions if the case has rules for other versions, or had another result on other versions.
    packages = {name for other in case.rules() for name in other.versions}
    disagreeing = [other for other in all_results if _rule_body(other.case) != body]
    for other in disagreeing:
        differing = [name for name, version in seen.packages.items() if other.packages.get(name) != version]
        packages.update(["vllm"] if "vllm" in differing else differing)
    versions = {name: f"=={seen.packages[name]}" for name in sorted(packages) if name in seen.packages}
    if packages and not (versions and satisfies_all(seen.packages, versions)):
        raise _CannotAccept(f"its rule must name the version of {', '.join(sorted(packages))}, and that is not known")
    if other_statuses := [other.case.status for other in disagreeing if satisfies_all(other.packages, versions)]:
        raise _CannotAccept(
            f"it was also {other_statuses[0]} with the same versions, and a rule cannot tell the two apart"
        )
    return {"versions": versions, **body} if versions else body


def _rule_body(case: CaseResult) -> dict[str, Any]:
    body: dict[str, Any] = {"status": case.status}
    if case.status == "fallback" and (changed := changed_values(case)):
        body["effective"] = changed
    if case.status == "fallback" and (lines := fallbacks.without_changed_values(case)):
        body["fallbacks"] = sorted(set(map(_fallback_pattern, lines)))
    if case.status in ("rejected", "crashed") and case.cause:
        pattern = _error_pattern(case.cause.message)
        body["error"] = {"type": case.cause.type, **({"match": pattern} if pattern else {})}
    elif case.status == "rejected":
        raise _CannotAccept("it was rejected with no recorded error")
    return body


def _error_pattern(message: str) -> str:
    """A regular expression for the start of an error message. It matches anything in the parts that vary."""
    # Pydantic wraps the real message of a validation error in a heading and a dump of the arguments.
    wrapped = re.search(r"(?m)^\s*(?:\w+ \w+, )?(.*?) \[type=\w+, input_value=", message)
    line = re.split(r"[\x00-\x1f\x7f-\x9f]", (wrapped[1] if wrapped else message).strip())[0]
    return _start_of(line, _CHANGING)


def _fallback_pattern(line: str) -> str:
    """A regular expression for a fallback that does not report a changed value."""
    if line.startswith(fallbacks.LOGGED):
        message = _LOG_PREFIX.sub("", line.removeprefix(fallbacks.LOGGED))
        return f"^{fallbacks.LOGGED}.*{_start_of(message, _CHANGING_IN_LOGS)}"
    # The harness wrote this line. All of it is matched, because its counts tell one fallback from another.
    return f"^{'.+'.join(map(_escaped, _CHANGING.split(line)))}$"


def _start_of(text: str, changing: re.Pattern[str]) -> str:
    """A regular expression for the start of `text`, with a wildcard for each part that `changing` matches."""
    pieces = []
    characters_left = MATCH_CHARACTERS
    for piece in changing.split(text):
        if characters_left > 0 and piece:
            pieces.append(_escaped(piece[:characters_left]))
        characters_left -= len(piece)
    return ".+".join(pieces).strip()


def _escaped(text: str) -> str:
    """Escape text for a regular expression. `re.escape` also escapes spaces, which makes a rule hard to read."""
    return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)


def _selector(case: Case, axis_sets: set[frozenset[str]]) -> dict[str, str]:
    """A `when` that matches this case and no other. `axis_sets` are the sets of axes that the matrix's cases have."""
    selector = {axis: label for axis in case.matrix.axes if (label := label_of(case.axes, axis)) is not None}
    # A case from the matrix's `include` list may lack some axes. Its selector can then also match a case that has more
    # of them. `MODE_AXES` (backend, graph mode and compile mode) are never lacking, since they default to `auto`.
    if any(axes - set(MODE_AXES) > case.axes.keys() - set(MODE_AXES) for axes in axis_sets):
        for other in case.matrix.cases:
            if other is not case and all(label_of(other.axes, axis) == label for axis, label in selector.items()):
                raise _CannotAccept(f"any rule for it covers {other.id} too; give it a label on every axis")
    return selector


def _compact(selectors: list[dict[str, str]]) -> list[dict[str, str | list[str]]]:
    """Join selectors that differ on only one axis, by listing its labels. They still match exactly the same cases."""
    conditions = [{axis: {label: None} for axis, label in selector.items()} for selector in selectors]
    for axis in dict.fromkeys(axis for condition in conditions for axis in reversed(condition)):
        joined: dict[object, dict[str, dict[str, None]]] = {}
        for condition in conditions:
            rest = tuple((other, None if other == axis else frozenset(labels)) for other, labels in condition.items())
            first = joined.setdefault(rest, condition)
            if axis in condition:
                first[axis].update(condition[axis])
        conditions = list(joined.values())
    return [
        {axis: [*labels] if len(labels) > 1 else next(iter(labels)) for axis, labels in condition.items()}
        for condition in conditions
    ]
