"""A loaded matrix and its cases."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.matrix.cases.selection import Selection, Selections
from harness.matrix.cases.selection import label_of as label_of
from harness.matrix.schema import checks
from harness.matrix.schema.arguments import lifted_modes
from harness.matrix.schema.matrix_file import MatrixFile, Rule
from harness.matrix.schema.settings import Settings, merge, satisfies, staged
from harness.matrix.vocabulary import AUTO, MODE_AXES, PRESETS

_NAMED_BY_ID = {"model", "engine", "env", "workload", "entrypoint"}


@dataclass(eq=False)
class Matrix:
    name: str
    path: Path
    file: MatrixFile
    axes: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """Axis name to label to the settings that the label brings, in the file's order."""
    rules: list[tuple[Selection, Rule]] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    rule_index: Selections = field(default_factory=lambda: Selections(()), repr=False)
    """Gives a case's rules as positions in `rules`."""

    def packages(self) -> set[str]:
        """Every package that this matrix has a condition on."""
        layers = [self.file.given(), *(layer for axis in self.axes.values() for layer in axis.values())]
        layers += [case.own for case in self.cases if case.own]
        return conditions_on_packages(layers) | {name for _, rule in self.rules for name in rule.versions}


@dataclass(frozen=True, eq=False, slots=True)
class Case:
    """One cell. It holds little, and works out its settings when asked: a matrix may have very many."""

    matrix: Matrix
    id: str
    axes: dict[str, str]
    own: dict[str, Any] | None = None
    """Settings that an included case brings itself."""
    amendment: dict[str, Any] | None = None
    """Settings from a hook."""

    @property
    def name(self) -> str:
        return f"{self.matrix.name}::{self.id}"

    @property
    def device(self) -> str:
        return self.axes["device"]

    def given(self) -> dict[str, Any]:
        """The matrix's settings, under those of each axis in the file's order, under the case's own."""
        layers = [labels[self.axes[axis]] for axis, labels in self.matrix.axes.items() if axis in self.axes]
        layers.append(self.own or {})
        if self.amendment:  # What the id stands for goes on top again.
            layers += [self.amendment, *({key: layer[key] for key in _NAMED_BY_ID & layer.keys()} for layer in layers)]
        return staged(merge(self.matrix.file.given(), *layers))

    def settings(self) -> Settings:
        return Settings.model_validate(self.given())

    def modes(self, engine: Mapping[str, Any]) -> dict[str, str]:
        """The backend and modes asked for, under vLLM's names. An axis wins over the engine arguments."""
        asked = {axis: self.axes[axis] for axis in MODE_AXES if self.axes.get(axis, AUTO) != AUTO}
        modes = dict.fromkeys(MODE_AXES, AUTO) | lifted_modes(engine) | asked
        if modes["backend"] in PRESETS:
            modes["backend"] = PRESETS[modes["backend"]].backend
        return modes

    def definition(self) -> str:
        """A digest that changes when an edit changes what this case runs."""
        device = self.matrix.file.devices.get(self.device)
        given = self.given()
        sources = [checks.source_digest(check, self.matrix.path) for check in given.get("checks", ())]
        text = json.dumps([given, device and device.model_dump(exclude_unset=True), *sources], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def rules(self) -> list[Rule]:
        """The rules whose `when` matches, the strongest first."""
        return [self.matrix.rules[number][1] for number in self.matrix.rule_index.matching(self.axes)]

    def live_rules(self, without: Collection[int] = ()) -> Iterator[tuple[int, Rule]]:
        """Those that may hold, with their positions: down to the first that holds whatever is installed."""
        for number in self.matrix.rule_index.matching(self.axes):
            if number in without:
                continue
            rule = self.matrix.rules[number][1]
            yield number, rule
            if not rule.versions:
                return

    def rule(self, versions: Mapping[str, str], without: Collection[int] = ()) -> Rule | None:
        """The rule that holds with these packages installed, were those at the positions `without` gone."""
        for _, rule in self.live_rules(without):
            if all(name in versions and satisfies(versions[name], spec or "") for name, spec in rule.versions.items()):
                return rule
        return None


def conditions_on_packages(layers: Iterable[Mapping[str, Any]]) -> set[str]:
    """The packages that these settings require, or that would show a required platform plugin."""
    conditions = [layer.get("requires", {}) for layer in layers]
    required = {name for requires in conditions for name in requires.get("packages", {})}
    return required | {f"torch_{word}" for requires in conditions if (word := requires.get("platform_plugin"))}
