"""Converts engine arguments from the spellings of `vllm serve` into keyword arguments of `vllm.LLM`.

vLLM's own parser cannot do this, because the result is needed before any vLLM process starts: to count the devices that
a case needs, to download its models, and to report mistakes with their lines. The meanings follow
`FlexibleArgumentParser` in vllm/utils/argparse_utils.py and `_compute_kwargs` in vllm/engine/arg_utils.py.
tests/engine/test_pasted.py compares the two.

A *case* is one test, and its `engine` block holds its arguments as the user typed them in a matrix file (YAML). A
`Mistake` is an error in that file.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import reprlib
from collections.abc import Mapping
from typing import Any

from harness.matrix.schema import vllm_names
from harness.matrix.schema.block import Mistakes, as_list, as_text
from harness.matrix.schema.labels import check_argument_name, label
from harness.matrix.yaml_file.key_paths import TEXT_ARGUMENTS, option_name
from harness.matrix.yaml_file.scalars import BOOLEANS
from harness.matrix.yaml_file.source import MAX_DEPTH, Mistake
from harness.matrix.yaml_file.typos import curly_quotes_hint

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
# Options of `vllm serve` that each set one key of `speculative_config`.
_SPECULATIVE_CONFIG_KEYS = {"spec_method": "method", "spec_model": "model", "spec_tokens": "num_speculative_tokens"}
# vLLM reports these in lower case and with underscores, and a requested value is compared with the reported one.
_KERNEL_CHOICES = ("linear_backend", "moe_backend", "sparse_indexer_topk_backend")
_MAY_BE_JSON = re.compile(r".*_(config|kwargs|overrides)|pt_load_map_location")
_SIZE = r"(\d{1,20}(?:\.\d{1,20})?)([kmgtKMGT])"
_JSON_STRING_OR_SIZE = re.compile(rf'"(?:[^"\\]|\\.)*"?|\b{_SIZE}\b')


def is_vllm_option(name: str) -> bool:
    """Whether a release of vLLM that the harness knows has this engine argument or server option."""
    return name in vllm_names.ENGINE_ARGUMENTS or name in vllm_names.SERVER_OPTIONS


def plain_arguments(typed: dict[str, Any]) -> dict[str, Any]:
    """Return an `engine` block as keyword arguments of `vllm.LLM`. A block in that form comes back unchanged.

    Raises `Mistakes`, with each mistake located at its key.
    """
    arguments: dict[str, Any] = {}
    is_dotted: dict[str, bool] = {}
    mistakes = []
    for key, typed_value in typed.items():
        try:
            name, nested_keys = split_key(key)
            if is_dotted.setdefault(name, bool(nested_keys)) != bool(nested_keys):
                raise Mistake(f"{name!r} is given whole and by its keys, and vLLM would drop the whole; use one way")
            if entry := _path_and_value(name, nested_keys, typed_value, is_negated(key)):
                path, value = entry
                requested_modes(_with_value({}, path, value))  # This raises for a mode that vLLM does not have.
                arguments = _with_value(arguments, path, value)
        except Mistake as mistake:
            mistakes.append(Mistake(str(mistake), key))
    if mistakes:
        raise Mistakes(mistakes)
    return arguments


def requested_modes(engine: Mapping[str, Any]) -> dict[str, str]:
    """Return the attention backend, graph mode and compile mode that engine arguments ask for, by their axis names."""
    compilation = engine.get("compilation_config")
    if not isinstance(compilation, dict):
        compilation = {"mode": compilation}
    attention = engine.get("attention_config")
    backend = attention.get("backend") if isinstance(attention, dict) else None
    requested = {
        "backend": backend or engine.get("attention_backend"),
        "cudagraph_mode": compilation.get("cudagraph_mode"),
        "compilation_mode": compilation.get("mode", compilation.get("level")),
    }
    return {axis: label(axis, value) for axis, value in requested.items() if value is not None}


def split_key(key: str) -> tuple[str, list[str]]:
    """Split `-cc.pass_config.x` into the argument's name and the nested keys, which keep their spelling."""
    first, *nested_keys = key.split(".")
    if len(nested_keys) > MAX_DEPTH:
        raise Mistake(f"nesting is over the limit of {MAX_DEPTH} levels")
    return _ALIASES.get(first) or _ALIASES.get(option_name(first)) or option_name(first), nested_keys


def is_negated(key: str) -> bool:
    """Whether the key is a flag's `--no-` form. An argument that a vendor adds, such as `no_fusion`, is not."""
    name = option_name(key)
    if not name.startswith("no_") or "." in name:
        return False
    return "no-" in key.lower() or is_vllm_option(name.removeprefix("no_"))


def _path_and_value(name: str, nested_keys: list[str], value: Any, negated: bool) -> tuple[list[str], Any] | None:
    """Return the keys under which one entry's value belongs, and that value. Return None if the entry sets nothing."""
    name = name.removeprefix("no_") if negated else name
    if not is_vllm_option(name):
        check_argument_name(name)
    if negated:
        if not isinstance(value, bool):
            raise Mistake(f"'no-{name.replace('_', '-')}' takes true or false, not {reprlib.repr(value)}")
        # vLLM turns `no-x: true` into the flag `--no-x`, and ignores `no-x: false`.
        return ([name], False) if value else None
    if nested_keys and nested_keys[-1].endswith("+"):  # vLLM's spelling of a list, with commas between its items.
        items = [item for each in as_list(value) for item in str(as_text(each)).split(",")]
        return [name, *nested_keys[:-1], nested_keys[-1].removesuffix("+")], items
    if nested_keys:
        return [name, *nested_keys], _nested_value(value)
    if name in _SPECULATIVE_CONFIG_KEYS:
        return None if value is None else (["speculative_config", _SPECULATIVE_CONFIG_KEYS[name]], _value(name, value))
    return [name], _value(name, value)


