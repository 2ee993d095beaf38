"""The points of a try at which a user's code may act. The plugin connects them to `harness.hookspecs`."""

from __future__ import annotations

from collections.abc import Sequence

from harness.devices.protocol import Unit


class CaseHooks:
    """These do nothing. Both are called while the units are leased, around each engine that a case starts."""

    prepares_units = False
    """`before` does something. It may do it otherwise for each case, so no case can rest on another's engine."""

    def before(self, units: Sequence[Unit]) -> None:
        """Before the wait for memory. May raise `NoVerdict`."""

    def after(self, units: Sequence[Unit]) -> None:
        """After the memory has been read again, so that resetting a card hides no leak. It must not raise.

        It is called even if `before` raised.
        """
