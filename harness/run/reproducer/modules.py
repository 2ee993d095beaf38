"""Finds out where a name is defined, by reading source files. It imports none, since some of them need vLLM.

A script that reproduces a failed test gets a copy of each definition that it needs. A workload is a set of requests and
the check of their output, and it may come from a vendor's package.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HARNESS = Path(__file__).resolve().parents[2]


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A module that can be copied into a script: one of the harness's, or one of a workload's own package."""

    path: Path
    lines: list[bytes]
    """They are bytes because the columns of Python's syntax tree count bytes."""
    bindings: dict[str, ast.stmt]
    """The top-level statement that binds each name."""


@dataclass(frozen=True)
class Definition:
    file: SourceFile
    name: str


@dataclass(frozen=True)
class Import:
    """A name from the standard library or from an installed package, which a script imports as the module did."""

    module: str
    attribute: str | None = None
    """The name after `from module import`."""
    is_aliased: bool = False
    """Whether the statement is `import module as name`."""


Origin = Definition | Import | SourceFile
"""Where a name comes from. It is a `SourceFile` if the name stands for a whole module that can be copied."""


@functools.cache
def source_file(path: Path) -> SourceFile:
    content = path.read_text(encoding="utf-8-sig").encode()
    bindings = {name: each for statement in ast.parse(content).body for name, each in _bindings(statement)}
    return SourceFile(path, content.split(b"\n"), bindings)


def origin_of(file: SourceFile, name: str) -> Origin | None:
    """Follow imports to where a top-level name of the file comes from. None if the file does not bind it."""
    statement = file.bindings.get(name)
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return Definition(file, name) if statement else None
    alias = next(each for each in statement.names if _bound_name(each) == name)
    if isinstance(statement, ast.Import):
        module = alias.name if alias.asname else name
        return _copyable_module(file, module, 0) or Import(alias.name, is_aliased=bool(alias.asname))
    source = _copyable_module(file, statement.module or "", statement.level)
    if source is None:
        return Import(statement.module or "", alias.name)
    return _submodule(source, alias.name) or origin_of(source, alias.name)


def member_of(module: SourceFile, name: str) -> Origin | None:
    """What `module.name` is."""
    return origin_of(module, name) or _submodule(module, name)


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            yield from ((_bound_name(alias), statement) for alias in names)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, statement
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), body=body):
            # `harness/__init__.py` lists its names in such a block, and imports them only on first use.
            yield from (pair for each in body for pair in _bindings(each))
        case _:
            stored = (each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Store))
            in_comprehensions = {
                node for each in ast.walk(statement) if isinstance(each, ast.comprehension) for node in ast.walk(each)
            }
            names_ = (each.id for each in stored if isinstance(each, ast.Name) and each not in in_comprehensions)
            yield from ((each, statement) for each in names_)


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _copyable_module(importer: SourceFile, dotted: str, level: int) -> SourceFile | None:
    """The imported module, if it is the harness's or lies beside the importer. `level` counts the leading dots."""
    parts = dotted.split(".") if dotted else []
    if level:
        return _module_at(importer.path.parents[level - 1].joinpath(*parts))
    if parts[0] == HARNESS.name:
        return _module_at(HARNESS.joinpath(*parts[1:]))
    packages = [folder for folder in importer.path.parents if (folder / "__init__.py").exists()]
    if packages:
        return _module_at(packages[-1].joinpath(*parts[1:])) if parts[0] == packages[-1].name else None
    sibling = importer.path.with_name(f"{dotted}.py")
    return source_file(sibling) if sibling.exists() else None


def _submodule(package: SourceFile, name: str) -> SourceFile | None:
    return _module_at(package.path.with_name(name)) if package.path.name == "__init__.py" else None


def _module_at(stem: Path) -> SourceFile | None:
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((source_file(file) for file in files if file.exists()), None)
