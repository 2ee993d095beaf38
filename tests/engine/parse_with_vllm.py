"""In the engine's interpreter: what each file changes of vLLM's defaults, by its own parser and by our arguments."""

import dataclasses
import json
import shlex
import sys
from pathlib import Path

from vllm.engine.arg_utils import EngineArgs, FlexibleArgumentParser
from vllm.entrypoints.cli.serve import make_arg_parser

FIELDS = [field.name for field in dataclasses.fields(EngineArgs)]


def changes(given, defaults):
    """As text, since `==` on vLLM's configurations compares objects that each of them makes anew."""
    values = {name: (spelt(getattr(given, name)), spelt(getattr(defaults, name))) for name in FIELDS}
    return {name: value for name, (value, default) in values.items() if value != default}


def spelt(value):
    plain = dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value
    # The parser makes a list of one name, and vLLM takes either.
    return json.dumps(plain[0] if isinstance(plain, list) and len(plain) == 1 else plain, default=repr, sort_keys=True)


def words_of(file):
    """A `.txt` file has the flags of a command."""
    return shlex.split(Path(file).read_text()) if file.endswith(".txt") else ["--config", file]


def by_its_parser(parser, file):
    try:
        parsed = parser.parse_args(words_of(file))
    except SystemExit:
        return None
    return changes(EngineArgs.from_cli_args(parsed), EngineArgs.from_cli_args(parser.parse_args([])))


def main(request, answer):
    parser = make_arg_parser(FlexibleArgumentParser())
    found = {}
    for file, arguments in json.loads(Path(request).read_text()).items():
        if (theirs := by_its_parser(parser, file)) is not None:
            ours = EngineArgs(**{name: value for name, value in arguments.items() if name in FIELDS})
            found[Path(file).stem] = [theirs, changes(ours, EngineArgs())]
    Path(answer).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
