"""The support table of parallelism: a row for each way to split a model over cards, on each model.

A case is one test of a matrix.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.report.content.support.models import Models
from harness.report.content.support.topic import Subject, Topic, value_of, with_early_stops
from harness.results.record import CaseResult

_KINDS = {
    "tensor_parallel_size": "tensor parallel {}",
    "pipeline_parallel_size": "pipeline parallel {}",
    "data_parallel_size": "data parallel {}",
    "enable_expert_parallel": "expert parallel",
}
_OFF = ("none", "1", "false")


def topic(cases: Sequence[CaseResult]) -> Topic:
    models = Models(cases)

    def subjects_of(case: CaseResult) -> list[Subject]:
        used = {key: value for key in _KINDS if (value := str(value_of(case, key)).lower()) not in _OFF}
        if not used:
            return []
        title = " + ".join(_KINDS[key].format(value) for key, value in used.items()).capitalize()
        unread = ", ".join(key for key in used if case.effective.get(key) is None)
        sizes = (int(value) for value in used.values() if value.isdecimal())
        rank = (len(used), *map(list(_KINDS).index, used), *sizes)
        return [Subject(rank, "", title, str(models(case)), unread and f"{unread} was not read back")]

    title, introduction = "Parallelism by graph mode", "Each number is how many ways the work was split."
    return Topic("parallelism", title, "Parallelism", introduction, with_early_stops(subjects_of, cases))
