"""`vllm-matrix schema`: prints or writes the JSON Schemas of matrix files and results, from their pydantic models.

A matrix file has axes, such as `backend`. Each value on an axis is called a label.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from harness.cli.common import reporting_write_errors
from harness.masking.output import print_code
from harness.matrix.schema.block import as_list, as_text
from harness.matrix.schema.engine_settings import as_options
from harness.matrix.schema.labels import BACKEND_LABELS
from harness.matrix.schema.matrix_file import MatrixDefinition
from harness.matrix.schema.settings import Requires
from harness.matrix.vocabulary import AUTO, COMPILATION_MODES, CUDAGRAPH_MODES, CUSTOM, DEVICES
from harness.results.record import Results

KINDS = ("matrix", "results")
_SCALAR = {"type": ["string", "number", "boolean"]}
_NULL = {"type": "null"}
_LABELS = {
    "device": (*DEVICES, CUSTOM),
    "backend": BACKEND_LABELS,
    "cudagraph_mode": (AUTO, *CUDAGRAPH_MODES),
    "compilation_mode": (AUTO, *COMPILATION_MODES),
}


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("kind", nargs="?", choices=KINDS, help="the schema to print")
    what.add_argument("--write", type=Path, metavar="DIR", help="write both, as DIR/KIND.schema.json")


def run(args: argparse.Namespace) -> int:
    if args.kind:
        print_code(schema_text(args.kind))
        return 0
    with reporting_write_errors(args.write):
        args.write.mkdir(parents=True, exist_ok=True)
        for kind in KINDS:
            (args.write / f"{kind}.schema.json").write_text(schema_text(kind), encoding="utf-8")
    return 0


def schema_text(kind: str) -> str:
    schema = _matrix_schema() if kind == "matrix" else Results.model_json_schema(schema_generator=_WithoutFieldTitles)
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=1) + "\n"


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class _InputSchema(_WithoutFieldTitles):
    """Describes what a user may write in a matrix file.

    Pydantic alone would describe the values after validation. An editor would then mark valid input as wrong, such as
    a single value in place of a list, or a status in capital letters.
    """

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        function: object = schema["function"]["function"]
        # These validators convert the user's input: a scalar to a string, and a single value to a list.
        if function is as_text:
            return dict(_SCALAR)
        if function is as_list:
            return _one_or_many(inner.get("items", {}))
        if function is as_options:
            return {"anyOf": [inner, {"type": ["string", "array"]}]}
        if function is _packages_validator():
            return {"anyOf": [inner, _one_or_many({"type": "string"})]}
        if "enum" in inner:  # Accept each choice in any letter case.
            patterns = ("".join(f"[{char}{char.upper()}]" for char in word) for word in inner["enum"])
            return {"anyOf": [inner, {"type": "string", "pattern": f"^({'|'.join(patterns)})$"}]}
        return inner

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Allow null for each optional key, and for a whole mapping that has no required key."""
        mapping = super().model_schema(schema)
        for key, field in mapping["properties"].items():
            if key not in mapping.get("required", ()) and _NULL not in field.get("anyOf", ()):
                notes = {note: field.pop(note) for note in ("description", "default") if note in field}
                mapping["properties"][key] = {**notes, "anyOf": [field, _NULL]}
        return mapping if "required" in mapping else mapping | {"type": ["object", "null"]}


def _packages_validator() -> object:
    """Return the validator that accepts a name or a list of names in place of a mapping of packages."""
    return Requires.model_fields["packages"].metadata[0].func


def _matrix_schema() -> JsonSchemaValue:
    schema = MatrixDefinition.model_json_schema(schema_generator=_InputSchema)
    # Editors offer `_LABELS` as completions. Any other scalar is valid too: a vendor's name, or a mode's number.
    schema["$defs"] |= {axis: {"anyOf": [{"enum": list(labels)}, _SCALAR]} for axis, labels in _LABELS.items()}
    completions = {axis: _one_or_many({"$ref": f"#/$defs/{axis}"}) for axis in _LABELS}
    keys = schema["properties"]
    for field in (keys["axes"], keys["exclude"], keys["include"], schema["$defs"]["Rule"]["properties"]["when"]):
        for mapping in _mappings(field):
            mapping["properties"] = completions
    axis = keys["axes"]["additionalProperties"]
    axis["anyOf"] = axis.pop("oneOf")
    axis["anyOf"][0] = _one_or_many({"type": ["string", "number", "boolean", "null"]})
    keys["axes"]["required"] = ["device"]
    return schema


def _one_or_many(item: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _mappings(schema: JsonSchemaValue) -> Iterator[dict[str, Any]]:
    """Yield each alternative of `schema` that is a mapping, including those that are items of a list."""
    if schema.get("type") == "object":
        yield schema
    for inner in (*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())):
        yield from _mappings(inner)
