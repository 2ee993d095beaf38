"""What all accelerators share. A vendor says how to list its units, and which variables choose among them."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence

from harness.devices.hardware import Signs
from harness.devices.protocol import Defaults, Host, Inventory, Memory, Unit
from harness.devices.survey import Absent, Broken, Row, Survey, without
from harness.devices.visibility import Hidden, narrow


class Accelerator:
    """A `Device` that is made from `survey`."""

    name: str
    platform: str
    variables: tuple[str, ...] = ()
    """The visibility variables. The first that is set is obeyed."""
    withheld: tuple[str, ...] = ()
    """Those of `variables` that are removed for an engine, which gets all the others.

    To give each data-parallel rank its units, vLLM rewrites one variable. Any other would still list them all.
    """
    errors: Mapping[str, Sequence[str]] = {}
    """Regular expressions for its runtime's messages, under the keys of a device block's `errors`."""
    tuning_env: tuple[str, ...] = ()
    """How the names of its runtime's variables start."""
    signs = Signs()
    defaults = Defaults()
    exclusive = True

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List the machine's units with their memory, or raise `Absent` or `Broken`.

        The visibility variables are not set. `wanted` is empty for a probe; otherwise other units may be left out.
        """
        raise NotImplementedError

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        return narrow(rows, env, self.variables)

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str | None]:
        ids = ",".join(unit.id for unit in units)
        return {name: None if name in self.withheld else ids for name in self.variables}

    def probe(self, host: Host) -> Inventory:
        try:
            return self._inventory(host)
        except Hidden as error:
            return Inventory("absent", str(error))
        except Absent as error:
            sign = self.signs.find()
            return Inventory("broken", f"{sign}, but {error}") if sign else Inventory("absent", str(error))
        except Broken as error:
            return Inventory("broken", str(error))

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        with contextlib.suppress(Absent, Broken):
            return self._memory(host, units)
        return [None] * len(units)

    def _inventory(self, host: Host) -> Inventory:
        survey = self.survey(without(host, self.variables), ())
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
        rows = self.survey(without(host, self.variables), units).rows
        found = {row.key(self.name): row.memory() for row in rows if not row.error}
        return [found.get(unit.key) for unit in units]
