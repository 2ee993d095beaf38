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
from harness.report.links import Place
from harness.report.text import one_line, plain
from harness.results.reading import has_verdict, is_red

CHUNK = 100
"""Evidence is compressed this many cells at a time, so that opening one unpacks little."""
LOG_CHARACTERS = 6_000
TEXT_CHARACTERS = 20_000
SEARCHED_CHARACTERS = 1_000
"""How much of a cause the search looks in."""


def payload(digest: Digest, entries: list[Entry]) -> dict[str, Any]:
    """`entries` are in the order of the page's cells. What cells have in common is listed once, and numbered."""
    terms: dict[tuple[str, str], int] = {}
    places: dict[tuple[Place, int], int] = {}
    cell_terms = [[terms.setdefault(term, len(terms)) for term in _terms(entry)] for entry in entries]
    cell_places = [places.setdefault((entry.place, entry.nights_seen()), len(places)) for entry in entries]
    chunks = (entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK))
    return {
        "terms": [(kind, plain(value)) for kind, value in terms],
        "cellTerms": cell_terms,
        "places": [{"suffix": one.suffix, "answersTo": one.answers_to, "nightsSeen": seen} for one, seen in places],
        "cellPlaces": cell_places,
        "chunk": CHUNK,
        "evidence": [_pack([_evidence(entry) for entry in chunk]) for chunk in chunks],
        "nights": digest.night_names(),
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


def _terms(entry: Entry) -> list[tuple[str, str]]:
    """Each a kind and a value, the status first. The menus match a term whole, and the search looks in the values."""
    case, setup = entry.case, entry.setup
    sought = {"failed": is_red(case), "changed": entry.change, "regressions": entry.change and entry.change.regression}
    texts = (one_line(marks.why(case), SEARCHED_CHARACTERS), *entry.notes, *case.fallbacks)
    terms = [
        ("status", case.status),
        ("status", marks.WORDS[case.status]),
        *(("status", name) for name, held in sought.items() if held),
        *(("axis", f"{axis}={label}") for axis, label in case.axes.items()),
        ("matrix", case.matrix),
        ("runner", setup.runner),
        ("model", case.model),
        ("cause", entry.group.key if entry.group else None),
        *(("hardware", name) for name in setup.hardware),
        *(("version", f"{name} {version}") for name, version in setup.versions),
        *(("text", text) for text in (entry.lane, *texts)),
    ]
    return [(kind, value) for kind, value in dict.fromkeys(terms) if value]


def _evidence(entry: Entry) -> dict[str, Any]:
    case, onset = entry.case, entry.onset
    shown = case.model_dump(exclude_defaults=True)
    if case.cause:
        shown["cause"] |= {"message": _excerpt(case.cause.message), "traceback": _excerpt(case.cause.traceback)}
    for attempt in shown.get("attempts", []):
        attempt["log"] = _address(attempt.get("log"))
    causes = entry.change and entry.change.causes()
    return shown | {
        "tone": marks.tone(case),
        "notes": entry.notes,
        "subject": _subject(entry),
        "lane": entry.lane,
        "reason": _excerpt(case.reason),
        "rerun": plain(case.rerun or ""),
        "log": _address(case.log),
        "reproducer": _address(case.reproducer),
        "files": {name: address for name, path in case.files.items() if (address := _address(path))},
        "log_tail": plain((case.log_tail or "")[-LOG_CHARACTERS:]),
        "was": entry.change and entry.change.statuses()[0],
        "earlier_cause": causes and one_line(causes[0]),
        "history": [old and [old.status, marks.tone(old), marks.notes(old)] for old in entry.history],
        "onset": onset
        and {"since": onset.since, "environment": plain(onset.environment), "again": onset.after_another},
        "folded": [[other.environment, other.reason] for other in entry.folded],
    }


def _subject(entry: Entry) -> str | None:
    """What to call a failure in a command. Its name alone will not do if the case ran in several places."""
    if not (entry.group and has_verdict(entry.case)):
        return None
    return entry.anchor if entry.ran_elsewhere else plain(entry.case.name)


def _address(path: str | None) -> str | None:
    """A link to a file of the report folder. The leading `./` keeps a name from being read as a scheme."""
    safe = safe_log(path)
    return f"./{quote(str(safe))}" if safe else None


def _excerpt(text: str | None) -> str:
    if text and len(text) > TEXT_CHARACTERS:
        half = TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[… the whole text is in results.json …]\n{text[-half:]}"
    return plain(text or "")


def _pack(evidence: list[dict[str, Any]]) -> str:
    return base64.b64encode(zlib.compress(to_json(evidence, inf_nan_mode="strings"), 4)).decode()
