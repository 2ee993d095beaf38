"""Says what kind of value belongs at a position in a matrix file, from the keys that lead to that position.

A matrix file is YAML whose axes combine into tests, called *cases*. A *label* is the name of one value of an axis. A
*variant* is a named group of settings that is one value of an axis. A *rule* is an entry of the file's `expect`.
"""

from __future__ import annotations

import functools

KeyPath = tuple[str, ...]
"""The keys from the top of the file down to a value, each spelt as `option_name` returns it.

A list adds nothing to the path, because a single value may be written in place of a list.
"""

TEXT_ARGUMENTS = frozenset(
    {"model", "revision", "code_revision", "tokenizer", "tokenizer_revision", "served_model_name"}
)
"""vLLM's arguments that are names. A name such as the commit `0123456` must not be read as a number."""

# The matrix file's keys whose value is text, and its mappings in which every value is text.
_TEXT_KEYS = frozenset({"capability", "description", "match", "name", "reason"}) | TEXT_ARGUMENTS
_TEXT_MAPPINGS = frozenset({"env", "packages", "versions"})


# The functions below are cached because a file with thousands of rules repeats the same few keys.
@functools.lru_cache(maxsize=1024)
def option_name(typed: str) -> str:
    """Return a key in lower case and with underscores: `--Max-Model-Len` becomes `max_model_len`."""
    return typed.lower().removeprefix("--").replace("-", "_")


@functools.lru_cache(maxsize=1024)
def extended(keys: KeyPath, key: str) -> KeyPath:
    """Return the path of the value under `key`. YAML's merge key `<<` adds no level."""
    return keys if key == "<<" else (*keys, option_name(key))


@functools.lru_cache(maxsize=1024)
def holds_text(keys: KeyPath) -> bool:
    """Whether a value such as `1.10`, `010` or `true` must stay exactly the text that was typed."""
    match _within_settings(keys):
        case ("engine",):  # This is a pasted command, or one of its words.
            return True
        case ("engine", name) | ("engine", "speculative_config", name):
            return name in TEXT_ARGUMENTS
        # These hold data for vLLM or a plugin, in which a key such as `name` or `env` has no meaning to the harness.
        case ("engine" | "call" | "prepare" | "then" | "assign" | "stubs", *_):
            return False
        case ("late", "stubs", *_) | ("check", "values", *_):
            return False
    return bool(_TEXT_KEYS.intersection(keys[-1:]) or _TEXT_MAPPINGS.intersection(keys[-2:-1]))


def holds_prose(keys: KeyPath) -> bool:
    """Whether the value is free text for people or for the model, in which any character may appear."""
    return bool(keys) and keys[-1] in ("description", "reason", "prompts")


def holds_labels(keys: KeyPath) -> bool:
    """Whether the value lists labels of an axis: under `axes`, `exclude`, `include` or a rule's `when`."""
    match keys:
        case ("include", "fallback_logs"):
            return False
        case ("axes" | "exclude" | "include", _) | ("expect", "when", _):
            return True
    return False


def reaches_the_engine(keys: KeyPath) -> bool:
    """Whether the value becomes a model's name, an engine argument or an environment variable."""
    match _within_settings(keys):
        case ("engine" | "env" | "model", *_) | ("late", "env", _) | ("judge", "model"):
            return True
    return holds_labels(keys)


def needs_a_value(keys: KeyPath) -> bool:
    """Whether a key with nothing after it would let the case pass without the feature that the key names."""
    match _within_settings(keys):
        case ("engine", _, *_) | ("prove", "preemption"):
            return True
    return len(keys) == 2 and keys[0] == "include"


def may_list_bare_names(keys: KeyPath) -> bool:
    """Whether a mapping may have keys without a colon, as in `packages: {ray, numpy}` or the variants `{a, b}`."""
    names_variants = len(keys) == 2 and keys[0] == "axes"
    return names_variants or "stubs" in keys or keys[-1:] in (("packages",), ("versions",), ("devices",))


def _within_settings(keys: KeyPath) -> KeyPath:
    """Return the path without the leading keys that name a variant, an `include` entry or a device."""
    match keys:
        case ("axes", _, _, *rest) | ("include", *rest) | ("devices", _, *rest):
            return tuple(rest)
    return keys
