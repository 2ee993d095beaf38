"""What a case that runs a plugin's code must satisfy once its layers of settings are merged."""

from __future__ import annotations

from harness.matrix.cases.case import Case, Matrix
from harness.matrix.schema.block import all_mistakes
from harness.matrix.schema.contract import Call, names, references
from harness.matrix.schema.mistakes import ERRORS, Collector
from harness.matrix.schema.settings import SCRIPT_KEYS, Settings
from harness.matrix.vocabulary import AUTO, unknown
from harness.matrix.yaml_file.source import Mistake, Place


def check(matrix: Matrix, collector: Collector) -> None:
    """Notes each mistake at the layer that gave the key at fault, with the first case that shows it."""
    layers = [matrix.file.given(), *(layer for axis in matrix.axes.values() for layer in axis.values())]
    layers += [case.own for case in matrix.cases if case.own]
    if not any(SCRIPT_KEYS & layer.keys() or layer.get("stage") == "call" for layer in layers):
        return
    seen = set()
    for case in matrix.cases:
        try:
            _check(case, case.settings())
        except ERRORS as error:
            for mistake in all_mistakes(error):
                place = *_layer(case, mistake.place), *mistake.place
                if (place, str(mistake)) not in seen:
                    seen.add((place, str(mistake)))
                    collector.note(Mistake(f"{mistake} (in the case {case.id})"), *place)


def _layer(case: Case, place: Place) -> Place:
    """The last layer that has as much of `place` as any, or else the case's last variant."""
    file = case.matrix.file
    layers: list[tuple[Place, object]] = [((), file.given())]
    for axis, text in case.axes.items():
        if isinstance(file.axes.get(axis), dict):
            layers.append((("axes", axis, text), case.matrix.axes[axis][text]))
    if case.own:
        entries = (n for n, entry in enumerate(file.include) if case.own == _inline(entry, case))
        layers.append((("include", next(entries, 0)), case.own))

    def depth(layer: object) -> int:
        for count, step in enumerate(place):
            if not isinstance(layer, dict) or step not in layer:
                return count
            layer = layer[step]
        return len(place)

    return max(reversed(layers), key=lambda each: depth(each[1]))[0]


def _inline(entry: dict[str, object], case: Case) -> dict[str, object]:
    return Settings.model_validate({key: entry[key] for key in case.own or () if key in entry}).given()


def _check(case: Case, settings: Settings) -> None:
    if not settings.scripted():
        return
    if settings.stage == "generate":
        if settings.contract:
            raise Mistake("a contract case has no hardware to generate on; remove 'stage'", "stage")
        key = min(SCRIPT_KEYS & settings.model_fields_set - {"contract"})
        raise Mistake(f"{key!r} needs 'contract: true', or the stage 'config' or 'call'", key)
    if (settings.stage == "call") != (settings.call is not None):
        raise Mistake("the stage is 'call' for a case with a 'call' block, and for no other", "stage")
    _check_names(settings)
    if settings.check.empty() and not _judged_otherwise(case, settings):
        raise Mistake("this case checks nothing; give it a 'check', or an 'expect' rule for its refusal", "check")


def _check_names(settings: Settings) -> None:
    known = {"platform", "model", "calls", *(["config"] if settings.call else [])}

    def use(data: object, *place: str) -> None:
        try:
            missing = names(references(data)) - known
        except Mistake as mistake:
            raise Mistake(f"{mistake}; a dollar sign of your own is '$$'", *place) from None
        if missing:
            raise Mistake(unknown("name", min(missing), known), *place)

    def call(step: Call, name: str, *place: str) -> None:
        if step.target is None:
            raise Mistake("a call needs 'target'", *place)
        if name in known:
            raise Mistake(f"the name {name!r} is given twice", *place)
        use(step.model_dump(), *place)
        known.add(name)

    for name, step in settings.prepare.items():
        call(step, name, "prepare", name)
    for path, value in settings.assign.items():
        use([f"${path}", value], "assign", path)
    if settings.call:
        call(settings.call, "result", "call")
    known |= {"config", "error"}
    for name, step in settings.then.items():
        call(step, name, "then", name)
    for path, value in settings.check.values.items():
        use([f"${path}", value], "check", "values", path)


def _judged_otherwise(case: Case, settings: Settings) -> bool:
    """Whether more than the absence of an error is asked, whichever versions are installed."""
    modes = case.modes(settings.engine)
    if settings.stage == "config" and {modes["cudagraph_mode"], modes["compilation_mode"]} != {AUTO}:
        return True
    for rule in case.rules():
        if rule.status == "supported" and not rule.effective:
            return False
        if not rule.versions:
            return True
    return False
