"""Files and facts that a user's hooks add to a result."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from harness.results.record import Values
from harness.results.redact import Redactor
from harness.run.process.log import Log
from harness.run.recording.attempts import FinishedCase, file_stem

MAX_FILES = 32
_CHUNK_BYTES = 2**20
_JSON: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)


class Attachments:
    """Files are kept as text, like a log: with secrets masked, and only the ends of one that is over 1 MiB."""

    def __init__(self) -> None:
        self._facts: Values = {}
        self._files: dict[str, str] = {}

    def fact(self, name: str, value: JsonValue) -> None:
        """A later value of the same name replaces the earlier."""
        self._facts[str(name)] = _JSON.validate_python(value)

    def text(self, name: str, text: str) -> None:
        """A later file of the same name gets a number."""
        log = Log()
        log.feed(text.encode(errors="replace"))
        self._add(name, log)

    def file(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Reads the file now, so that the next case may overwrite it."""
        log = Log()
        with Path(path).open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                log.feed(chunk)
        self._add(name or Path(path).name, log)

    def onto(self, finished: FinishedCase, redactor: Redactor) -> FinishedCase:
        if not (self._facts or self._files):
            return finished
        paths, texts = {}, {}
        for number, (name, text) in enumerate(self._files.items(), 1):
            shown = redactor.text(name)
            # Always `.txt`: a browser would run a page that a driver's output had got into.
            safe = re.sub(r"[^A-Za-z0-9_-]+", "_", shown)[:40]
            paths[shown] = f"{file_stem(finished.record)}.{number}-{safe}.txt"
            texts[paths[shown]] = redactor.text(text)
        record = redactor.record(finished.record.model_copy(update={"facts": self._facts, "files": paths}))
        return FinishedCase(record, finished.logs | texts)

    def _add(self, name: str, log: Log) -> None:
        if len(self._files) >= MAX_FILES:
            raise ValueError(f"a case takes at most {MAX_FILES} files, and {name!r} is one more")
        names = [name, *(f"{name} ({number})" for number in range(2, MAX_FILES + 1))]
        self._files[next(each for each in names if each not in self._files)] = log.text()
