"""`Matrix` and `Case`: a matrix file after it has been loaded and expanded.

A matrix file lists axes, such as `dtype`. A *label* is the name of one value of an axis, and may bring settings with
it. A *rule* is an entry of the file's `expect`, which says what result some cases should have.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.matrix.cases.selection import Selections
from harness.matrix.schema import checks
from harness.matrix.schema.arguments import requested_modes
from harness.matrix.schema.matrix_file import MatrixDefinition, Rule
from harness.matrix.schema.settings import Settings, merge, satisfies_all, with_implied_stage
from harness.matrix.vocabulary import AUTO, MODE_AXES, backend_name

SETTINGS_IN_ID = frozenset({"model", "engine", "env", "roles", "workload", "entrypoint", "compile_cache"})
"""The settings that decide what runs. If a label gives one, the case's id implies it, so nothing may replace it."""


@dataclass(eq=False)
class Matrix:
    name: str
    path: Path
    file: MatrixDefinition
    axes: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """`axes[axis][label]` holds the settings that the label gives. Axes and labels are in the file's order."""
    cases: list[Case] = field(default_factory=list)
    rule_index: Selections = field(default_factory=lambda: Selections(()), repr=False)
    """Finds the rules that match a case, as positions in `file.expect`."""

    def layers(self) -> list[dict[str, Any]]:
        """Return every block of settings in the file: the top-level one, each label's, and each included case's."""
        of_labels = [settings for labels in self.axes.values() for settings in labels.values()]
        included = [case.included_settings for case in self.cases if case.included_settings]
        return [self.file.as_written(), *of_labels, *included]

    def packages(self) -> set[str]:
        """Return each package whose presence or version matters to a requirement or a rule of this matrix."""
        return conditions_on_packages(self.layers()) | {name for rule in self.file.expect for name in rule.versions}


@dataclass(frozen=True, eq=False, slots=True)
class Case:
    """One combination of labels, which becomes one pytest item and one result in the report.

    A matrix may have 200,000 cases, so a case does not store its merged settings. It computes them when asked.
    """

    matrix: Matrix
    id: str
    axes: dict[str, str]
    """The case's label on each axis."""
    include_index: int | None = None
    """The position of the `include` entry that added this case, if one did."""
    included_settings: dict[str, Any] | None = None
    """The settings that are written in that `include` entry."""
    hook_settings: dict[str, Any] | None = None
    """The settings that `pytest_matrix_case_settings` hooks returned."""

    @property
    def name(self) -> str:
        return f"{self.matrix.name}::{self.id}"

    @property
    def device(self) -> str:
        return self.axes["device"]

    def as_written(self) -> dict[str, Any]:
        """Return the settings that were written for this case, merged into plain data.

        From weakest to strongest they are the matrix's, each label's in the order of the axes, the `include` entry's,
        and the hooks'. A hook cannot replace one of `SETTINGS_IN_ID` that a label or the `include` entry gives.
        """
        layers = self._label_and_include_layers()
        if self.hook_settings:
            in_id = [{key: layer[key] for key in layer if key in SETTINGS_IN_ID} for layer in layers]
            layers += [self.hook_settings, *in_id]
        layers.insert(0, self.matrix.file.as_written())
        return with_implied_stage(_without_lost_proof(merge(*layers), layers))

    def settings(self) -> Settings:
        """Return the merged settings, with defaults for those that were not written."""
        return Settings.model_validate(self.as_written())

    def has_own_model(self) -> bool:
        """Whether a label or the `include` entry names the model. `--matrix-model` does not replace such a model."""
        return any(layer.get("model") for layer in self._label_and_include_layers())

    def _label_and_include_layers(self) -> list[dict[str, Any]]:
        of_labels = [labels[self.axes[axis]] for axis, labels in self.matrix.axes.items() if axis in self.axes]
        return [*of_labels, self.included_settings or {}]

    def modes(self, engine: Mapping[str, Any]) -> dict[str, str]:
        """Return the requested backend and modes under vLLM's names. A label wins over the arguments in `engine`.

        Merging does not ensure that, because vLLM has two arguments for one thing: `attention_backend` and
        `attention_config.backend`, and the keys `level` and `mode` of `compilation_config`.
        """
        of_labels = requested_modes(merge(*self._label_and_include_layers()).get("engine", {}))
        modes = dict.fromkeys(MODE_AXES, AUTO) | requested_modes(engine)
        for given in (of_labels, self.axes):
            modes |= {axis: given[axis] for axis in MODE_AXES if given.get(axis, AUTO) != AUTO}
        return modes | {"backend": backend_name(modes["backend"])}

    def definition(self) -> str:
        """Return a digest that changes when an edit of the matrix, or of a file in `checks`, changes what runs."""
        device = self.matrix.file.devices.get(self.device)
        given = self.as_written()
        sources = [checks.source_digest(check, self.matrix.path) for check in given.get("checks", ())]
        text = json.dumps([given, device and device.model_dump(exclude_unset=True), *sources], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def rules(self) -> list[Rule]:
        """Return the rules whose `when` matches this case. The last in the file wins, so it comes first."""
        return [self.matrix.file.expect[number] for number in self.matrix.rule_index.matching(self.axes)]

    def live_rules(self, without: Collection[int] = ()) -> Iterator[tuple[int, Rule]]:
        """Yield the position and rule of each matching rule that could apply on some machine, the strongest first.

        A rule without `versions` applies everywhere, so it hides all weaker rules. The rules at the positions in
        `without` are treated as deleted.
        """
        for number in self.matrix.rule_index.matching(self.axes):
            if number in without:
                continue
            rule = self.matrix.file.expect[number]
            yield number, rule
            if not rule.versions:
                return

    def rule(self, versions: Mapping[str, str], without: Collection[int] = ()) -> Rule | None:
        """Return the rule that applies with these package versions installed. `without` is as for `live_rules`."""
        for _, rule in self.live_rules(without):
            if satisfies_all(versions, rule.versions):
                return rule
        return None


def _without_lost_proof(merged: dict[str, Any], layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Empty `prove.arguments` if a later layer replaced the `checks` written beside it, since those do not run."""
    proofs = [layer for layer in layers if "arguments" in layer.get("prove", {})]
    if proofs and not set(proofs[-1].get("checks", ())) <= set(merged.get("checks", ())):
        return merge(merged, {"prove": {"arguments": []}})
    return merged


def conditions_on_packages(layers: Iterable[Mapping[str, Any]]) -> set[str]:
    """Return the packages that these settings require, and `torch_NAME` for each required platform plugin NAME."""
    conditions = [layer.get("requires", {}) for layer in layers]
    required = {name for requires in conditions for name in requires.get("packages", {})}
    return required | {f"torch_{word}" for requires in conditions if (word := requires.get("platform_plugin"))}
