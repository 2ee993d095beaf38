"""Reads a pasted `vllm serve` command, or a list of its flags, into the mapping that an `engine` block otherwise is.

The command is split as a shell would split it, and is never run. `arguments.py` then gives each option its meaning. A
`Mistake` is an error in the user's matrix file.
"""

from __future__ import annotations

import json
import re
import reprlib
import shlex
from collections import deque
from typing import Any, NamedTuple

from harness.matrix.schema import vllm_names
from harness.matrix.schema.arguments import is_negated, split_key
from harness.matrix.schema.block import as_text
from harness.matrix.yaml_file.key_paths import TEXT_ARGUMENTS
from harness.matrix.yaml_file.scalars import BOOLEANS
from harness.matrix.yaml_file.source import Mistake
from harness.matrix.yaml_file.typos import curly_quotes_hint

MAX_CHARACTERS = 100_000

# YAML turns the line break after a backslash into a space, unless the value is a `|` block.
_SHELL_SYNTAX = re.compile(
    r"""(?P<kept>'[^']*'|"(?:[^"\\]|\\.)*"|\\\S)|(?P<dropped>\\(?:\s|$)|(?<!\S)#[^\n]*)|(?P<operator>[|&;<>`])""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_PROGRAM = re.compile(r"(\S*/)?(vllm serve|python[\d.]* -m vllm\.entrypoints\.openai\.api_server)(?= |$)")
_OPTION = re.compile(r"--?[A-Za-z]")
_OPTIMIZATION_LEVEL = re.compile(r"-O=?(\d?)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_TAKE_SEVERAL = vllm_names.LISTS | {"served_model_name", "device_ids"}


class Command(NamedTuple):
    options: dict[str, Any]
    """The options as a configuration file of `vllm serve` would have them. The model is under `model`."""
    variables: dict[str, str]
    """The environment variables that are set in front of the command."""


def read_command(typed: str | list[Any]) -> Command:
    """Read a whole command, or only its flags. A list has one word, or one flag with its value, in each item."""
    if len(str(typed)) > MAX_CHARACTERS:
        raise Mistake(f"the command is over the limit of {MAX_CHARACTERS:,} characters")
    words = deque(_split(typed) if isinstance(typed, str) else (word for item in typed for word in _words_of(item)))
    variables = {}
    while words and ((assignment := _ASSIGNMENT.fullmatch(words[0])) or words[0] in ("export", "env")):
        words.popleft()
        if assignment:
            variables[assignment[1]] = assignment[2]
    if program := _PROGRAM.match(" ".join(words)):
        words = deque(list(words)[len(program[0].split()) :])
    elif words and not _OPTION.match(words[0]):
        raise Mistake(
            "'engine' should be a mapping of keys, a list of flags such as [--max-model-len, 4096], or a command that "
            f"starts with 'vllm serve'; this starts with {reprlib.repr(words[0])}"
        )
    return Command(_options(words), variables)


def _split(text: str) -> list[str]:
    def without_shell_syntax(found: re.Match[str]) -> str:
        if found["operator"]:
            raise Mistake(f"the command is not run by a shell, so leave out {found[0]!r} and what belongs to it")
        return found["kept"] or " "

    try:
        words = shlex.split(_SHELL_SYNTAX.sub(without_shell_syntax, text))
    except Mistake:
        raise
    except ValueError:
        raise Mistake(f"the command has a quote that is not closed{curly_quotes_hint(text)}") from None
    if hint := curly_quotes_hint("".join(word[:1] for word in words)):
        raise Mistake(f"the command has a word in curly quotes{hint}")
    return words


def _words_of(item: Any) -> list[str]:
    """Return the words in one item of a list. An item that is only a value stays whole, whatever it has."""
    if isinstance(item, dict | list):  # YAML has read JSON that was written without quotes around it.
        return [json.dumps(item)]
    text = "None" if item is None else str(as_text(item))
    if flag_and_json := re.fullmatch(r"(--?[\w.-]+)[ =]\s*([{\[].*)", text, re.DOTALL):
        return list(flag_and_json.groups())
    return _split(text) if re.match(r"--?[A-Za-z][\w.+-]*(\s|=['\"])", text) or _PROGRAM.match(text) else [text]


def _options(words: deque[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while words:
        word = words.popleft()
        if level := _OPTIMIZATION_LEVEL.fullmatch(word):
            word = "--optimization-level" + (f"={level[1]}" if level[1] else "")
        if not _OPTION.match(word):
            if "model" in options:
                raise Mistake(f"{reprlib.repr(word)} belongs to no option; put quotes around a value that has spaces")
            options["model"] = word
            continue
        key, equals, attached = word.partition("=")
        value = _value(key, [attached] if equals else _take_values(key, words))
        if key.endswith("+") and key in options:  # vLLM adds to the list each time.
            value = f"{options.pop(key)},{value}"
        if options.setdefault(key, value) != value:
            raise Mistake(f"the option {key!r} is given twice, with different values")
    return options


def _take_values(key: str, words: deque[str]) -> list[str]:
    """Remove the option's values from the front of `words`. A word that it cannot take may be the model."""
    name, nested_keys = split_key(key)
    values: list[str] = []
    while words and not _OPTION.match(words[0]):
        if (name in vllm_names.FLAGS or is_negated(key)) and words[0].lower() not in ("true", "false"):
            break
        values.append(words.popleft())
        if nested_keys or (name in vllm_names.ENGINE_ARGUMENTS and name not in _TAKE_SEVERAL):
            break
    return values


def _value(key: str, words: list[str]) -> Any:
    name, nested_keys = split_key(key)
    if not words:
        if nested_keys or (name in vllm_names.ENGINE_ARGUMENTS and name not in vllm_names.FLAGS):
            raise Mistake(f"the option {key!r} needs a value")
        return True
    values = words if name in TEXT_ARGUMENTS else [_typed(word) for word in words]
    return values[0] if len(values) == 1 else values


def _typed(word: str) -> Any:
    """Give a word the type that it would have in a configuration file."""
    if _NUMBER.fullmatch(word):
        return json.loads(word)
    return BOOLEANS[word.lower()] if word.lower() in ("true", "false") else word
