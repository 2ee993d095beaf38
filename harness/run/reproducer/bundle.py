"""Copies functions and classes into one script, together with everything that they need.

This is how a script that reproduces a failed test drives vLLM and checks its output with the same code as the test did.
All definitions share the script's one namespace, so a name that is already taken gets a number.

A script should fit into a bug report. So the harness's own code is copied without its docstrings, its comments and
its functions' type annotations, and without the methods that nothing mentions. It is indented by two spaces.
"""

from __future__ import annotations

import ast
import builtins
import graphlib
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from harness.run.reproducer.details import NoScript
from harness.run.reproducer.modules import (
    HARNESS,
    Definition,
    Import,
    Origin,
    SourceFile,
    member_of,
    origin_of,
    source_file,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Bundle:
    def __init__(self, reserved_names: Collection[str]) -> None:
        """`reserved_names` are those that the script's generated code defines."""
        self.attributes: set[str] = set()
        """Every attribute name that the copied code mentions."""
        self._taken = {*reserved_names, *dir(builtins)}
        self._names: dict[Definition | Import, str] = {}
        self._statements: dict[SourceFile, set[ast.stmt]] = {}
        self._dependencies: dict[SourceFile, set[SourceFile]] = {}
        self._unused_methods: dict[Function, SourceFile] = {}
        self._renames: dict[SourceFile, dict[ast.AST, str]] = {}
        self._aliases: dict[SourceFile, list[str]] = {}

    def add(self, value: Callable[..., Any]) -> str:
        """Copy a top-level function or class. Returns its name in the script."""
        if "." in value.__qualname__ or "<" in value.__qualname__:
            raise NoScript(f"{value.__qualname__} is not defined at the top level of a module")
        if value.__module__ in sys.stdlib_module_names:
            return self._name_of(Import(value.__module__, value.__name__), value.__name__)
        return self.add_from(Path(inspect.getfile(inspect.unwrap(value))), value.__name__)

    def add_from(self, path: Path, name: str) -> str:
        """Copy the definition of `name` from the file at `path`. Returns its name in the script."""
        origin = origin_of(source_file(path.resolve()), name)
        if not isinstance(origin, Definition):
            raise NoScript(f"{path} does not define {name}")
        return self._name_of(origin, name)

    def add_methods_for(self, code: str) -> None:
        """Copy the methods that this code calls, and those that the copied code calls."""
        self.attributes |= {node.attr for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Attribute)}
        while used := [each for each in self._unused_methods if each.name in self.attributes]:
            for method in used:
                self._follow(self._unused_methods.pop(method), method)

    def imports(self, standard: bool) -> list[str]:
        """The import statements, either of the standard library or of everything else."""
        lines = [
            _import_line(each, name)
            for each, name in self._names.items()
            if isinstance(each, Import) and standard == (each.module.partition(".")[0] in sys.stdlib_module_names)
        ]
        return sorted(lines, key=lambda line: (line.startswith("from"), line))

    def sources(self) -> Iterator[tuple[Path, str]]:
        """The copied text of each file. A file comes after those that it depends on."""
        for file in graphlib.TopologicalSorter(self._dependencies).static_order():
            lines = self._renamed_lines(file)
            blocks = [
                self._text(file, lines, each) for each in sorted(self._statements[file], key=lambda each: each.lineno)
            ]
            # Only constants stand together without blank lines.
            spaced = [f"\n\n{block}\n\n" if block.startswith(("@", "def ", "class ")) else block for block in blocks]
            yield file.path, "\n".join(self._aliases.get(file, []) + spaced).replace("\n" * 5, "\n" * 3).strip()

    def _name_of(self, origin: Definition | Import, preferred: str) -> str:
        if isinstance(origin, Import) and not (origin.attribute or origin.is_aliased):
            return self._name_of_module(origin, preferred)
        if origin not in self._names:
            self._names[origin] = self._new_name(preferred)
            if isinstance(origin, Definition):
                self._copy(origin.file, origin.file.bindings[origin.name])
        return self._names[origin]

    def _name_of_module(self, origin: Import, preferred: str) -> str:
        """For a plain `import`. Both `import a` and `import a.b` bind `a`, and only the first can be given an alias."""
        same_name = (each for each, name in self._names.items() if name == preferred)
        if all(isinstance(each, Import) and not (each.attribute or each.is_aliased) for each in same_name):
            self._taken.add(preferred)
            return self._names.setdefault(origin, preferred)
        if origin.module != preferred:
            raise NoScript(f"`import {origin.module}` needs the name {preferred}, which other copied code has")
        return self._name_of(Import(origin.module, is_aliased=True), preferred)

    def _new_name(self, preferred: str) -> str:
        choices = itertools.chain([preferred], (f"{preferred}_{number}" for number in itertools.count(2)))
        name = next(name for name in choices if name not in self._taken)
        self._taken.add(name)
        return name

    def _copy(self, file: SourceFile, statement: ast.stmt) -> None:
        self._dependencies.setdefault(file, set())
        if statement in self._statements.setdefault(file, set()):
            return
        self._statements[file].add(statement)
        if isinstance(statement, ast.ClassDef | Function):
            self._renames.setdefault(file, {})[statement] = self._names[Definition(file, statement.name)]
        if not isinstance(statement, ast.ClassDef):
            self._follow(file, statement)
            return
        for part in (*statement.decorator_list, *statement.bases, *statement.body):
            # A vendor's class may have methods that only some library calls, so all of those are kept.
            if isinstance(part, Function) and not part.name.startswith("__") and _is_harness_file(file):
                self._unused_methods[part] = file
            else:
                self._follow(file, part, in_class=True)

    def _follow(self, file: SourceFile, part: ast.AST, in_class: bool = False) -> None:
        """Copy the definition of each top-level name that this part of a file uses."""
        nodes = list(_evaluated_nodes(part, with_annotations=not _is_harness_file(file)))
        self.attributes |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        local = _local_names(nodes) if in_class or isinstance(part, Function) else set()
        attribute_of = {node.value: node for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if not isinstance(node, ast.Name) or node.id in local:
                continue
            usage: ast.AST = node
            origin: Origin | None = origin_of(file, node.id)
            preferred = node.id
            # In the script there are no harness modules, so `module.name` becomes `name`.
            while isinstance(origin, SourceFile):
                if usage not in attribute_of:
                    raise NoScript(f"{file.path.name} uses the module {node.id} as a value")
                usage = attribute = attribute_of[usage]
                origin, preferred = member_of(origin, attribute.attr), attribute.attr
            if origin:
                name = self._name_of(origin, preferred)
                if name in local:
                    # A local variable would hide that name here, so the definition gets a second name.
                    hidden, name = name, self._new_name(name)
                    self._aliases.setdefault(file, []).append(f"{name} = {hidden}")
                self._renames.setdefault(file, {})[usage] = name
            if isinstance(origin, Definition) and origin.file is not file:
                self._dependencies[file].add(origin.file)

    def _renamed_lines(self, file: SourceFile) -> list[bytes]:
        lines = list(file.lines)
        renames: dict[Any, str] = self._renames.get(file, {})
        # Going from right to left keeps the columns of the earlier names valid.
        for node, name in sorted(renames.items(), key=lambda pair: -pair[0].col_offset):
            line = lines[node.lineno - 1]
            if isinstance(node, ast.ClassDef | Function):
                line = line.replace(f" {node.name}".encode(), f" {name}".encode(), 1)
            elif name != ast.unparse(node):
                line = line[: node.col_offset] + name.encode() + line[node.end_col_offset :]
            lines[node.lineno - 1] = line
        return lines

    def _text(self, file: SourceFile, lines: list[bytes], statement: ast.stmt) -> str:
        members = statement.body if isinstance(statement, ast.ClassDef) else []
        left_out: list[ast.stmt] = [each for each in members if each in self._unused_methods]
        dropped: set[int] = set()
        if _is_harness_file(file):
            left_out += _docstrings(statement)
            dropped |= _comment_lines(statement, lines)
        dropped |= {number for each in left_out for number in _line_numbers(each)}
        kept = [lines[number - 1] for number in _line_numbers(statement) if number not in dropped]
        text = b"\n".join(kept).decode().rstrip()
        if dropped:
            # The blank lines around what was left out would pile up.
            text = re.sub(r"\n{3,}", "\n\n", text).replace(":\n\n", ":\n")
        if members and set(members) <= set(left_out):
            text += "\n    pass"
        return _with_half_the_indent(_without_annotations(text)) if _is_harness_file(file) else text


def _is_harness_file(file: SourceFile) -> bool:
    return file.path.is_relative_to(HARNESS)


def _without_annotations(source: str) -> str:
    """The source with each function's signature on one line, and with no type annotations in it."""
    lines = source.split("\n")
    functions = [each for each in ast.walk(ast.parse(source)) if isinstance(each, Function)]
    # Going from the last to the first keeps the line numbers of the earlier functions valid.
    for function in sorted(functions, key=lambda each: -each.lineno):
        body_start = _line_numbers(function.body[0]).start
        if lines[body_start - 1][: function.body[0].col_offset].strip(" @"):
            continue  # The body is on the signature's line.
        for argument in ast.walk(function.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        up_to_the_name = lines[function.lineno - 1].partition("(")[0]
        lines[function.lineno - 1 : body_start - 1] = [f"{up_to_the_name}({ast.unparse(function.args)}):"]
    return "\n".join(lines)


def _with_half_the_indent(source: str) -> str:
    """A line that continues a string is left as it is, because its spaces may be a part of that string."""
    strings = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.Constant | ast.JoinedStr)]
    in_strings = {number for each in strings for number in _line_numbers(each)[1:]}
    return "\n".join(
        line if number in in_strings else line[(len(line) - len(line.lstrip(" "))) // 2 :]
        for number, line in enumerate(source.split("\n"), 1)
    )


def _docstrings(statement: ast.stmt) -> list[ast.stmt]:
    """The docstrings in the statement, except for any that is the whole body of a function or an inner class."""
    owners = [each for each in ast.walk(statement) if isinstance(each, ast.ClassDef | Function)]
    bodies = [
        each.body for each in owners if len(each.body) > 1 or (each is statement and isinstance(each, ast.ClassDef))
    ]
    expressions = (each for body in bodies for each in body if isinstance(each, ast.Expr))
    return [each for each in expressions if isinstance(each.value, ast.Constant) and isinstance(each.value.value, str)]


def _comment_lines(statement: ast.stmt, lines: list[bytes]) -> set[int]:
    """The numbers of the statement's lines that have only a comment. A line inside a string may begin with `#` too."""
    strings = [each for each in ast.walk(statement) if isinstance(each, ast.Constant | ast.JoinedStr)]
    in_strings = {number for each in strings for number in _line_numbers(each)}
    return {number for number in _line_numbers(statement) if lines[number - 1].lstrip().startswith(b"#")} - in_strings


def _line_numbers(statement: ast.stmt | ast.expr) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or statement.lineno) + 1)


def _evaluated_nodes(node: ast.AST, with_annotations: bool) -> Iterator[ast.AST]:
    """The syntax nodes below `node`. `with_annotations` includes fields' annotations, which pydantic evaluates."""
    yield node
    for field, value in ast.iter_fields(node):
        is_needed = isinstance(node, ast.AnnAssign) and with_annotations
        if field in ("annotation", "returns") and not is_needed:
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _evaluated_nodes(child, with_annotations)


def _local_names(nodes: list[ast.AST]) -> set[str]:
    """The names that a function, or a statement in a class, binds itself."""
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    local |= {node.name for node in nodes[1:] if isinstance(node, ast.ClassDef | Function)}
    return local - {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _import_line(origin: Import, name: str) -> str:
    if origin.attribute:
        return f"from {origin.module} import {origin.attribute}" + f" as {name}" * (name != origin.attribute)
    return f"import {origin.module}" + f" as {name}" * origin.is_aliased
