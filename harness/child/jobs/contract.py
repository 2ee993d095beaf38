"""Runs a contract case: a test that calls a plugin's code, or resolves vLLM's configuration, and builds no engine.

This runs in a child process. It reports the results over `channel` to pytest's process, which checks them.
`channel.phase` starts the timeout of the named phase. Stubs stand in for what is absent, such as a vendor's runtime.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
from collections.abc import Callable
from typing import Any

from .. import incidents, vllm_compat
from ..channel import Channel
from ..configure import StopBeforeBuild, construct
from ..contract import stubs
from ..contract.capturing import capturing
from ..contract.values import Scope, plain
from ..protocol.common import Finished
from ..protocol.contract import ContractImports, ContractJob, ContractReport, ValueRead, ValueToRead
from ..protocol.engine import Configuration
from ..protocol.wire import Arguments
from ..readback.configuration import read_configuration, read_platform

_failures: dict[str, BaseException | None] = {}
"""The error of each import step that has run, or None. Forks inherit it, and need not repeat a failed import."""


def preload(imports: ContractImports) -> None:
    """Install the stubs and do the imports. Errors are kept for `run` to raise."""
    # Without this variable, logged errors are not recorded. An error that another plugin logs as it loads must not stop
    # a case that does not use that plugin.
    os.environ.pop(incidents.JOB_FOLDER_VARIABLE, None)
    _once("stubs", lambda: stubs.install(imports.stubs))
    if imports.vllm:
        _once("platform", read_platform)
        _once("config", lambda: _import_vllm(bool(imports.stubs)))
    if module := imports.target_module:
        _once("module", lambda: importlib.import_module(module))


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
    if stubbed:
        # vLLM inspects a model's class in a new interpreter, which would not have the stubs. Make it do so in this one.
        registry: Any = importlib.import_module("vllm.model_executor.models.registry")
        registry._run_in_subprocess = lambda inspect: inspect()


def run(job: ContractJob, channel: Channel) -> None:
    channel.phase("import")
    preload(job.imports)
    for part, error in _failures.items():
        if error and (part != "config" or job.configures):
            raise error
    contract_run = _ContractRun(job)
    if job.imports.vllm:
        platform = read_platform()
        channel.send(platform)
        if not platform.answers_to(job.platform):
            return
        contract_run.scope.names["platform"] = importlib.import_module("vllm.platforms").current_platform
    if job.import_only:
        channel.send(Finished())
        return
    channel.phase("prepare")
    contract_run.prepare()
    contract_run.call(channel)
    contract_run.follow_up()
    channel.send(contract_run.report())


class _ContractRun:
    """The steps of one contract case, with the values that they produce."""

    def __init__(self, job: ContractJob) -> None:
        self._job = job
        self._logs: list[tuple[str, str]] = []
        self._arguments: Arguments | None = None
        self._configuration: Configuration | None = None
        self.scope = Scope()
        self.scope.names.update(calls=stubs.calls, model=job.arguments.get("model"))

    def prepare(self) -> None:
        """Apply the case's settings that come between the imports and the call under test.

        `late` sets environment variables and stubs, `prepare` makes named values, and `assign` changes attributes.
        """
        job = self._job
        for name, text in job.late_env.items():
            if text is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = text
        stubs.install(job.late_stubs)
        if job.call and job.configures:
            self.scope.names["config"] = self._configure()
        self.scope.call_each(job.prepare)
        for path, value in job.assign.items():
            self.scope.assign(path, value)

    def call(self, channel: Channel) -> None:
        """Make the call under test. In a case without a `call`, that is resolving the configuration."""
        call, names = self._job.call, self.scope.names
        with contextlib.ExitStack() as stack:
            act = self.scope.bind(call, stack) if call else self._configure
            channel.phase("call" if call else "configure")
            try:
                with capturing(self._logs):
                    names["result" if call else "config"] = act()
            except Exception as error:
                names["error"] = error
                channel.send(self.report())
                stack.close()  # Exit the call's context manager without the error, which it could swallow.
                raise
            channel.phase("check")
        names["error"] = None

    def follow_up(self) -> None:
        """Make the calls of the case's `then` setting, which follow the call under test.

        A log line that matches `fallback_logs` means that the plugin did something other than what was asked. The calls
        marked `unless_fallback` are then left out.
        """
        job = self._job
        fell_back = any(re.search(pattern, line) for pattern in job.fallback_logs for _, line in self._logs)
        due = {name: call for name, call in job.then.items() if not (fell_back and call.unless_fallback)}
        self.scope.call_each(due)

    def report(self) -> ContractReport:
        """Return the report. Values that depend on a call which failed or was not made are left out."""
        available = self.scope.names.keys()
        values = [self._read(to_read) for to_read in self._job.values if available >= set(to_read.needs)]
        variables = {name: os.environ.get(name) for name in self._job.variables}
        return ContractReport(values, variables, self._logs, self._arguments, self._configuration)

    def _read(self, to_read: ValueToRead) -> ValueRead:
        try:
            return ValueRead(
                to_read.path, plain(self.scope.fill(to_read.expected)), plain(self.scope.read(to_read.path))
            )
        except Exception as error:
            return ValueRead(to_read.path, to_read.expected, error=f"{type(error).__name__}: {error}")

    def _configure(self) -> Any:
        """Return the `VllmConfig` that `vllm.LLM` resolves from the case's arguments, without building an engine."""
        from vllm import LLM

        def stop(config: Any, arguments: Arguments) -> None:
            self._arguments = arguments
            raise StopBeforeBuild(config)

        try:
            construct(
                lambda kwargs: LLM(**kwargs), vllm_compat.arguments(self._job.arguments, self._job.modes), None, stop
            )
        except StopBeforeBuild as stopped:
            config = stopped.args[0]
        else:
            raise TypeError("vllm.LLM did not resolve its configuration through EngineArgs")
        if not self._job.call:
            self._configuration = read_configuration(config)
        return config
