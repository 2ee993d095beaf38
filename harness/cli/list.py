"""`vllm-matrix list`: prints the cases of some matrices, and the status that each case expects.

A case is one test: one combination of a matrix's values. The matrix's `expect` rules say which status a case should
have. The status `fallback` means that vLLM ran something other than what was asked. A rule names the fallback under
`effective` (the values that really ran) or under `fallbacks` (patterns for other fallbacks).
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from harness.cli.common import say
from harness.errors import UserError
from harness.matrix import loader
from harness.matrix.cases.case import Case, Matrix
from harness.matrix.schema.matrix_file import Rule
from harness.matrix.vocabulary import device_name, unknown
from harness.report.text import count, one_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, help="matrix files or folders (default: ./matrices, or else the shipped ones)"
    )
    parser.add_argument("--device", "--matrix-device", action="append", default=[], help="only this device's cases")


def run(args: argparse.Namespace) -> int:
    default = Path(loader.FOLDER) if Path(loader.FOLDER).is_dir() else loader.shipped()
    matrices = [loader.load(path) for path in loader.find(args.paths or [default])]
    devices = {device_name(name) for value in args.device for name in value.split(",")}
    valid_devices = loader.known_devices() | {case.device for matrix in matrices for case in matrix.cases}
    for name in devices - valid_devices:
        raise UserError(f"--device: {unknown('device', name, valid_devices)}")
    total = 0
    warnings = []
    for matrix in matrices:
        if cases := [case for case in matrix.cases if case.device in devices or not devices]:
            say(one_line(f"{matrix.name}: {matrix.file.description or ''}".rstrip(": ")))
            for case in cases:
                say(f"  {case.id}  {one_line(_expects(case), 1000)}")
            total += len(cases)
            warnings += _vague_rule_warnings(matrix, cases)
    say(count(total, "case"))
    for warning in warnings:
        say(one_line(f"warning: {warning}", 2000), sys.stderr)
    return 0


def _vague_rule_warnings(matrix: Matrix, cases: list[Case]) -> list[str]:
    """Return a warning for each rule of these cases that expects a fallback and does not say which one."""
    vague = {
        number
        for number, rule in enumerate(matrix.file.expect)
        if rule.status == "fallback" and not (rule.effective or rule.fallbacks)
    }
    if not vague:
        return []
    matching = (number for case in cases for number in matrix.rule_index.matching(case.axes))
    return [
        f"{matrix.path}: expect rule {number + 1} names no fallback, so it accepts every fallback, "
        "and under --matrix-strict it accepts none; "
        "give it 'effective' or 'fallbacks'"
        for number in sorted(vague.intersection(matching))
    ]


def _expects(case: Case) -> str:
    """Describe every rule that could apply to the case. Which one does depends on the installed package versions."""
    rules = [rule for _, rule in case.live_rules()]
    descriptions = [_describe(rule) for rule in rules]
    if all(rule.versions for rule in rules):  # On some versions no rule applies, so the default does.
        descriptions.append("supported or fallback")
    return "expects " + "; otherwise ".join(descriptions)


def _describe(rule: Rule) -> str:
    details = [f"{name}={value}" for name, value in rule.effective.items()]
    details += rule.fallbacks
    details += filter(None, (rule.error.type, rule.error.match)) if rule.error else []
    versions = ", ".join(f"{name}{specifier}" for name, specifier in rule.versions.items())
    parts = [
        rule.status,
        details and f"({', '.join(details)})",
        versions and f"with {versions}",
        rule.basis == "source" and "[from source]",  # The rule comes from reading the code, not from a run.
        rule.reason and f"- {rule.reason}",
    ]
    return " ".join(str(part) for part in parts if part)
