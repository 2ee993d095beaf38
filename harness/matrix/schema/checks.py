"""Handles the `checks` setting, whose entries name a user's functions as `file.py:function`.

The user's Python file is parsed and never imported here, since it may need torch or vLLM.

In every function here, `check` is one such entry, and `matrix` is the path of the YAML file that has the setting. A
`Mistake` is an error in that YAML file.
"""

from __future__ import annotations

import ast
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.matrix.vocabulary import unknown
from harness.matrix.yaml_file.source import Mistake


def check_name(typed: str) -> str:
    """Return an entry as `file.py:function`, or raise `Mistake`. pytest's form with `::` is accepted too."""
    file, _, function = typed.strip().replace("::", ":").rpartition(":")
    if not file or not function.isidentifier():
        raise Mistake(f"{typed!r} does not name a check; write it like 'my_checks.py:stop_strings'")
    return f"{file}:{function}"


def located(check: str, matrix: Path) -> str:
    """Return the entry with an absolute path. A relative path starts from the folder of the file `matrix`."""
    return f"{_file(check, matrix)}:{check.rpartition(':')[2]}"


def source_digest(check: str, matrix: Path) -> str | None:
    """Return a digest of the check's file, or None if the file does not exist."""
    file = _file(check, matrix)
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def verify(check: str, matrix: Path) -> None:
    """Raise `Mistake` unless the check's file is valid Python and defines the function."""
    file, function = _file(check, matrix), check.rpartition(":")[2]
    try:
        names = _defined(file.read_bytes())
    except OSError as error:
        raise Mistake(f"cannot read the check's file {file}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise Mistake(f"the check's file {file} is not valid Python: {error}") from None
    if function not in names:
        raise Mistake(f"{file.name}: {unknown('check', function, names)}")


def _file(check: str, matrix: Path) -> Path:
    return (matrix.parent / Path(check.rpartition(":")[0]).expanduser()).absolute()


@functools.lru_cache(maxsize=64)
def _defined(source: bytes) -> frozenset[str]:
    return frozenset(_names_bound_in(ast.parse(source)))


def _names_bound_in(node: Any) -> Iterator[str]:
    """Yield the names that a module defines, imports or assigns, including those under an `if` or a `try`."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_bound_in(child)
