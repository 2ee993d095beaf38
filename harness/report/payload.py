"""Builds the JSON that the page's scripts read: what the filters can match, and the details of each cell.

A term is one thing that a filter can match, as a kind and a value, such as `("axis", "dtype=float16")`.
`page/scripts/cells.js` is the reader.

A cell is the place of one case (test) in the page's tables, and an `Entry` is its result with all that is shown about
it. Its evidence is the details in the side panel. Its `Place` is the part of its link that says where it ran: the
runner (CI machine), hardware and versions, which together are its setup. A night is the merged results of one round of
CI runs.
"""

from __future__ import annotations

import base64
import zlib
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from harness.report import marks
from harness.report.content.report import Entry, Report
from harness.report.content.support import SupportSection
from harness.report.content.support.features import workloads_of
from harness.report.links import Place, as_html_id, link_parts
from harness.report.text import one_line, plain
from harness.results.faults import why
from harness.results.reading import Setup, display_status, has_verdict, is_red

CHUNK = 100
"""The details of this many cells are compressed together, so that opening one cell unpacks little."""
LOG_CHARACTERS = 6_000
"""How much of the end of a log the page holds."""
TEXT_CHARACTERS = 20_000
"""A longer message or traceback loses its middle."""
SEARCHED_CHARACTERS = 1_000
"""How much of a failure's cause the search looks in."""


def payload(report: Report, entries: list[Entry], support: list[SupportSection]) -> dict[str, Any]:
    """Return the data for `entries`, which must be in the order of the page's cells.

    Many cells have the same terms and places. To keep the page small, each is listed once and cells give its index.
    """
    terms: dict[tuple[str, str], int] = {}
    places: dict[tuple[Place, Setup, frozenset[Setup], int], int] = {}
    cell_terms = [
        [terms.setdefault(term, len(terms)) for term in _terms(entry, workloads)]
        for entry, workloads in zip(entries, workloads_of(entries), strict=True)
    ]
    cell_places = [
        places.setdefault((entry.place, entry.setup, _setups_seen(entry), entry.nights_seen()), len(places))
        for entry in entries
    ]
    chunks = (entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK))
    return {
        "terms": [(kind, plain(value)) for kind, value in terms],
        "cellTerms": cell_terms,
        "places": [_place(report, *key) for key in places],
        "cellPlaces": cell_places,
        "ranInstead": {at: sorted(ran) for at, entry in enumerate(entries) if (ran := marks.ran_instead(entry.case))},
        "support": _support_cells(support, entries),
        "chunk": CHUNK,
        "evidence": [_pack([_evidence(entry) for entry in chunk]) for chunk in chunks],
        "nights": report.night_names(),
        "runners": {runner.id: runner.name for runner in report.runners},
        "symbols": marks.SYMBOLS,
        "words": marks.WORDS,
        "meanings": marks.MEANINGS,
        "notes": marks.NOTES,
    }


def safe_log(log: str | None) -> PurePosixPath | None:
    """Return the path, or None if it leads out of the report folder. A results file may come from anyone."""
    path = PurePosixPath(log or "/")
    return None if path.is_absolute() or ".." in path.parts or not str(path).isprintable() else path


def _support_cells(support: list[SupportSection], entries: list[Entry]) -> dict[str, dict[str, Any]]:
    """Return each cell of the support tables by its key, with its name and the index of each of its cases."""
    index = {id(entry): at for at, entry in enumerate(entries)}
    return {
        cell.key: {"name": plain(cell.name), "cells": [index[id(member.entry)] for member in cell.members]}
        for section in support
        for cell in section.cells()
    }


def _setups_seen(entry: Entry) -> frozenset[Setup]:
    return frozenset(result.setup for result in entry.history if result)


def _place(report: Report, place: Place, setup: Setup, seen: frozenset[Setup], nights_seen: int) -> dict[str, Any]:
    """Return what the page needs to match a link from another night with a result."""
    alike_runners = report.timeline.runners_by_hardware.get(setup.hardware, set())
    return {
        "suffix": place.suffix,
        "linkParts": place.link_parts,
        "earlierParts": sorted(set(link_parts(seen)) - set(place.link_parts)),
        # The case may have come from any runner with the same hardware, as when it changes shard.
        "alikeRunners": sorted({part for runner in alike_runners for part in as_html_id(runner).split("@")}),
        "nightsSeen": nights_seen,
    }


