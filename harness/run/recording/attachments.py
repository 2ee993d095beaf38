"""Files and facts that a user's hooks add to the result of a test case. A fact is a named JSON value."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from harness.masking.output import current_mask
from harness.results.record import Values
from harness.run.process.log import Log
from harness.run.recording.attempts import FinishedCase, file_stem

MAX_FILES = 32
_CHUNK_BYTES = 2**20
_JSON: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)


class Attachments:
    """The `attach` argument of the harness's pytest hooks.

    Files are stored as text, like logs. Of a file over 1 MiB, only the start and the end are kept. Secrets are masked
    when the result is sent to be stored (see `harness.plugin.link`).
    """

    def __init__(self) -> None:
        self._facts: Values = {}
        self._files: dict[str, str] = {}

    def fact(self, name: str, value: JsonValue) -> None:
        """Attach JSON data. A later value with the same name replaces the earlier one."""
        self._facts[str(name)] = _JSON.validate_python(value)

    def text(self, name: str, text: str) -> None:
        """Attach text as a file. If the name is taken, it gets a number, as in `driver (2)`."""
        log = Log()
        log.feed(text.encode(errors="replace"))
        self._add(name, log)

    def file(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Attach a file. It is read at once, so the next case may overwrite it."""
        log = Log()
        with Path(path).open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                log.feed(chunk)
        self._add(name or Path(path).name, log)

    def onto(self, finished: FinishedCase) -> FinishedCase:
        """The result with the facts and files added."""
        if not (self._facts or self._files):
            return finished
        paths, texts = {}, {}
        for number, (name, text) in enumerate(self._files.items(), 1):
            masked_name = current_mask().text(name)  # The name becomes part of a path, and paths are not masked later.
            # The suffix is always `.txt`, so that a browser never runs a script from a driver's output.
            safe = re.sub(r"[^A-Za-z0-9_-]+", "_", masked_name)[:40]
            paths[masked_name] = f"{file_stem(finished.record)}.{number}-{safe}.txt"
            texts[paths[masked_name]] = text
        record = finished.record.model_copy(update={"facts": self._facts, "files": paths})
        return FinishedCase(record, finished.logs | texts)

    def _add(self, name: str, log: Log) -> None:
        if len(self._files) >= MAX_FILES:
            raise ValueError(f"a case takes at most {MAX_FILES} files, and {name!r} is one more")
        names = [name, *(f"{name} ({number})" for number in range(2, MAX_FILES + 1))]
        self._files[next(each for each in names if each not in self._files)] = log.text()
