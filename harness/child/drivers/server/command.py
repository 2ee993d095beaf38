"""Turns engine arguments into the flags of `vllm serve`, and starts that command."""

from __future__ import annotations

import importlib
import json
import logging
import multiprocessing
import sys
from typing import Any

from ...protocol.wire import Arguments


def new_parser() -> Any:
    from vllm.engine.arg_utils import FlexibleArgumentParser
    from vllm.entrypoints.cli.serve import make_arg_parser  # Each release defines it elsewhere.

    return make_arg_parser(FlexibleArgumentParser())


def resolve_flags(arguments: Arguments) -> list[str]:
    """Returns the arguments as flags, after resolving vLLM's configuration from them as the server will.

    The parent must see that configuration before the build, and only this process can send it to the parent.
    """
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext

    parser = new_parser()
    words = as_flags(arguments, set(parser._option_string_actions))
    parser.error = _refuse
    parsed = parser.parse_args(words)
    parsed.model = arguments["model"]
    AsyncEngineArgs.from_cli_args(parsed).create_engine_config(usage_context=UsageContext.OPENAI_API_SERVER)
    return words


def as_flags(arguments: dict[str, Any], known: set[str]) -> list[str]:
    words = [arguments["model"]]
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if name == "model" or value is None:
            continue
        if value is True:
            words.append(f"--{flag}")
        elif value is False:  # An option that is off by default may have no `--no-` form.
            words += [f"--no-{flag}"] if f"--no-{flag}" in known or f"--{flag}" not in known else []
        elif isinstance(value, list):
            words += [f"--{flag}", *map(str, value)]
        else:
            words += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
    return words


def start_server(words: list[str]) -> Any:
    """Start the server in a new interpreter, as a user would, and return its process.

    `multiprocessing` runs our main module there first, which records the errors of the server and its workers.
    """
    print(f"vllm-matrix: vllm serve {' '.join(words)}")
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(words,))
    process.start()
    return process


def _serve(words: list[str]) -> None:
    sys.argv = ["vllm", "serve", *words]
    try:
        importlib.import_module("vllm.entrypoints.cli.main").main()
    except Exception:
        logging.getLogger("vllm_matrix.engine").exception("vllm serve failed")
        sys.exit(1)


def _refuse(message: str) -> None:
    """Replaces argparse's `error`, which would print the usage and exit, so that the cause would be lost."""
    raise ValueError(f"vllm serve: {message}")
