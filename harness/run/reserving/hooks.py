"""The interface through which an attempt calls a user's setup and teardown hooks.

An attempt is one run of a test case. A unit is one card or chip that the case has to itself. It is leased, that is,
locked, while the case runs.
"""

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
        """Called before the wait for free device memory. It may raise `NoVerdict` if the case cannot be tested."""

    def after(self, units: Sequence[Unit]) -> None:
        """Called after the check for leaked memory, so that resetting a card cannot hide one.

        It is called even if `before` raised, and it must not raise itself.
        """
