"""Copies out the source of the functions that a script calls, and of all that they need in turn."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

PACKAGE = "harness.child.script"


@dataclass
class Sources:
    imports: set[str] = field(default_factory=set)
    constants: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    """Each stands before those that it calls."""


@dataclass(frozen=True)
class _Module:
    name: str
    lines: list[str]
    statements: dict[str, ast.stmt]
    """The one that binds each of its names."""


def needed_by(code: str, modules: Sequence[str]) -> Sources:
    """A name that `code` does not bind itself is taken from the first of `modules` that has it."""
    tree = ast.parse(code)
    own = _bindings(tree).keys()
    sources, copied = Sources(), set[tuple[str, str]]()
    for name in _free_names(tree):
        having = (module for module in (_load(f"{PACKAGE}.{each}") for each in modules) if name in module.statements)
        if module := next(having, None):
            _copy(module, name, own, sources, copied)
    return sources


def _copy(module: _Module, name: str, own: Collection[str], sources: Sources, copied: set[tuple[str, str]]) -> None:
    if name in own or name not in module.statements or (module.name, name) in copied:
        return
    copied.add((module.name, name))
    statement = module.statements[name]
    if isinstance(statement, ast.Import):
        sources.imports.add(ast.unparse(statement))
    elif isinstance(statement, ast.ImportFrom):
        origin = "." * statement.level + (statement.module or "")
        if origin.partition(".")[0] in sys.stdlib_module_names:
            sources.imports.add(f"from {origin} import {name}")
        else:
            package = module.name.rpartition(".")[0]
            _copy(_load(importlib.util.resolve_name(origin, package)), name, own, sources, copied)
    else:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        text = "\n".join(module.lines[first - 1 : statement.end_lineno])
        if is_function := isinstance(statement, ast.FunctionDef):
            sources.functions.append(text)
        for used in _free_names(statement):
            _copy(module, used, own, sources, copied)
        if not is_function:  # After those that its value needs.
            sources.constants.append(text)


@functools.cache
def _load(name: str) -> _Module:
    spec = importlib.util.find_spec(name)
    assert spec is not None
    text = Path(str(spec.origin)).read_text(encoding="utf-8")
    return _Module(name, text.splitlines(), _bindings(ast.parse(text)))


def _bindings(tree: ast.Module) -> dict[str, ast.stmt]:
    return {name: statement for statement in tree.body for name in _bound_by(statement)}


def _bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
            return [name]
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [alias.name.partition(".")[0] for alias in names]
    return []


def _free_names(tree: ast.AST) -> Iterator[str]:
    """In the order of the text. A function's own arguments and variables hide the module's names."""
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return (node.id for node in sorted(names, key=lambda node: (node.lineno, node.col_offset)) if node.id not in local)
