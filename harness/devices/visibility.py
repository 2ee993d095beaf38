"""Applies a visibility variable, such as `CUDA_VISIBLE_DEVICES`, by the rules that vendors' runtimes share.

A *unit* is one card or chip that a test can have to itself. Each `Row` describes one unit, and `variables` are the
names of a vendor's visibility variables, in order of priority.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.devices.survey import Absent, Row


def first_set(env: Mapping[str, str], variables: Sequence[str]) -> str | None:
    """The first of `variables` that is set. An empty one is set too, and hides every unit."""
    return next((name for name in variables if name in env), None)


def entries(env: Mapping[str, str], variables: Sequence[str]) -> list[str] | None:
    """The comma-separated entries of the first variable that is set, or None if none is set."""
    name = first_set(env, variables)
    return None if name is None else [entry.strip() for entry in env[name].split(",")]


def visible_rows(rows: Sequence[Row], env: Mapping[str, str], variables: Sequence[str]) -> list[Row]:
    """The rows that the variable lists, in its order. Raises `HiddenByVariable` if it leaves none.

    As in CUDA, an entry that matches no unit ends the list, and listing a unit twice hides all units.
    """
    listed = entries(env, variables)
    if listed is None or not rows:
        return list(rows)
    chosen: list[Row] = []
    for entry in listed:
        named = _rows_named(rows, entry)
        if not named:
            break
        if any(row in chosen for row in named):
            raise hidden_error(env, variables, "it names a unit twice")
        chosen += named
    if not chosen:
        raise hidden_error(env, variables, f"the ids are {', '.join(row.id for row in rows)}")
    return chosen


def hidden_error(env: Mapping[str, str], variables: Sequence[str], why: str) -> HiddenByVariable:
    name = first_set(env, variables) or ""
    return HiddenByVariable(f"{name}={env.get(name)!r} leaves no unit visible: {why}")


class HiddenByVariable(Absent):
    """The machine has the hardware, but the user's visibility variable hides all of it."""


def _rows_named(rows: Sequence[Row], entry: str) -> list[Row]:
    names = {name for row in rows for name in _names(row)}
    if entry not in names and entry.startswith(("GPU-", "MIG-")):
        # CUDA accepts any prefix of a UUID that matches only one unit.
        longer = [name for name in names if name.startswith(entry)]
        entry = longer[0] if len(longer) == 1 else entry
    return [row for row in rows if entry in _names(row)]


def _names(row: Row) -> list[str]:
    return [name for name in (row.id, row.uuid, *row.aliases) if name]
