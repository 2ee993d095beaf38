"""The support table of models: a row for each model, grouped by the family of its architecture.

A case is one test of a matrix. A miniature is a small model with random weights. Its name is `miniature:`, then an
architecture or the folder of a configuration, and then perhaps a quantisation scheme, as in
`miniature:LlamaForCausalLM+w8a8`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.report.content.support.topic import LAST, Setting, Subject, Topic, nested, value_of
from harness.results.record import CaseResult

MINIATURES = (
    "A miniature has its architecture's kinds of layer, at a small size and with random weights. It shows whether the "
    "device computes those layers correctly, but not whether a real model fits on it."
)
_MINIATURE = re.compile(r"miniature:(?P<source>.*?)(?:\+(?P<scheme>\w+))?", re.IGNORECASE | re.DOTALL)
_UNNAMED = "Model not recorded"


class Model(NamedTuple):
    """Each text is empty if it is unknown."""

    name: str
    """For a miniature, this is what it was made from."""
    architecture: str
    family: str
    is_miniature: bool
    scheme: str
    """A miniature's quantisation scheme."""

    @property
    def kind(self) -> str:
        """What there is to say beside its name, such as `miniature of LlamaForCausalLM`."""
        architecture = self.architecture if self.architecture != self.name else ""
        return " of ".join(filter(None, ("miniature" if self.is_miniature else "", architecture)))

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.kind, self.scheme)))
        return f"{self.name} ({details})" if details else self.name


class Models:
    """Call an instance with a case to get its `Model`.

    A case that failed early knows only its model's name, so the rest comes from the other cases of that model.
    """

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self._architectures: dict[str, str] = {}
        self._families: dict[str, str] = {}
        for case in cases:
            if architecture := case.evidence.get("architecture"):
                self._architectures[_name_and_scheme(case)[0]] = str(architecture)
                if family := case.evidence.get("family"):
                    self._families[str(architecture)] = str(family)
        self.note = MINIATURES if any(map(is_miniature, cases)) else ""

    def __call__(self, case: CaseResult) -> Model:
        name, scheme = _name_and_scheme(case)
        architecture = str(case.evidence.get("architecture") or self._architectures.get(name, ""))
        return Model(name, architecture, self._families.get(architecture or name, ""), is_miniature(case), scheme)


def is_miniature(case: CaseResult) -> bool:
    return bool(case.evidence.get("miniature") or _MINIATURE.fullmatch(_full_name(case)))


def topic(cases: Sequence[CaseResult]) -> Topic | None:
    if not any(map(_full_name, cases)):
        return None
    models = Models(cases)
    has_families = any(case.evidence.get("family") for case in cases)

    def subjects_of(case: CaseResult) -> list[Subject]:
        model = models(case)
        if not model.name and case.status == "skipped":
            return []
        group = model.family or ("Family not recorded" if has_families else "")
        return [Subject(() if model.family else LAST, group, model.name or _UNNAMED, model.kind)]

    introduction = f"A row counts every case that ran the model, whichever feature it tested. {models.note}"
    settings = (
        Setting("dtype", "Data type", functools.partial(value_of, key="dtype")),
        # An unquantised model has no value, so nothing is said of a model without one.
        Setting("quantization", "Quantisation", _quantisation, if_unknown=""),
    )
    title = "Models by graph mode"
    return Topic("models", title, "Model", introduction.strip(), subjects_of, settings, may_be_long=True)


def _quantisation(case: CaseResult) -> str | None:
    # vLLM's own name is `compressed-tensors` for all of the miniatures' schemes.
    if is_miniature(case):
        return _name_and_scheme(case)[1] or value_of(case, "quantization") or ""
    return value_of(case, "quantization")


def _full_name(case: CaseResult) -> str:
    return str(case.model or nested(case.settings, "model") or case.axes.get("model", ""))


def _name_and_scheme(case: CaseResult) -> tuple[str, str]:
    name = _full_name(case)
    miniature = _MINIATURE.fullmatch(name)
    return (miniature["source"], miniature["scheme"] or "") if miniature else (name, "")
