"""The base class for accelerators that have a module in torch, such as `torch.cuda` or `torch.npu`.

Units are listed by the vendor's tool, and torch must then see them too. If the tool is missing, or its output cannot
be parsed, torch lists the units and reads their memory instead.

A *unit* is one card or chip that a test can have to itself. `Absent` means that no hardware or no tool was found,
`Broken` that the tool failed, and `Unreadable` that its output cannot be parsed. `self.variables` are the *visibility
variables*: environment variables that choose units, such as `CUDA_VISIBLE_DEVICES`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.devices.accelerator import Accelerator
from harness.devices.protocol import Host, Inventory, Memory, Unit
from harness.devices.survey import TORCH_SECONDS, Absent, Broken, Survey, Unreadable, run_probe
from harness.devices.visibility import HiddenByVariable, entries, first_set, hidden_error


class TorchBacked(Accelerator):
    needs_torch_extension = True
    """Whether torch needs a vendor's package, such as `torch_npu`. If that is missing, the device is broken."""
    torch_probe_mode = "count"
    """What torch is asked after the tool has answered: `count`, or `list` to get each unit's capability too."""

    def visible_ids(self, env: Mapping[str, str]) -> list[str] | None:
        """The ids of the units that torch sees, in torch's order. None if the ids are simply torch's indexes."""
        return entries(env, self.variables)

    def _inventory(self, host: Host) -> Inventory:
        try:
            inventory = super()._inventory(host)
        except HiddenByVariable:
            raise
        except (Absent, Unreadable) as error:
            return self._inventory_by_torch(host, error)
        found = ", ".join(f"{count} x {name}" for name, count in Counter(u.name for u in inventory.units).items())
        try:
            torch = self._torch(self._restricted_to(host, inventory.units), self.torch_probe_mode)
            if not torch.rows:
                raise Broken("torch sees none")
        except (Absent, Broken) as error:
            # If torch is built for other hardware, vLLM starts on another platform, and each test reports that.
            if isinstance(error, Absent) and not self.needs_torch_extension:
                return replace(inventory, reason=str(error))
            raise Broken(f"found {found}, but {error}") from None
        capabilities = {unit: row.capability for unit, row in zip(inventory.units, torch.rows, strict=False)}
        units = tuple(replace(unit, capability=unit.capability or capabilities.get(unit)) for unit in inventory.units)
        return replace(inventory, units=units, toolkit=torch.toolkit)

    def _inventory_by_torch(self, host: Host, tool_error: Absent | Unreadable) -> Inventory:
        listed = self.visible_ids(host.env)
        try:
            survey = self._torch(host, "list")
            if not survey.rows:
                why = "torch sees none"
                raise (
                    hidden_error(host.env, self.variables, why) if first_set(host.env, self.variables) else Absent(why)
                )
        except Absent as error:
            if isinstance(tool_error, Unreadable):
                raise tool_error from None
            raise type(error)(", and ".join(filter(None, (str(tool_error), str(error))))) from None
        ids = listed or [row.id for row in survey.rows]
        uuids_are_distinct = len({row.uuid for row in survey.rows}) == len(survey.rows)
        rows = [
            row.model_copy(update={"id": entry, "uuid": row.uuid if uuids_are_distinct else None})
            for row, entry in zip(survey.rows, ids, strict=False)
        ]
        return self._present(rows, survey)

    def _memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        try:
            return super()._memory(host, units)
        except (Absent, Unreadable):
            restricted = self._restricted_to(host, units)
        # To read memory, torch creates a context on every unit that it sees. It must not touch other tests' units.
        rows = self._torch(restricted, "memory").rows
        if len(rows) != len(units):
            raise Broken(f"torch sees {len(rows)} of {len(units)} units")
        found = {entry: row.memory() for entry, row in zip(self.visible_ids(restricted.env) or (), rows, strict=False)}
        return [found.get(unit.id) for unit in units]

    def _restricted_to(self, host: Host, units: Sequence[Unit]) -> Host:
        """`host` with the visibility variables that an engine on these units would get."""
        env = {**host.env, **self.visibility(host, units)}
        return Host(host.python, {name: value for name, value in env.items() if value is not None})

    def _torch(self, host: Host, question: str) -> Survey:
        """Ask torch, in a subprocess, for the units' `count`, their `list` with details, or their `memory`."""
        return run_probe(host, "torch", [self.name, question], TORCH_SECONDS)
