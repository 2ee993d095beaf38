"""What a user can type or import, read from the product's public output. The saved release was read in the same way."""

import contextlib
import dataclasses
import inspect
import io
import json
import pkgutil
import re
from pathlib import Path

from harness.cli import main

RELEASE = Path(__file__).with_name("23acbb1")


def saved(name):
    return json.loads((RELEASE / name).read_text())


def command(*arguments):
    """The exit code of `vllm-matrix`, and what it printed."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return code, output.getvalue()


def flags(name):
    code, text = command(name, "--help")
    assert code == 0, text
    # A flag's own line, and not a mention in another's description.
    declarations = re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE)
    return sorted({flag for line in declarations for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)})


def case_ids(matrix):
    code, text = command("list", matrix)
    assert code == 0, text
    return re.findall(r"^  (\S+)  expects ", text, re.MULTILINE)


def keys(kind):
    """Every key of a published schema as a dotted path, and every fixed value as `path=value`."""
    schema = json.loads(command("schema", kind)[1])

    def walk(node, path, entered):
        if not isinstance(node, dict):
            return
        if (name := node.get("$ref", "").rpartition("/")[2]) and name not in entered:
            yield from walk(schema["$defs"][name], path, {*entered, name})
        yield from (f"{path}={value}" for value in node.get("enum", ()))
        for key, inner in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(inner, f"{path}.{key}", entered)
        yield from walk(node.get("additionalProperties"), f"{path}.*", entered)
        for inner in (node.get("items"), *node.get("anyOf", ()), *node.get("oneOf", ())):
            yield from walk(inner, path, entered)

    return sorted({path.removeprefix(".") for path in walk(schema, "", set())})


def parameters(name):
    """The parameters of a function or of a value's constructor, in order. One that may be left out ends in `=`."""
    target = pkgutil.resolve_name(name)
    is_value = inspect.isclass(target) and (dataclasses.is_dataclass(target) or hasattr(target, "model_fields"))
    if inspect.isfunction(target) or is_value:
        found = inspect.signature(target).parameters.values()
        return [each.name + ("" if each.default is each.empty else "=") for each in found]
    return []