def _with_value(mapping: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    """Return a copy of `mapping` that has `value` at `path`. A YAML alias may share `mapping`, so it is not changed."""
    key, *rest = path
    existing = mapping.get(key, {})
    if rest and isinstance(existing, dict):
        return mapping | {key: _with_value(existing, rest, value)}
    if key not in mapping:
        return mapping | {key: value}
    # An option such as `spec-tokens` may have started this mapping.
    if key == "speculative_config" and isinstance(existing, dict) and isinstance(value, dict):
        for name, each in value.items():
            existing = _with_value(existing, [name], each)
        return mapping | {key: existing}
    raise Mistake(f"the key {key!r} is given twice")


def _value(name: str, value: Any) -> Any:
    """Convert a value to the type that the argument takes, or raise `Mistake`."""
    if isinstance(value, str):
        value = _from_text(name, value)
    if value is None:
        return None
    if name in TEXT_ARGUMENTS:
        return as_text(value)
    if name in vllm_names.LISTS:
        # vLLM would take `q_proj, k_proj` for one item, which matches nothing.
        if isinstance(value, str) and " " in value.strip():
            raise Mistake(f"{name!r} takes a list; write [{', '.join(value.replace(', ', ' ').split())}]")
        return as_list(value)
    # vLLM would take any other text, even `disabled`, as true.
    if name in vllm_names.FLAGS and value not in (True, False):
        raise _wrong_type(name, "true or false", value)
    # `compilation_config` also takes a bare compile mode, as vLLM's `-O3` once did.
    if name in vllm_names.MAPPINGS and name != "compilation_config" and not isinstance(value, dict):
        raise Mistake(f"{name!r} takes a mapping, or JSON for one, not {reprlib.repr(value)}")
    if _takes_a_number(name) and isinstance(value, list | dict | bool):
        raise _wrong_type(name, "a number", value)
    if name.endswith("dtype") and is_vllm_option(name) and (isinstance(value, list) or "," in str(value)):
        raise _wrong_type(name, "one data type", value)
    return value


def _from_text(name: str, text: str) -> Any:
    word = text.strip()
    if word.startswith("{") and (name in vllm_names.MAPPINGS or _MAY_BE_JSON.fullmatch(name)):
        return _json(name, word)
    if name in vllm_names.ENGINE_ARGUMENTS and name != "compilation_config" and word == "None":
        return None
    if _takes_a_number(name):
        return _number(name, word)
    if name in vllm_names.FLAGS:
        return BOOLEANS.get(word.lower(), text)
    if name == "hf_token" and word.lower() in ("true", "false"):  # It takes a token, or true for the saved one.
        return BOOLEANS[word.lower()]
    if name in _KERNEL_CHOICES:
        return word.lower().replace("-", "_")
    return text.lower() if name.endswith("dtype") else text


def _takes_a_number(name: str) -> bool:
    return name in vllm_names.NUMBERS or name in vllm_names.SIZES


def _number(name: str, word: str) -> int | float:
    if name == "max_model_len" and word.lower() == "auto":
        return -1
    if name in vllm_names.SIZES and (size := re.fullmatch(_SIZE, word)):
        return _size(size)
    if re.fullmatch(r"[-+]?\d{1,40}", word):
        return int(word)
    if re.fullmatch(r"[-+]?\d{0,40}\.\d{1,40}", word):
        return float(word)
    raise _wrong_type(name, "a number such as 8192, 8k or 8K" if name in vllm_names.SIZES else "a number", word)


def _wrong_type(name: str, expected_type: str, value: Any) -> Mistake:
    hint = "; to try several, make it an axis with a list in brackets" if "," in str(value) else ""
    if isinstance(value, str) and re.fullmatch(r"\d+(,\d+)+", value):
        hint = f"; write one number without commas{hint}"
    return Mistake(f"{name!r} takes {expected_type}, not {reprlib.repr(value)}{hint}")


def _size(typed: re.Match[str]) -> int:
    """Convert a size as vLLM does: `16k` is 16,000 and `16K` is 16,384."""
    number, suffix = typed.groups()
    power = "kmgt".index(suffix.lower()) + 1
    if suffix.islower():
        return int(float(number) * 1000**power)
    if "." in number:
        raise Mistake(f"vLLM takes no fraction in {typed[0]!r}; did you mean '{typed[0].lower()}'?")
    return int(int(number) * 1024**power)


def _nested_value(value: Any) -> Any:
    """vLLM reads the value of a dotted key as JSON or a size if it can, and otherwise as text."""
    if isinstance(value, str):
        with contextlib.suppress(Mistake):
            return _json("", value)
    return value


def _json(name: str, text: str) -> Any:
    """Parse JSON in which, as vLLM allows, a number may have a size suffix such as `80m`."""
    if _json_depth(text) > MAX_DEPTH:
        raise Mistake(f"nesting is over the limit of {MAX_DEPTH} levels")
    try:
        return json.loads(_JSON_STRING_OR_SIZE.sub(lambda found: str(_size(found)) if found[1] else found[0], text))
    except json.JSONDecodeError as error:
        hint = curly_quotes_hint(text) or ("; JSON has only double quotes" if "'" in text else "")
        raise Mistake(f"{name!r} is not valid JSON: {error.msg} at character {error.pos + 1}{hint}") from None


def _json_depth(text: str) -> int:
    """Count the nesting from the brackets, because the depth at which `json` gives up differs between Pythons."""
    outside_strings = _JSON_STRING_OR_SIZE.sub("", text)
    return max(itertools.accumulate((each in "[{") - (each in "]}") for each in outside_strings), default=0)
