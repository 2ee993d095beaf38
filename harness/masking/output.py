"""Masks text at the point where it leaves the program, so that a new message is safe by default.

To mask is to replace secrets with `***`. Each `vllm-matrix` command, and each pytest run of matrices (YAML files of
tests), runs inside `masked_output`. Code that comes across more secrets, such as the matrix loader, passes them to
`add_secrets`. From then on they are masked in everything that is printed.
"""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from harness.masking.detection import secrets_in
from harness.masking.mask import Mask

# One mask for each `masked_output` that is open. There are several only if a command is called inside a pytest run.
_open_masks: list[Mask] = []


@contextlib.contextmanager
def masked_output(arguments: Sequence[str]) -> Iterator[Mask]:
    """Mask `sys.stdout` and `sys.stderr`, starting with the secrets in `os.environ` and the command's `arguments`.

    The traceback of an exception that leaves this block and ends the program is masked too.
    """
    mask = Mask(secrets_in([os.environ, arguments]))
    _open_masks.append(mask)
    try:
        with masked_stream(sys.stdout), masked_stream(sys.stderr):
            yield mask
    except (Exception, KeyboardInterrupt):
        sys.excepthook = lambda *error: sys.stderr.write(mask.text("".join(traceback.format_exception(*error))))
        raise
    finally:
        _open_masks.pop()


@contextlib.contextmanager
def masked_stream(stream: TextIO) -> Iterator[None]:
    """Mask what is written to `stream`. Each `write` is masked by itself, so a secret must not be split over two.

    This replaces the stream's `write` method and not the stream, because pytest and logging handlers keep their own
    references to the standard streams.
    """
    write = stream.write

    def masked_write(text: str) -> int:
        write(text if isinstance(text, _Code) else current_mask().text(text))
        return len(text)

    stream.write = masked_write  # type: ignore[method-assign]
    try:
        yield
    finally:
        stream.write = write  # type: ignore[method-assign]


def add_secrets(secrets: Iterable[str]) -> None:
    """Mask these secrets too, until `masked_output` ends. Outside it, this does nothing."""
    if _open_masks:
        _open_masks[-1].learn(secrets)


def current_mask() -> Mask:
    """The mask with every secret found so far. Outside `masked_output`, it masks only common token formats."""
    return _open_masks[-1] if _open_masks else Mask()


def print_code(code: str) -> None:
    """Print a script or a JSON schema exactly as it is. The caller must have masked any user's values in it.

    A password such as `test` or `vllm` occurs in code by chance, and masking it there would break the code.
    """
    sys.stdout.write(_Code(code))


class _Code(str):
    """Text that `masked_stream` passes on unchanged."""

    __slots__ = ()
