"""The job of a case that calls a plugin's code or resolves the configuration, and reports what it then sees."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import adapter, notes, stubs, worker
from .channel import Channel
from .configure import Resolved, construct
from .contract_values import Scope, plain

_failures: dict[str, BaseException | None] = {}
"""Each part of the import that was tried. A failure is kept, so that every fork reports it without a new import."""


def preload(request: dict[str, Any]) -> None:
    # An error that some other plugin only logs is no concern of a case that needs only its own target.
    os.environ.pop(notes.FOLDER, None)
    _once("stubs", lambda: stubs.install(request["stubs"]))
    if request["vllm"]:
        _once("platform", worker.platform)
        _once("config", lambda: _import_vllm(bool(request["stubs"])))
    if request["module"]:
        _once("module", lambda: importlib.import_module(request["module"]))


def _once(part: str, load: Callable[[], object]) -> None:
    if part not in _failures:
        _failures[part] = None
        try:
            load()
        except (Exception, SystemExit) as error:
            _failures[part] = error


def _import_vllm(stubbed: bool) -> None:
    importlib.import_module("vllm.entrypoints.llm")
    importlib.import_module("vllm.plugins").load_general_plugins()
    if stubbed:  # vLLM inspects a model's class in a new interpreter, which would have no stubs.
        registry: Any = importlib.import_module("vllm.model_executor.models.registry")
        registry._run_in_subprocess = lambda inspect: inspect()


def run(request: dict[str, Any], channel: Channel) -> None:
    channel.phase("import")
    preload(request["preload"])
    for part, error in _failures.items():
        if error and (part != "config" or request["configures"]):
            raise error
    scope = Scope()
    scope.names.update(calls=stubs.calls, model=request["engine"].get("model"))
    if request["preload"]["vllm"]:
        platform = worker.platform()
        channel.send("platform", **platform)
        if platform["name"] != request["platform"]:
            return
        scope.names["platform"] = importlib.import_module("vllm.platforms").current_platform
    if request["import_only"]:
        channel.send("result")
        return

    channel.phase("prepare")
    _apply(request["late"])
    seen: dict[str, Any] = {"logs": []}
    configure = functools.partial(_configure, request, seen)
    if request["call"] and request["configures"]:
        scope.names["config"] = configure()
    scope.call_each(request["prepare"])
    for path, value in request["assign"].items():
        scope.assign(path, value)
    with contextlib.ExitStack() as stack:
        act = scope.bind(request["call"], stack) if request["call"] else configure
        channel.phase("call" if request["call"] else "configure")
        try:
            with _listening(seen["logs"]):
                scope.names["result" if request["call"] else "config"] = act()
        except Exception as error:
            scope.names["error"] = error
            channel.send("result", **seen, **_observe(scope, request))
            stack.close()  # Closed apart from the error, which a context manager could swallow.
            raise
        channel.phase("check")
    scope.names["error"] = None
    fell_back = any(re.search(pattern, line) for pattern in request["fallback_logs"] for _, line in seen["logs"])
    scope.call_each({k: call for k, call in request["then"].items() if not (fell_back and call.get("unless_fallback"))})
    channel.send("result", **seen, **_observe(scope, request))


def _apply(late: dict[str, Any]) -> None:
    for name, value in late.get("env", {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    stubs.install(late.get("stubs", {}))


def _configure(request: dict[str, Any], seen: dict[str, Any]) -> Any:
    """The configuration that `vllm.LLM` resolves from the case's own arguments."""
    from vllm import LLM

    def stop(config: Any, arguments: dict[str, Any]) -> None:
        seen["arguments"] = arguments
        raise Resolved(config)

    try:
        construct(lambda kwargs: LLM(**kwargs), adapter.arguments(request["engine"], request["modes"]), {}, stop)
    except Resolved as resolved:
        if not request["call"]:
            seen["settings"] = worker.settings(resolved.args[0])
        return resolved.args[0]
    raise TypeError("vllm.LLM did not resolve its configuration through EngineArgs")


@contextlib.contextmanager
def _listening(lines: list[tuple[str, str]]) -> Iterator[None]:
    """Collect printed lines and every log record, however the user has configured logging."""
    logger: Any = logging.Logger
    before = logger.isEnabledFor, logger.handle

    def handle(self: logging.Logger, record: logging.LogRecord) -> None:
        lines.append((record.levelname.lower(), record.getMessage()))
        print(logging.Formatter("%(levelname)s %(name)s: %(message)s").format(record), file=sys.stderr)

    printed = _Tee(sys.stdout)
    logger.isEnabledFor, logger.handle = lambda self, level: True, handle
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        logger.isEnabledFor, logger.handle = before
        lines += [("print", line) for line in printed.getvalue().splitlines()]


class _Tee(io.StringIO):
    def __init__(self, stream: Any) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(text)
        return super().write(text)

    def fileno(self) -> int:
        return int(self._stream.fileno())


def _observe(scope: Scope, request: dict[str, Any]) -> dict[str, Any]:
    """Each checked value beside the expected one. Those of calls that failed or were not made are left out."""
    values = {}
    for path, (expected, needs) in request["values"].items():
        if scope.names.keys() >= set(needs):
            try:
                values[path] = {"found": plain(scope.read(path)), "expected": plain(scope.fill(expected))}
            except Exception as error:
                values[path] = {"error": f"{type(error).__name__}: {error}", "expected": expected}
    return {"values": values, "env": {name: os.environ.get(name) for name in request["variables"]}}
