"""Reads a visibility variable, by the rules that the vendors' runtimes share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.devices.survey import Absent, Row


def first_set(env: Mapping[str, str], variables: Sequence[str]) -> str | None:
    """The variable that decides. One that is set but empty counts, and hides everything."""
    return next((name for name in variables if name in env), None)


def entries(env: Mapping[str, str], variables: Sequence[str]) -> list[str] | None:
    """The entries of the variable that decides, or None if none is set."""
    name = first_set(env, variables)
    return None if name is None else [entry.strip() for entry in env[name].split(",")]


def narrow(rows: Sequence[Row], env: Mapping[str, str], variables: Sequence[str]) -> list[Row]:
    """The rows that the variable lists, in its order. Raises `Absent` if it leaves none.

    An entry that names nothing ends the list, and a unit that is named twice hides them all.
    """
    listed = entries(env, variables)
    if listed is None or not rows:
        return list(rows)
    chosen: list[Row] = []
    for entry in listed:
        named = _named(rows, entry)
        if not named:
            break
        if any(row in chosen for row in named):
            raise hidden(env, variables, "it names a unit twice")
        chosen += named
    if not chosen:
        raise hidden(env, variables, f"the ids are {', '.join(row.id for row in rows)}")
    return chosen


def hidden(env: Mapping[str, str], variables: Sequence[str], why: str) -> Hidden:
    name = first_set(env, variables) or ""
    return Hidden(f"{name}={env.get(name)!r} leaves no unit visible: {why}")


class Hidden(Absent):
    """The hardware is there, and the user's variable hides it."""


def _named(rows: Sequence[Row], entry: str) -> list[Row]:
    names = {name for row in rows for name in _names(row)}
    if entry not in names and entry.startswith(("GPU-", "MIG-")):
        # A UUID may be cut short while it stays unique.
        longer = [name for name in names if name.startswith(entry)]
        entry = longer[0] if len(longer) == 1 else entry
    return [row for row in rows if entry in _names(row)]


def _names(row: Row) -> list[str]:
    return [name for name in (row.id, row.uuid, *row.aliases) if name]