def _terms(entry: Entry, workloads: list[str]) -> list[tuple[str, str]]:
    """Return the cell's terms, the status first. The menus match a whole term, and so does a search for a label."""
    case, setup = entry.case, entry.setup
    status_filters = {
        "failed": is_red(case),
        "changed": entry.change,
        "regressions": entry.change and entry.change.regression,
    }
    texts = (one_line(why(case), SEARCHED_CHARACTERS), *case.fallbacks, *case.unverified)
    terms = [
        ("status", display_status(case)),
        ("status", marks.word(case)),
        *(("status", name) for name, matches in status_filters.items() if matches),
        *(("axis", f"{axis}={label}") for axis, label in case.axes.items()),
        ("matrix", case.matrix),
        ("runner", setup.runner),
        ("model", case.model),
        *(("workload", name) for name in workloads),
        *(("mark", note) for note in entry.notes),
        ("cause", entry.group.key if entry.group else None),
        *(("hardware", name) for name in setup.hardware),
        *(("version", f"{name} {version}") for name, version in setup.versions),
        *(("text", text) for text in (entry.setup_name, *texts)),
    ]
    return [(kind, value) for kind, value in dict.fromkeys(terms) if value]


def _evidence(entry: Entry) -> dict[str, Any]:
    """Return what the side panel shows of a cell: the stored result, with long texts cut and a few fields added."""
    case, start = entry.case, entry.failure_start
    shown = case.model_dump(exclude_defaults=True)
    if case.cause:
        shown["cause"] |= {"message": _excerpt(case.cause.message), "traceback": _excerpt(case.cause.traceback)}
    for attempt in shown.get("attempts", []):
        attempt["log"] = _address(attempt.get("log"))
    causes = entry.change and entry.change.causes()
    return shown | {
        "status": display_status(case),
        "tone": marks.tone(case),
        "notes": entry.notes,
        "subject": _subject(entry),
        "setup_name": entry.setup_name,
        "reason": _excerpt(case.reason),
        "rerun": plain(case.rerun or ""),
        "log": _address(case.log),
        "reproducer": _address(case.reproducer),
        "files": {name: address for name, path in case.files.items() if (address := _address(path))},
        "log_tail": plain((case.log_tail or "")[-LOG_CHARACTERS:]),
        "was": entry.change and (display_status(entry.change.old) if entry.change.old else "absent"),
        "compared_with": entry.change and plain(entry.change.compared_with()),
        "earlier_cause": causes and one_line(causes[0]),
        "history": [old and [old.status, old.tone, old.notes] for old in entry.history],
        "failure_start": start
        and {"since": start.since, "environment": plain(start.environment), "again": start.failing_since},
        # These are skips of the same case on machines without its device. They have no cell.
        "hidden_skips": [[other.environment, other.reason] for other in entry.hidden_skips],
    }


def _subject(entry: Entry) -> str | None:
    """Return the name of a failed case for `vllm-matrix shrink` and `recheck`, with the runner if necessary."""
    if not (entry.group and has_verdict(entry.case)):
        return None
    return entry.anchor if entry.ran_elsewhere else plain(entry.case.name)


def _address(path: str | None) -> str | None:
    """Return a link to a file in the report folder. The leading `./` keeps a name from being read as a scheme."""
    safe = safe_log(path)
    return f"./{quote(str(safe))}" if safe else None


def _excerpt(text: str | None) -> str:
    if text and len(text) > TEXT_CHARACTERS:
        half = TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[… the whole text is in results.json …]\n{text[-half:]}"
    return plain(text or "")


def _pack(evidence: list[dict[str, Any]]) -> str:
    return base64.b64encode(zlib.compress(to_json(evidence, inf_nan_mode="strings"), 4)).decode()
