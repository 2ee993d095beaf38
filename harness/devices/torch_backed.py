"""An accelerator that torch has a namespace for. Torch must work with it, and stands in for a missing vendor tool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.devices.accelerator import Accelerator
from harness.devices.protocol import Host, Inventory, Memory, Unit
from harness.devices.survey import TORCH_SECONDS, Absent, Broken, Survey, Unreadable, ask
from harness.devices.visibility import Hidden, entries, first_set, hidden


class TorchBacked(Accelerator):
    extension = True
    """Whether torch needs a package of the vendor's. Hardware without that package is broken."""
    check_depth = "count"
    """How much torch is asked once the vendor's tool has answered. `list` adds the capability."""

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        """The id of each unit that torch counts, in torch's order. None where that is its index."""
        return entries(env, self.variables)

    def _inventory(self, host: Host) -> Inventory:
        try:
            inventory = super()._inventory(host)
        except Hidden:
            raise
        except (Absent, Unreadable) as error:
            return self._inventory_by_torch(host, error)
        found = ", ".join(f"{count} x {name}" for name, count in Counter(u.name for u in inventory.units).items())
        try:
            torch = self._torch(self._seeing(host, inventory.units), self.check_depth)
            if not torch.rows:
                raise Broken("torch sees none")
        except (Absent, Broken) as error:
            # With a torch that is built for something else, vLLM starts on another platform, and the case says which.
            if isinstance(error, Absent) and not self.extension:
                return replace(inventory, reason=str(error))
            raise Broken(f"found {found}, but {error}") from None
        capabilities = {unit: row.capability for unit, row in zip(inventory.units, torch.rows, strict=False)}
        units = tuple(replace(unit, capability=unit.capability or capabilities.get(unit)) for unit in inventory.units)
        return replace(inventory, units=units, toolkit=torch.toolkit)

    def _inventory_by_torch(self, host: Host, first: Absent | Unreadable) -> Inventory:
        listed = self.listed(host.env)
        try:
            survey = self._torch(host, "list")
            if not survey.rows:
                why = "torch sees none"
                raise hidden(host.env, self.variables, why) if first_set(host.env, self.variables) else Absent(why)
        except Absent as error:
            if isinstance(first, Unreadable):
                raise first from None
            raise type(error)(", and ".join(filter(None, (str(first), str(error))))) from None
        ids = listed or [row.id for row in survey.rows]
        distinct = len({row.uuid for row in survey.rows}) == len(survey.rows)
        rows = [
            row.model_copy(update={"id": entry, "uuid": row.uuid if distinct else None})
            for row, entry in zip(survey.rows, ids, strict=False)
        ]
        return self._present(rows, survey)

    def _memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        try:
            return super()._memory(host, units)
        except (Absent, Unreadable):
            narrowed = self._seeing(host, units)
        # Reading starts a context on each unit that torch sees, so it sees only these.
        rows = self._torch(narrowed, "memory").rows
        if len(rows) != len(units):
            raise Broken(f"torch sees {len(rows)} of {len(units)} units")
        found = {entry: row.memory() for entry, row in zip(self.listed(narrowed.env) or (), rows, strict=False)}
        return [found.get(unit.id) for unit in units]

    def _seeing(self, host: Host, units: Sequence[Unit]) -> Host:
        """The host as an engine on these units would have it."""
        env = {**host.env, **self.visibility(host, units)}
        return Host(host.python, {name: value for name, value in env.items() if value is not None})

    def _torch(self, host: Host, depth: str) -> Survey:
        return ask(host, "torch", [self.name, depth], TORCH_SECONDS)
