"""Checks the contract cases of a matrix: the cases that call a plugin's code in place of building an engine.

The matrix, a variant and an `include` entry may each give a part of such a case. So these checks run on each case's
merged settings, and cannot be part of the schema.

A *case* is one test. A *variant* is a named group of settings that is one value of an axis. A case's calls run in the
order `prepare`, `assign`, `call`, `then`, and `$name` refers to an earlier result. `CONTRACT_KEYS` are the settings
that only contract cases have, and `Settings.is_contract_case` says whether a case uses any.
"""

from __future__ import annotations

from harness.matrix.cases.case import Case, Matrix
from harness.matrix.schema.block import all_mistakes
from harness.matrix.schema.contract import ContractCall, names, references
from harness.matrix.schema.mistakes import MISTAKE_ERRORS, MistakeCollector
from harness.matrix.schema.settings import CONTRACT_KEYS, Settings
from harness.matrix.vocabulary import AUTO, unknown
from harness.matrix.yaml_file.source import Location, Mistake


def check(matrix: Matrix, collector: MistakeCollector) -> None:
    """Record each mistake once, at the place in the file that gave the faulty key, and name the first case with it."""
    if not any(CONTRACT_KEYS & layer.keys() or layer.get("stage") == "call" for layer in matrix.layers()):
        return
    reported = set()
    for case in matrix.cases:
        try:
            _check_case(case, case.settings())
        except MISTAKE_ERRORS as error:
            for mistake in all_mistakes(error):
                location = *_block_that_gave(case, mistake.location), *mistake.location
                if (location, str(mistake)) not in reported:
                    reported.add((location, str(mistake)))
                    collector.add(Mistake(f"{mistake} (in the case {case.id})"), *location)


def _block_that_gave(case: Case, setting: Location) -> Location:
    """Return which of the top level, variants and `include` entry has most of `setting`'s keys. The last wins a tie."""
    file = case.matrix.file
    blocks: list[tuple[Location, object]] = [((), file.as_written())]
    for axis, text in case.axes.items():
        if isinstance(file.axes.get(axis), dict):
            blocks.append((("axes", axis, text), case.matrix.axes[axis][text]))
    if case.included_settings and case.include_index is not None:
        blocks.append((("include", case.include_index), case.included_settings))

    def keys_present(block: object) -> int:
        for count, key in enumerate(setting):
            if not isinstance(block, dict) or key not in block:
                return count
            block = block[key]
        return len(setting)

    return max(reversed(blocks), key=lambda each: keys_present(each[1]))[0]


def _check_case(case: Case, settings: Settings) -> None:
    if not settings.is_contract_case():
        return
    if settings.stage == "generate":
        if settings.contract:
            raise Mistake("a contract case has no hardware to generate on; remove 'stage'", "stage")
        key = min(CONTRACT_KEYS & settings.model_fields_set - {"contract"})
        raise Mistake(f"{key!r} needs 'contract: true', or the stage 'config' or 'call'", key)
    if (settings.stage == "call") != (settings.call is not None):
        raise Mistake("the stage is 'call' for a case with a 'call' block, and for no other", "stage")
    _check_references(settings)
    if settings.check.empty() and not _can_fail_without_check(case, settings):
        raise Mistake("this case checks nothing; give it a 'check', or an 'expect' rule for its refusal", "check")


def _check_references(settings: Settings) -> None:
    """Check that each `$name` is defined before it is used, taking the blocks in the order in which they run."""
    defined = {"platform", "model", "calls", *(["config"] if settings.call else [])}

    def check_uses(data: object, *location: str) -> None:
        try:
            undefined = names(references(data)) - defined
        except Mistake as mistake:
            raise Mistake(f"{mistake}; for a literal dollar sign, write '$$'", *location) from None
        if undefined:
            raise Mistake(unknown("name", min(undefined), defined), *location)

    def check_call(call: ContractCall, name: str, *location: str) -> None:
        if call.target is None:
            raise Mistake("a call needs 'target'", *location)
        if name in defined:
            raise Mistake(f"the name {name!r} is given twice", *location)
        check_uses(call.model_dump(), *location)
        defined.add(name)

    for name, named_call in settings.prepare.items():
        check_call(named_call, name, "prepare", name)
    for path, value in settings.assign.items():
        check_uses([f"${path}", value], "assign", path)
    if settings.call:
        check_call(settings.call, "result", "call")
    defined |= {"config", "error"}
    for name, named_call in settings.then.items():
        check_call(named_call, name, "then", name)
    for path, value in settings.check.values.items():
        check_uses([f"${path}", value], "check", "values", path)


def _can_fail_without_check(case: Case, settings: Settings) -> bool:
    """Whether a requested mode or an `expect` rule asks for more than "no error", for all package versions."""
    modes = case.modes(settings.engine)
    if settings.stage == "config" and {modes["cudagraph_mode"], modes["compilation_mode"]} != {AUTO}:
        return True
    for rule in case.rules():
        if rule.status == "supported" and not rule.effective:
            return False
        if not rule.versions:
            return True
    return False
