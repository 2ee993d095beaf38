"""The interface through which an attempt calls a user's setup and teardown hooks."""

from __future__ import annotations

from collections.abc import Sequence

from harness.devices.protocol import Unit


class CaseHooks:
    """Hooks that do nothing. `harness.plugin.user_hooks.UserHooks` overrides them to call the user's.

    Both methods are called while the units are leased, around each engine that a case starts.
    """

    prepares_units = False
    """Whether there is a setup hook. It could prepare the units differently for each case, so no engine is shared."""

    def before(self, units: Sequence[Unit]) -> None:
        """Called before the memory gate waits for free memory. It may raise `NoVerdict`."""

    def after(self, units: Sequence[Unit]) -> None:
        """Called after the memory gate has looked for a leak, so that resetting a card cannot hide one.

        It is called even if `before` raised, and it must not raise itself.
        """
