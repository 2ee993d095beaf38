"""What the page's scripts read: an index for the filters, and each cell's evidence."""

from __future__ import annotations

import base64
import zlib
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from harness.report import marks
from harness.report.digest import Digest, Entry
from harness.report.text import one_line, plain
from harness.results.reading import is_red

CHUNK = 100
"""Evidence is compressed this many cells at a time, so that opening one unpacks little."""
LOG_CHARACTERS = 6_000
TEXT_CHARACTERS = 20_000


def payload(digest: Digest, entries: list[Entry]) -> dict[str, Any]:
    """`entries` are in the order of the page's cells."""
    terms: dict[str, int] = {}
    cells = [[terms.setdefault(term, len(terms)) for term in _terms(entry)] for entry in entries]
    names = digest.night_names()
    chunks = (entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK))
    return {
        "terms": list(terms),
        "cells": cells,
        "chunk": CHUNK,
        "evidence": [_pack([_evidence(entry, names) for entry in chunk]) for chunk in chunks],
        "nights": names,
        "machines": {machine.id: machine.name for machine in digest.machines},
        "symbols": marks.SYMBOLS,
        "words": marks.WORDS,
        "meanings": marks.MEANINGS,
        "notes": marks.NOTES,
    }


def safe_log(log: str | None) -> PurePosixPath | None:
    """The log's path, unless it leads out of the report folder: results may come from anyone."""
    path = PurePosixPath(log or "/")
    return None if path.is_absolute() or ".." in path.parts or not str(path).isprintable() else path


def _terms(entry: Entry) -> list[str]:
    """`kind:value`. The menus match a term whole, and the text box searches every value."""
    case = entry.case
    terms = [f"status:{case.status}", *(f"axis:{axis}={label}" for axis, label in case.axes.items())]
    texts = [case.matrix, marks.WORDS[case.status], entry.lane, entry.runner, one_line(marks.why(case)), case.model]
    terms += [f"text:{text}" for text in (*texts, *entry.notes, *case.fallbacks) if text]
    if is_red(case):
        terms.append("show:failed")
    if entry.change:
        terms += ["show:changed", "show:regressions"] if entry.change.regression else ["show:changed"]
    return terms


def _evidence(entry: Entry, nights: list[str]) -> dict[str, Any]:
    case = entry.case
    shown = case.model_dump(exclude_defaults=True)
    log, since = safe_log(case.log), entry.failing_since()
    if case.cause:
        shown["cause"] |= {"message": _excerpt(case.cause.message), "traceback": _excerpt(case.cause.traceback)}
    return shown | {
        "tone": marks.tone(case),
        "notes": entry.notes,
        "lane": entry.lane,
        "reason": _excerpt(case.reason),
        "rerun": plain(case.rerun or ""),
        "log": log and quote(str(log)),
        "files": {name: quote(str(safe)) for name, path in case.files.items() if (safe := safe_log(path))},
        "log_tail": plain((case.log_tail or "")[-LOG_CHARACTERS:]),
        "was": entry.change and entry.change.statuses()[0],
        "history": [old and [old.status, marks.tone(old), marks.notes(old)] for old in entry.history],
        "since": None if since is None else nights[since],
        "folded": [[other.environment, other.reason] for other in entry.folded],
    }


def _excerpt(text: str | None) -> str:
    if text and len(text) > TEXT_CHARACTERS:
        half = TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[… the whole text is in results.json …]\n{text[-half:]}"
    return plain(text or "")


def _pack(evidence: list[dict[str, Any]]) -> str:
    return base64.b64encode(zlib.compress(to_json(evidence, inf_nan_mode="strings"), 4)).decode()
