"""Devices from a matrix's `devices:` block: a new one, or new fields over an existing one."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.devices.accelerator import Accelerator
from harness.devices.cpu import Cpu
from harness.devices.errors import errors_of, joined
from harness.devices.protocol import Defaults, Device, Host, Inventory, Memory, Unit
from harness.devices.survey import Broken, Row, Survey, parse, run
from harness.devices.tuning import tuning_env_of
from harness.devices.visibility import entries, narrow
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.schema.settings import merge


class Declared(Accelerator):
    """A `query` replaces the probe and the memory readings of `base`. What is not declared comes from `base`."""

    def __init__(self, name: str, declaration: DeviceDeclaration, base: Device | None) -> None:
        self.name = name
        self.platform = declaration.platform or (base.platform if base else name)
        self.exclusive = base.exclusive if base else True
        self.defaults = _defaults(declaration, base, self.platform)
        self.errors = joined([declaration.errors, errors_of(base)]).model_dump()
        self.tuning_env = tuning_env_of(declaration) + tuning_env_of(base)
        self._base = base
        self._query = declaration.query
        inherited = base.variables if isinstance(base, Accelerator) else ()
        self._own_variables = tuple(name for name in declaration.visible_env or () if name not in inherited)
        self.variables = self._own_variables + inherited

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        if not self._query:
            return Survey(rows=[Row(id=unit.id) for unit in wanted])
        argv = _words(self._query)
        return Survey(rows=parse(list[Row], run(argv, host), " ".join(argv)))

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        if isinstance(self._base, Accelerator):
            rows = self._base.visible(rows, env)
        return narrow(rows, env, self._own_variables)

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
            # With nothing to ask, the declaration is taken at its word. The platform check still guards each case.
            ids = dict.fromkeys(entry for entry in entries(host.env, self.variables) or () if entry) or ["0"]
            units = tuple(Row(id=entry).unit(self.name) for entry in ids)
            inventory = Inventory("present", "declared without a query", units)
        by_id = {unit.id: unit for unit in inventory.units}
        rows = narrow([Row(id=entry) for entry in by_id], host.env, self._own_variables)
        return replace(inventory, units=tuple(by_id[row.id] for row in rows))


def _words(query: Sequence[str]) -> Sequence[str]:
    """A query that was typed as one string is split as a shell would, unless it names a file."""
    if len(query) > 1 or Path(query[0][:255]).exists():
        return query
    try:
        return shlex.split(query[0]) or query
    except ValueError as error:
        raise Broken(f"cannot split the query {query[0]!r}: {error}") from None


def _defaults(declaration: DeviceDeclaration, base: Device | None, platform: str) -> Defaults:
    below = base.defaults if base else Defaults()
    if platform == Cpu.platform and not (base and base.platform == platform):
        below = replace(below, model=Cpu.defaults.model, env={**below.env, **Cpu.defaults.env})
    return Defaults(
        model=declaration.model or below.model,
        engine=merge(below.engine, declaration.engine),
        env={**below.env, **declaration.env},
        eager=below.eager if declaration.eager is None else declaration.eager,
    )
