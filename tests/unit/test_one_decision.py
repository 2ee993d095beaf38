"""One function gives a case its status. This reads the source to keep it so."""

import ast
from pathlib import Path

import pytest

import harness


def assignments(source):
    """The lines that give something a status, other than by copying one."""

    def is_named(node):
        return isinstance(node, ast.Constant) and node.value == "status"

    def is_copy(value):
        return isinstance(value, ast.Attribute) and value.attr == "status"

    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr="status", ctx=ast.Store()):
                yield node.lineno
            case ast.Subscript(slice=key, ctx=ast.Store()) if is_named(key):
                yield node.lineno
            case ast.keyword(arg="status", value=value) if not is_copy(value):
                yield node.lineno
            case ast.Dict(keys, values) if any(
                is_named(key) and not is_copy(value) for key, value in zip(keys, values, strict=True)
            ):
                yield node.lineno
            case ast.Call(func=ast.Name("setattr"), args=[_, key, _]) if is_named(key):
                yield node.lineno
            case ast.Call(func=ast.Name("Decision") | ast.Attribute(attr="Decision")):
                yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "record.status = 'crashed'",
        "record.status, record.cause = found",
        "update['status'] = found",
        "CaseResult(status='crashed')",
        "record.model_copy(update={'status': found})",
        "setattr(record, 'status', found)",
        "vars(status.Decision('supported'))",
    ],
)
def test_the_search_sees_each_way_to_assign_a_status(source):
    assert list(assignments(source)) == [1]


def test_nothing_else_assigns_a_status():
    package = Path(harness.__file__).parent
    files = [file for room in ("run", "plugin") for file in (package / room).rglob("*.py")]
    assigning = {str(file.relative_to(package)) for file in files if any(assignments(file.read_text()))}
    assert assigning == {"run/deciding/status.py"}
