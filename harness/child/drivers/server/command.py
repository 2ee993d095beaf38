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
    """vLLM's releases define `make_arg_parser` in different modules, but `cli.serve` imports it in all of them."""
    from vllm.engine.arg_utils import FlexibleArgumentParser
    from vllm.entrypoints.cli.serve import make_arg_parser

    return make_arg_parser(FlexibleArgumentParser())


def resolve_flags(arguments: Arguments) -> list[str]:
    """Returns the arguments as flags, after resolving vLLM's configuration from them as the server will.

    pytest's process must see that configuration before the engine is built. The server has no connection to pytest's
    process. This process has one, and the harness has wrapped `create_engine_config` here to send its result.
    """
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext

    parser = new_parser()
    flags = as_flags(arguments, set(parser._option_string_actions))
    parser.error = _raise_usage_error
    parsed = parser.parse_args(flags)
    parsed.model = arguments["model"]
    AsyncEngineArgs.from_cli_args(parsed).create_engine_config(usage_context=UsageContext.OPENAI_API_SERVER)
    return flags


def as_flags(arguments: dict[str, Any], parser_flags: set[str]) -> list[str]:
    """The command line after `vllm serve`. `parser_flags` has every flag that this vLLM accepts."""
    flags = [arguments["model"]]
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if name == "model" or value is None:
            continue
        if value is True:
            flags.append(f"--{flag}")
        elif value is False:  # An option that is off by default may have no `--no-` form.
            flags += [f"--no-{flag}"] if f"--no-{flag}" in parser_flags or f"--{flag}" not in parser_flags else []
        elif isinstance(value, list):
            flags += [f"--{flag}", *map(str, value)]
        else:
            flags += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
    return flags


def start_server(flags: list[str], start_method: str) -> Any:
    """Start the server with this method of `multiprocessing`, and return its process.

    In a new interpreter, `multiprocessing` first runs the harness's main module, which records the errors there.
    """
    print(f"vllm-matrix: vllm serve {' '.join(flags)}")
    context: Any = multiprocessing.get_context(start_method)
    process = context.Process(target=_serve, args=(flags,))
    process.start()
    return process


def _serve(flags: list[str]) -> None:
    sys.argv = ["vllm", "serve", *flags]
    try:
        importlib.import_module("vllm.entrypoints.cli.main").main()
    except Exception:
        logging.getLogger("vllm_matrix.engine").exception("vllm serve failed")
        sys.exit(1)


def _raise_usage_error(message: str) -> None:
    """Replaces argparse's `error`, which would print the usage and exit, so that the cause would be lost."""
    raise ValueError(f"vllm serve: {message}")
