"""`vllm-matrix accept`: writes a run's unexpected statuses into its matrix files as `expect` rules.

`harness.results.accept` decides which rules to add, and `harness.results.outdated` which to remove. This module asks
the user for reasons, shows the change as a diff, and writes the files.

An `expect` rule says which status some cases (the tests of a matrix) should have. A proposal is a group of cases that
behaved alike, with the new rule for them. A night is a group of runs that are reported together.
"""

from __future__ import annotations

import argparse
import contextlib
import difflib
from collections import defaultdict
from pathlib import Path

import yaml

from harness.cli.common import reporting_write_errors, say
from harness.errors import UserError
from harness.matrix import loader
from harness.matrix.cases.case import Matrix
from harness.matrix.vocabulary import WORKING
from harness.matrix.yaml_file import amend, source
from harness.report.terminal import printable
from harness.report.text import count, one_line
from harness.results import archive, store
from harness.results.accept import ObservedCase, Proposal, is_undeclared, propose, rule_matches
from harness.results.faults import why
from harness.results.outdated import outdated, still_needed
from harness.results.record import Results

MAX_LISTED_CASES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a results file or a report folder, of one run or one night")
    add("-k", dest="text", default="", metavar="TEXT", help="only cases whose matrix::id contains this")
    add(
        "--matrix",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a matrix file or a folder of them, if not where the run had it; repeatable",
    )
    add("--reason", metavar="TEXT", help="the reason for every failure, in place of a question for each")
    add("-y", "--yes", action="store_true", help="write without asking")
    add("--dry-run", action="store_true", help="show the change, and neither ask nor write")


def run(args: argparse.Namespace) -> int:
    """Return 1 if some case could not be accepted or the user declined, and otherwise 0."""
    results = archive.load_night(args.results)
    named_matrices = {matrix.name: matrix for matrix in map(loader.load, loader.find(args.matrix))}
    if named_matrices and named_matrices.keys().isdisjoint(results.matrices):
        raise UserError(
            f"--matrix: the results have none of these matrices; they have {one_line(', '.join(results.matrices))}"
        )
    edits: dict[Path, tuple[str, str]] = {}  # Each file's text, before and after the change.
    refused = 0
    for name, observations in _observations_by_matrix(results, args.text).items():
        matrix = named_matrices.get(name) or _load_from_recorded_path(results, name)
        proposals, refusals = propose(matrix, observations)
        for case, reason in refusals:
            say(one_line(f"Not accepted: {case.name} ({case.status}): {reason}", 2000))
        refused += len(refusals)
        if proposals:
            before = _read_editable(matrix.path)
            edits[matrix.path] = before, _amended(matrix, before, proposals, args)
    for path, (before, after) in edits.items():
        lines = difflib.unified_diff(before.splitlines(), after.splitlines(), str(path), str(path), lineterm="")
        print(printable("\n".join(lines)))
    if not edits:
        print("Nothing to accept.")
    elif not args.dry_run:
        if not args.yes and _ask("Write this? [y/N] ", "--yes").lower() not in ("y", "yes"):
            print("Nothing was written.")
            return 1
        for path, (before, after) in edits.items():
            _write(path, before, after)
    return int(refused > 0)


def _observations_by_matrix(results: Results, text: str) -> dict[str, list[ObservedCase]]:
    """Return the results whose name contains `text`, for each matrix in which one of them was unexpected."""
    packages = {environment.id: environment.packages for environment in results.environments}
    observed = defaultdict(list)
    for case in results.cases:
        if text.lower() in case.name.lower():
            observed[case.matrix].append(ObservedCase(case, packages.get(case.environment or "", {})))
    if text and not observed:
        raise UserError(f"no case's name contains {text!r}")
    return {name: seen for name, seen in observed.items() if any(map(is_undeclared, seen))}


def _load_from_recorded_path(results: Results, name: str) -> Matrix:
    path = Path(results.matrices[name].path if name in results.matrices else "")
    if not path.is_file():
        raise UserError(one_line(f"the matrix {name} is not at {path}; name its file with --matrix", 2000))
    return loader.load(path)


def _read_editable(path: Path) -> str:
    if path.resolve().is_relative_to(Path(loader.__file__).resolve().parents[1]):
        raise UserError(
            f"{path} is part of the installed package; copy it out with `vllm-matrix init`, and use --matrix"
        )
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise UserError(f"{path}: accept edits only UTF-8 files; save it as UTF-8") from None


def _reason(proposal: Proposal, args: argparse.Namespace) -> str | None:
    """Return the `reason` for a rule that expects a failure: from `--reason`, or else by asking the user."""
    if proposal.body["status"] in WORKING:  # The output was right, so the rule needs no reason.
        return None
    reason = one_line(args.reason or ("REASON" if args.dry_run else ""), 2000)
    if not reason:
        first = proposal.seen[0].case
        print(printable(f"\n{count(len(proposal.seen), 'case')} {first.status}: {one_line(why(first))}"))
        for seen in proposal.seen[:MAX_LISTED_CASES]:
            say(f"  {one_line(seen.case.name)}")
    while not reason:
        reason = one_line(_ask("Why is this expected? ", "--reason"), 2000)
    return reason


def _ask(question: str, option: str) -> str:
    try:
        return input(question).strip()
    except (EOFError, KeyboardInterrupt):
        print()
        raise UserError(f"no answer, so nothing was written; use {option} to go without this question") from None


def _amended(matrix: Matrix, before: str, proposals: list[Proposal], args: argparse.Namespace) -> str:
    """Return the file's text with the proposed rules added and the outdated ones removed.

    The new text is loaded as a check: only those rules may differ, and each observed status must be expected. If the
    check fails, this raises `UserError` with the edits to make by hand.
    """
    removed = outdated(matrix, proposals)
    if removed:
        removed &= amend.removable(before)  # A rule with a YAML anchor or alias must stay.
    needed = still_needed(matrix, proposals, removed)
    rules = [rule for proposal in needed for rule in proposal.rules(_reason(proposal, args))]
    with contextlib.suppress(UserError, yaml.YAMLError):
        after = amend.without_rules(amend.with_rules(before, rules), removed)
        new = loader.from_source(source.parse(after.encode(), matrix.path))
        kept = [rule for number, rule in enumerate(matrix.file.expect) if number not in removed]
        only_rules_changed = new.file.expect[: len(kept)] == kept and len(new.file.expect) == len(kept) + len(rules)
        only_rules_changed &= new.file.model_copy(update={"expect": matrix.file.expect}) == matrix.file
        cases = {case.id: case for case in new.cases}
        observations = (seen for proposal in proposals for seen in proposal.seen)
        if only_rules_changed and all(
            rule_matches(cases[case.id].rule(packages), case) for case, packages in observations
        ):
            return after
    to_remove = [f"Remove its rule {number + 1}." for number in sorted(removed)]
    by_hand = "\n".join([*to_remove, *(["Add these:", *amend.block(rules, 2)] if rules else [])])
    raise UserError(f"{matrix.path}: cannot change its 'expect' safely, so nothing was written.\n{by_hand}")


def _write(path: Path, before: str, after: str) -> None:
    file = path.resolve()
    with reporting_write_errors(path):
        if _read_editable(file) != before:
            raise UserError(f"{path}: changed meanwhile, so it was not written; run the command again")
        mode = file.stat().st_mode
        store.replace_file(file, after)
        file.chmod(mode)
    print(f"Wrote {path}")
