"""The base class for accelerators, both built in and from a vendor's package.

A *unit* is one card or chip that a test can have to itself. A *visibility variable* is an environment variable that
chooses units, such as `CUDA_VISIBLE_DEVICES`. `Absent` means that the vendor's tool finds no hardware or is not
installed, and `Broken` that the tool failed.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import Defaults, Host, Inventory, Memory, Unit
from harness.devices.survey import Absent, Broken, Row, Survey, without_variables
from harness.devices.visibility import HiddenByVariable, visible_rows


class Accelerator:
    """A `Device` whose subclass only has to set `name`, `platform` and `variables`, and implement `survey`."""

    name: str
    platform: str
    """The vLLM platform that an engine must start on."""
    variables: tuple[str, ...] = ()
    """The visibility variables. If the user sets several, only the first of those is read."""
    withheld: tuple[str, ...] = ()
    """Those of `variables` that are removed from an engine's environment. The others are set to its units' ids.

    vLLM gives each data-parallel rank its own units by rewriting one variable. Any other variable would still list the
    units of all ranks.
    """
    errors: Mapping[str, Sequence[str]] = {}
    """Regular expressions for the runtime's error messages, under keys such as `hardware_fault` and `crash`."""
    tuning_env: tuple[str, ...] = ()
    """The prefixes of the environment variables that configure the runtime. The results record those variables."""
    hardware_ids = HardwareIds()
    """The PCI ids and `/dev` files that show that the machine has a card, even if its driver does not work."""
    defaults = Defaults()
    exclusive = True
    """Whether only one test at a time may use a unit."""

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List the machine's units with their memory, or raise `Absent` or `Broken`.

        `host.env` has no visibility variable. If `wanted` is empty, list every unit. Otherwise this is a reading of
        memory, and units that are not in `wanted` may be left out.
        """
        raise NotImplementedError

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        """The rows, one per unit, that the user's visibility variable allows. Raises `HiddenByVariable` if none."""
        return visible_rows(rows, env, self.variables)

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str | None]:
        ids = ",".join(unit.id for unit in units)
        return {name: None if name in self.withheld else ids for name in self.variables}

    def probe(self, host: Host) -> Inventory:
        try:
            return self._inventory(host)
        except HiddenByVariable as error:
            return Inventory("absent", str(error))
        except Absent as error:
            # Missing software is a fault only if the machine has the hardware.
            card = self.hardware_ids.find()
            return Inventory("broken", f"{card}, but {error}") if card else Inventory("absent", str(error))
        except Broken as error:
            return Inventory("broken", str(error))

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        with contextlib.suppress(Absent, Broken):
            return self._memory(host, units)
        return [None] * len(units)

    def _inventory(self, host: Host) -> Inventory:
        survey = self.survey(without_variables(host, self.variables), ())
        if not survey.rows:
            raise Absent(f"no {self.name} unit is listed")
        return self._present(self.visible(survey.rows, host.env), survey)

    def _present(self, rows: Sequence[Row], survey: Survey) -> Inventory:
        if faulty := next((row for row in rows if row.error), None):
            raise Broken(f"{self.name}:{faulty.id} fails: {faulty.error}")
        for names in ([row.id for row in rows], [row.uuid or row.id for row in rows]):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise Broken(f"two {self.name} units are both called {twice[0]}")
        return Inventory("present", None, tuple(row.unit(self.name) for row in rows), survey.driver, survey.toolkit)

    def _memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        rows = self.survey(without_variables(host, self.variables), units).rows
        found = {row.key(self.name): row.memory() for row in rows if not row.error}
        return [found.get(unit.key) for unit in units]
