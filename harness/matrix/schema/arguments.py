"""Engine arguments as `vllm serve` takes them, in a configuration file or as flags, to those of `vllm.LLM`.

This happens as a matrix loads, so that leases, downloads and the read-back see one spelling. The meanings are those of
`FlexibleArgumentParser` in vllm/utils/argparse_utils.py, and of `_compute_kwargs` in vllm/engine/arg_utils.py.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import reprlib
from collections.abc import Mapping
from typing import Any

from harness.matrix.schema import argument_kinds as kinds
from harness.matrix.schema.block import Mistakes, as_list, as_text
from harness.matrix.schema.labels import check_argument_name, label
from harness.matrix.schema.vllm_names import ENGINE_ARGUMENTS
from harness.matrix.yaml_file.scalars import option_name
from harness.matrix.yaml_file.source import MAX_DEPTH, Mistake
from harness.matrix.yaml_file.typos import curly_hint

_ALIASES = {
    "-tp": "tensor_parallel_size",
    "-pp": "pipeline_parallel_size",
    "-dp": "data_parallel_size",
    "-ep": "enable_expert_parallel",
    "-dcp": "decode_context_parallel_size",
    "-pcp": "prefill_context_parallel_size",
    "-q": "quantization",
    "-ac": "attention_config",
    "-cc": "compilation_config",
    "-sc": "speculative_config",
    "device_memory_utilization": "gpu_memory_utilization",
    "model_tag": "model",
}
_OF_THE_DRAFTER = {"spec_method": "method", "spec_model": "model", "spec_tokens": "num_speculative_tokens"}
_MAY_BE_JSON = re.compile(r".*_(config|kwargs|overrides)|pt_load_map_location")
_SIZE = r"(\d{1,20}(?:\.\d{1,20})?)([kmgtKMGT])"
_JSON_TEXT_OR_SIZE = re.compile(rf'"(?:[^"\\]|\\.)*"?|\b{_SIZE}\b')


def is_known(name: str) -> bool:
    return name in ENGINE_ARGUMENTS or name in kinds.SERVER_OPTIONS


def plain_arguments(typed: dict[str, Any]) -> dict[str, Any]:
    """Raises `Mistakes`, with each at its key. Arguments that are plain already come back as they are."""
    arguments: dict[str, Any] = {}
    is_dotted: dict[str, bool] = {}
    found = []
    for key, value in typed.items():
        try:
            name, inner = _name(key)
            if is_dotted.setdefault(name, bool(inner)) != bool(inner):
                raise Mistake(f"{name!r} is given whole and by its keys, and vLLM would drop the whole; use one way")
            for path, meant in _meaning(name, inner, value, _is_negative(key)):
                lifted_modes({path[0]: _with({}, path, meant)})  # It refuses a mode that vLLM does not have.
                arguments[path[0]] = _with(arguments, path, meant)
        except Mistake as mistake:
            found.append(Mistake(str(mistake), key))
    if found:
        raise Mistakes(found)
    return arguments


def lifted_modes(engine: Mapping[str, Any]) -> dict[str, str]:
    """The backend and modes that engine arguments ask for, by axis."""
    compilation = engine.get("compilation_config")
    if not isinstance(compilation, dict):
        compilation = {"mode": compilation}
    attention = engine.get("attention_config")
    asked = {
        "backend": (attention.get("backend") if isinstance(attention, dict) else None)
        or engine.get("attention_backend"),
        "cudagraph_mode": compilation.get("cudagraph_mode"),
        "compilation_mode": compilation.get("mode", compilation.get("level")),
    }
    return {axis: label(axis, value) for axis, value in asked.items() if value is not None}


def _name(key: str) -> tuple[str, list[str]]:
    """The option, and the keys within it. Those keep their spelling."""
    first, *inner = key.split(".")
    if len(inner) > MAX_DEPTH:
        raise Mistake(f"nesting is over the limit of {MAX_DEPTH} levels")
    return _ALIASES.get(first) or _ALIASES.get(option_name(first)) or option_name(first), inner


def _is_negative(key: str) -> bool:
    """A vendor's own argument may start with `no_`, but not with a flag's dash."""
    name = option_name(key)
    return name.startswith("no_") and "." not in name and ("no-" in key.lower() or is_known(name.removeprefix("no_")))


def _meaning(name: str, inner: list[str], value: Any, negated: bool) -> list[tuple[list[str], Any]]:
    """Where the value goes and what it is, unless the entry says nothing."""
    name = name.removeprefix("no_") if negated else name
    if name != "model" and not is_known(name):
        check_argument_name(name)
    if negated:
        if not isinstance(value, bool):
            raise Mistake(f"'no-{name.replace('_', '-')}' takes true or false, not {reprlib.repr(value)}")
        # vLLM turns a true value into the flag, and leaves a false one out.
        return [([name], False)] if value else []
    if inner and inner[-1].endswith("+"):
        items = [item for each in as_list(value) for item in str(as_text(each)).split(",")]
        return [([name, *inner[:-1], inner[-1][:-1]], items)]
    if inner:
        return [([name, *inner], _inner_value(value))]
    if name in _OF_THE_DRAFTER:
        return [] if value is None else [(["speculative_config", _OF_THE_DRAFTER[name]], _value(name, value))]
    return [([name], _value(name, value))]


def _with(mapping: dict[str, Any], path: list[str], value: Any) -> Any:
    """What the first key of `path` holds once it has the value. Nothing is changed in place: an alias may share it."""
    key, *rest = path
    below = mapping.get(key, {})
    if key not in mapping and not rest:
        return value
    if not rest and isinstance(below, dict) and isinstance(value, dict) and key == "speculative_config":
        return below | {name: _with(below, [name], each) for name, each in value.items()}
    if not rest or not isinstance(below, dict):
        raise Mistake(f"the key {key!r} is given twice")
    return below | {rest[0]: _with(below, rest, value)}


def _value(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in kinds.TEXTS and not isinstance(value, str):
        return as_text(value)
    if isinstance(value, str):
        value = _from_text(name, value)
    if name in kinds.LISTS and value is not None:
        return as_list(value)
    # A compile mode stands for its configuration, as `-O3` did.
    if name in kinds.MAPPINGS and name != "compilation_config" and not isinstance(value, dict | None):
        raise Mistake(f"{name!r} takes a mapping, or JSON for one, not {reprlib.repr(value)}")
    if name in kinds.NUMBERS | kinds.SIZES and isinstance(value, list | dict):
        raise _not_one(name, "a number", value)
    if name.endswith("dtype") and is_known(name) and (isinstance(value, list) or "," in str(value)):
        raise _not_one(name, "one data type", value)
    return value


def _from_text(name: str, text: str) -> Any:
    word = text.strip()
    if word.startswith("{") and (name in kinds.MAPPINGS or _MAY_BE_JSON.fullmatch(name)):
        return _json(name, word)
    if name in ENGINE_ARGUMENTS and name != "compilation_config" and word == "None":
        return None
    if name in kinds.SIZES or name in kinds.NUMBERS:
        return _number(name, word)
    if name in ENGINE_ARGUMENTS - kinds.TEXTS and word.lower() in ("true", "false"):
        return word.lower() == "true"
    if name in kinds.KERNEL_NAMES:
        return word.lower().replace("-", "_")
    return text.lower() if name.endswith("dtype") else text


def _number(name: str, word: str) -> int | float:
    if name == "max_model_len" and word.lower() == "auto":
        return -1
    if name in kinds.SIZES and (size := re.fullmatch(_SIZE, word)):
        return _size(size)
    if re.fullmatch(r"[-+]?\d{1,40}", word):
        return int(word)
    if re.fullmatch(r"[-+]?\d{0,40}\.\d{1,40}", word):
        return float(word)
    raise _not_one(name, "a number such as 8192, 8k or 8K" if name in kinds.SIZES else "a number", word)


def _not_one(name: str, wanted: str, value: Any) -> Mistake:
    several = "; to try several, make it an axis with a list in brackets" if "," in str(value) else ""
    return Mistake(f"{name!r} takes {wanted}, not {reprlib.repr(value)}{several}")


def _size(typed: re.Match[str]) -> int:
    """A small letter counts in thousands, and a capital in 1,024s."""
    number, suffix = typed.groups()
    power = "kmgt".index(suffix.lower()) + 1
    if suffix.islower():
        return int(float(number) * 1000**power)
    if "." in number:
        raise Mistake(f"vLLM takes no fraction in {typed[0]!r}; did you mean '{typed[0].lower()}'?")
    return int(int(number) * 1024**power)


def _inner_value(value: Any) -> Any:
    """vLLM reads the value of a dotted key as JSON, or else as a size, or else as text."""
    if not isinstance(value, str):
        return value
    with contextlib.suppress(Mistake):
        return _json("", value)
    return value


def _json(name: str, text: str) -> Any:
    """Outside quotes, a size may have a suffix."""
    if _depth(text) > MAX_DEPTH:
        raise Mistake(f"nesting is over the limit of {MAX_DEPTH} levels")
    try:
        return json.loads(_JSON_TEXT_OR_SIZE.sub(lambda found: str(_size(found)) if found[1] else found[0], text))
    except json.JSONDecodeError as error:
        hint = curly_hint(text) or ("; JSON has only double quotes" if "'" in text else "")
        raise Mistake(f"{name!r} is not valid JSON: {error.msg} at character {error.pos + 1}{hint}") from None


def _depth(json_text: str) -> int:
    """From the text, since how deep `json` can go depends on the version of Python."""
    outside_quotes = _JSON_TEXT_OR_SIZE.sub("", json_text)
    return max(itertools.accumulate((each in "[{") - (each in "]}") for each in outside_quotes), default=0)
