"""Writes the three files of `vllm-matrix shrink`: a matrix, a script, and a report in the form of a vLLM bug.

`record` is the result of the failed case (one test of a matrix), and `document` is a matrix with only that case. A case
that had a fallback, where vLLM ran something other than what was asked, may have no error. A token's gap is how far its
logprob is below the best token's, according to the reference model.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UserError
from harness.report.text import one_line, plain
from harness.results import store
from harness.results.record import CaseResult, Environment
from harness.run.recording.attempts import NO_SCRIPT
from harness.triage.stored_case import MatrixDocument

MATRIX, SCRIPT, REPORT = "matrix.yaml", "reproduce.py", "report.md"
MAX_CHARACTERS = 65_536
"""GitHub's limit for an issue. A script that would make the report longer is not quoted."""
_TRACEBACK_LINES = 40
_HARNESS_FRAME = re.compile(r"  File .*/vllm_matrix_child/.*\n(?:    .*\n)*")
"""A traceback frame of the harness's code in the engine's process. It means nothing to vLLM's maintainers."""
_COLLECT_ENV = "vLLM's form also asks for the output of `vllm collect-env`."
"""Every report that any release has written has this sentence, so it identifies a file as such a report."""


class _MatrixDumper(yaml.SafeDumper):
    """Writes `!!str` before text that a matrix refuses as a typing mistake, such as `$HOME` or a no-break space."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # PyYAML writes a value's tag if this method, which guesses the tag, gives another one.
        needs_tag = isinstance(value, str) and ("$" in value or not value.isascii())
        return None if needs_tag else super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


def move_earlier_files(folder: Path) -> Path | None:
    """Make room for `write` without losing anything. Returns the subfolder to which files were moved, if any.

    An earlier report is moved, because it may have taken hours or been edited by hand. Raises `UserError` if the folder
    has a file with one of the three names that is not part of such a report.
    """
    present = [folder / name for name in (MATRIX, SCRIPT, REPORT) if (folder / name).exists()]
    if not present:
        return None
    if not ((folder / REPORT).is_file() and _COLLECT_ENV.encode() in (folder / REPORT).read_bytes()):
        raise UserError(f"{present[0]}: not written by vllm-matrix shrink; move it, or choose another --out")
    target = folder / store.EARLIER / f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    target.mkdir(parents=True)
    for file in present:
        file.rename(target / file.name)
    return target


def write(
    folder: Path,
    record: CaseResult,
    document: MatrixDocument,
    script: str | None,
    sentences: Sequence[str],
    environment: Environment | None,
) -> None:
    """Write or rewrite the three files. The caller has masked the secrets in every argument."""
    store.replace_file(folder / MATRIX, yaml.dump(document, Dumper=_MatrixDumper, sort_keys=False, allow_unicode=True))
    if script:
        store.replace_file(folder / SCRIPT, script)
    else:
        (folder / SCRIPT).unlink(missing_ok=True)
    report = "\n\n".join(_paragraphs(record, script, sentences, environment)) + "\n"
    if script:
        quoted = f"\n<details>\n<summary>{SCRIPT}</summary>\n\n{_fenced(script.rstrip(), 'python')}\n\n</details>\n"
        fits = len(report) + len(quoted) <= MAX_CHARACTERS
        report += quoted if fits else "\nIt is too long to quote here, so attach it.\n"
    store.replace_file(folder / REPORT, report)


def _paragraphs(
    record: CaseResult, script: str | None, sentences: Sequence[str], environment: Environment | None
) -> Iterator[str]:
    """The Markdown paragraphs of the report, except for the script itself."""
    message = record.cause.message if record.cause else "\n".join(record.fallbacks)
    yield f"# [Bug]: {record.status.replace('_', ' ')} on {_inline(record.device)}: {_inline(one_line(message, 100))}"
    yield "### Your current environment"
    yield _fenced("\n".join(_environment(record, environment)))
    yield _COLLECT_ENV
    yield "### 🐛 Describe the bug"
    yield " ".join(one_line(each, 2000) if _is_safe(each) else _inline(each) for each in sentences)
    yield _fenced("\n".join(_symptom(record, message)))
    if script is None:  # The result may have the reason, under the key `NO_SCRIPT`.
        why = record.evidence.get(NO_SCRIPT, "these results came without it")
        yield f"There is no script: {_inline(str(why))}. With vllm-matrix, `pytest -m matrix {MATRIX}` shows it."
        return
    yield f"`python {SCRIPT}` needs only vLLM. It exits 1 while the failure is there, and 0 once it is gone."


def _environment(record: CaseResult, environment: Environment | None) -> Iterator[str]:
    revisions = "".join(f" at {revision}" for name, revision in record.revisions.items() if name == record.model)
    yield f"model: {record.model}{revisions}"
    if environment is None:
        return
    yield f"system: {environment.system}, Python {environment.python}"
    if device := environment.devices.get(record.device):
        cards = ", ".join(f"{device.units.count(name)} x {name}" for name in dict.fromkeys(device.units))
        versions = {"capability": device.capability, "driver": device.driver, "toolkit": device.toolkit}
        yield f"{record.device}: " + ", ".join([cards, *(f"{key} {value}" for key, value in versions.items() if value)])
    yield from (f"{name}=={version}" for name, version in environment.packages.items())
    yield from (f"{name}={value}" for name, value in (environment.variables | record.env).items())


def _symptom(record: CaseResult, message: str) -> Iterator[str]:
    """The lines that show the failure: the end of the traceback, the error, and any wrong tokens."""
    cause, wrong = record.cause, record.judgement and record.judgement.wrong
    if cause and cause.traceback:
        yield from _HARNESS_FRAME.sub("", cause.traceback).splitlines()[-_TRACEBACK_LINES:]
    yield f"{cause.type}: {message}" if cause else message
    if wrong:
        yield f"\nAfter ...{wrong.prompt_end!r}:\n{'got':<20}{'expected':<20}{'gap':>8}{'logprob error':>16}"
        for token in wrong.tokens:
            error = "" if token.logprob_error is None else f"{token.logprob_error:.3f}"
            yield f"{token.text!r:<20}{token.best!r:<20}{token.gap or 0:>8.3f}{error:>16}"


def _is_safe(sentence: str) -> bool:
    """Whether a sentence can go into Markdown unchanged, because it has only plain words and closed code spans."""
    return bool(re.fullmatch(r"(?:[A-Za-z0-9 .,:;%'-]|`[^`]+`(?!`))*", sentence))


def _inline(text: str) -> str:
    """Text for use within a line of Markdown. Anything but plain words goes into a code span."""
    ticks = _backticks_around(text, 1)
    return text if re.fullmatch(r"[A-Za-z0-9 ,.:'-]*", text) else f"{ticks} {one_line(text, 2000)} {ticks}"


def _fenced(text: str, language: str = "text") -> str:
    fence = _backticks_around(text, 3)
    return f"{fence}{language}\n{plain(text)}\n{fence}"


def _backticks_around(text: str, least: int) -> str:
    """A row of at least `least` backticks that is longer than any in `text`, so that the text cannot close it."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
