"""No green for a feature that did not run: an engine with a broken one still generates plain text."""

from __future__ import annotations

from collections.abc import Mapping

from harness.matrix.schema.settings import Settings
from harness.run.judges.protocol import Workload


class Feature(Workload):
    """A built-in workload. A case calls for it by switching on something that it exercises."""

    def is_called_for(self, settings: Settings) -> bool:
        return any(is_on(settings.engine, name) for name in self.exercises)

    def options(self, settings: Settings) -> int:
        return settings.workload.seed


def is_on(arguments: Mapping[str, object], name: str) -> bool:
    return bool(arguments.get(name)) and arguments[name] != "auto"
