"""Makes a device from a matrix's `devices:` block, which defines a new device or changes an existing one.

A *matrix* is a YAML file that describes tests. A *unit* is one card or chip that a test can have to itself. A
declaration's `query` is a command that prints the units and their memory as JSON, and its `visible_env` names
environment variables that choose units, as `CUDA_VISIBLE_DEVICES` does.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.devices.accelerator import Accelerator
from harness.devices.cpu import Cpu
from harness.devices.errors import errors_of, merge_errors
from harness.devices.protocol import Defaults, Device, Host, Inventory, Memory, Unit
from harness.devices.survey import Broken, Row, Survey, parse, run
from harness.devices.tuning import tuning_env_of
from harness.devices.visibility import entries, visible_rows
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.schema.settings import merge


class Declared(Accelerator):
    """A declaration on top of `base`, the existing device of the same name, if there is one.

    Fields that are not declared come from `base`. A declared `query` replaces how `base` lists units and reads memory.
    """

    def __init__(self, name: str, declaration: DeviceDeclaration, base: Device | None) -> None:
        self.name = name
        self.platform = declaration.platform or (base.platform if base else name)
        self.exclusive = base.exclusive if base else True
        self.defaults = _defaults(declaration, base, self.platform)
        self.errors = merge_errors([declaration.errors, errors_of(base)]).model_dump()
        self.tuning_env = tuning_env_of(declaration) + tuning_env_of(base)
        self._base = base
        self._query = declaration.query
        inherited = base.variables if isinstance(base, Accelerator) else ()
        self._added_variables = tuple(name for name in declaration.visible_env or () if name not in inherited)
        self.variables = self._added_variables + inherited

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        if not self._query:
            return Survey(rows=[Row(id=unit.id) for unit in wanted])
        argv = _query_argv(self._query)
        return Survey(rows=parse(list[Row], run(argv, host), " ".join(argv)))

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        if isinstance(self._base, Accelerator):
            rows = self._base.visible(rows, env)
        return visible_rows(rows, env, self._added_variables)

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str | None]:
        inherited = self._base.visibility(host, units) if self._base else {}
        return {**super().visibility(host, units), **inherited}

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        return self._base.memory(host, units) if self._base and not self._query else super().memory(host, units)

    def _inventory(self, host: Host) -> Inventory:
        if self._query:
            return super()._inventory(host)
        if self._base:
            inventory = self._base.probe(host)
        else:
            # With no query, assume that the device is here. Each test still checks which platform vLLM starts on.
            ids = dict.fromkeys(entry for entry in entries(host.env, self.variables) or () if entry) or ["0"]
            units = tuple(Row(id=entry).unit(self.name) for entry in ids)
            inventory = Inventory("present", "declared without a query", units)
        by_id = {unit.id: unit for unit in inventory.units}
        rows = visible_rows([Row(id=entry) for entry in by_id], host.env, self._added_variables)
        return replace(inventory, units=tuple(by_id[row.id] for row in rows))


def _query_argv(query: Sequence[str]) -> Sequence[str]:
    """The query's arguments. A single string is split as a shell would split it, unless it is the path of a file."""
    if len(query) > 1 or Path(query[0][:255]).exists():
        return query
    try:
        return shlex.split(query[0]) or query
    except ValueError as error:
        raise Broken(f"cannot split the query {query[0]!r}: {error}; write it as a list of arguments") from None


def _defaults(declaration: DeviceDeclaration, base: Device | None, platform: str) -> Defaults:
    inherited = base.defaults if base else Defaults()
    # An accelerator that is simulated on vLLM's CPU build needs the small model and the environment of `cpu`.
    if platform == Cpu.platform and not (base and base.platform == platform):
        inherited = replace(inherited, model=Cpu.defaults.model, env={**inherited.env, **Cpu.defaults.env})
    return replace(
        inherited,
        model=declaration.model or inherited.model,
        max_model_len=inherited.max_model_len if declaration.model in (None, inherited.model) else None,
        engine=merge(inherited.engine, declaration.engine),
        env={**inherited.env, **declaration.env},
        eager=inherited.eager if declaration.eager is None else declaration.eager,
    )
