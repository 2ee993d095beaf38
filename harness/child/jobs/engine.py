"""Runs one case (one test of a matrix): resolve the configuration, build the engine, run the workloads, and shut down.

This runs in a child process, and talks over `channel` to its parent, pytest's process. A workload is a set of requests,
whose output the parent checks. The read-back is what vLLM's workers report about what really ran. It comes from the
`matrix_` methods of the harness's worker extension. `channel.phase` starts the timeout of the named phase.
"""

from __future__ import annotations

import dataclasses
import gc
import importlib
import os
from typing import Any

from .. import backend_choice, fingerprint, fork_safety, local_ray, runtime_guard, vllm_compat
from ..channel import Channel
from ..configure import StopBeforeBuild, construct
from ..drivers.choice import driver_for
from ..drivers.pair import Pair
from ..drivers.protocol import Driver
from ..drivers.server.driver import Server
from ..exceptions import CannotExercise
from ..inspection import InspectionServer
from ..limits import Limits
from ..protocol.engine import (
    BuildDecision,
    CalibrationRequest,
    CalibrationResult,
    EngineArguments,
    EngineIdentity,
    EngineImports,
    EngineJob,
    HostLockGranted,
    HostLockRequest,
    MemoryInUse,
    MemoryQuery,
    ModelInfo,
    Modes,
    MoreWork,
    MoreWorkQuery,
    Platform,
    ResolvedConfig,
    StepStarted,
    Task,
    WorkloadOutput,
    WorkloadSpec,
    WorkloadStarted,
)
from ..protocol.transcript import Action
from ..protocol.wire import Arguments
from ..readback.configuration import read_configuration, read_platform
from ..reporter import Reporter
from ..workload_api import Engine
from ..workload_api.loading import load_requests

TOP_LOGPROBS = 5
"""How many logprobs a request asks for at each position."""


class _Parent:
    """Implements `workload_api.engine.Parent`, a workload's link to the harness, by messages to pytest's process."""

    def __init__(self, channel: Channel, workload: str) -> None:
        self._channel = channel
        self._workload = workload

    def record(self, action: Action) -> None:
        self._channel.send(dataclasses.replace(action, workload=self._workload))

    def begin_step(self, name: str) -> None:
        self._channel.send(StepStarted(name))

    def memory_in_use(self) -> int | None:
        self._channel.send(MemoryQuery())
        return self._channel.receive(MemoryInUse).used_bytes

    def reserve_host(self, exclusive: bool) -> None:
        self._channel.send(HostLockRequest(exclusive))
        self._channel.receive(HostLockGranted)

    def calibrate(self) -> float:
        self._channel.send(CalibrationRequest())
        return self._channel.receive(CalibrationResult).seconds


def preload(imports: EngineImports) -> None:
    """Do everything that does not depend on a case's arguments, once for all the forks of this process."""
    inspections = InspectionServer()
    if not vllm_compat.model_notes().exists():  # The first case will need an inspection, and would wait for it.
        inspections.import_now()
    platform = _import_vllm()
    vllm_compat.warm_up(plain_cpu=platform.in_tree and platform.name == "cpu")
    inspections.redirect_inspections()


def run(job: EngineJob, channel: Channel) -> bool:
    """Returns whether an engine was built. If one was, the exit of this process is part of the test."""
    channel.phase("import")
    platform = _import_vllm()
    channel.send(platform)
    if not platform.answers_to(job.platform):
        return False
    channel.phase("configure")
    try:
        driver, resolved = _build(job, platform, channel)
    except StopBeforeBuild:
        return False
    assert resolved.model is not None

    reporter = Reporter(driver, platform)
    channel.send(first := reporter.read_back(final=False))
    workers = first.workers
    # A worker may change the configuration after vLLM has resolved it.
    configuration = (workers and workers[0].configuration) or resolved.configuration
    pending = _supported_by_model(job.work, configuration.tasks)
    while pending:
        work = pending.pop(0)
        # Entering the phase again gives each workload the whole deadline.
        channel.phase("generate")
        channel.send(WorkloadStarted(work.name))
        channel.send(_run_workload(work, Engine(driver, configuration, resolved.model, _Parent(channel, work.name))))
        channel.send(reporter.read_back(final=not pending))
        if job.open_ended and not pending:  # The parent may have more workloads for this engine.
            channel.send(MoreWorkQuery())
            pending = _supported_by_model(channel.receive(MoreWork).work, configuration.tasks)
            if pending:  # Otherwise the record of a long run would grow without end.
                reporter.forget_steps()

    channel.phase("shutdown")
    driver.close()
    return True


def _import_vllm() -> Platform:
    # Searches for garbage would take a third of the time of these imports, and find almost none.
    gc.disable()
    try:
        from vllm.plugins import load_general_plugins

        importlib.import_module("vllm.entrypoints.llm")
        platform = read_platform()
        load_general_plugins()
    finally:
        gc.enable()
    return platform


def _build(job: EngineJob, platform: Platform, channel: Channel) -> tuple[Driver, ResolvedConfig]:
    """Raises `StopBeforeBuild` if the parent, having seen the resolved configuration, wants no engine.

    `job.use_small_limits` asks for the harness's own context, token budget and graph sizes, in place of vLLM's.
    """
    allow_device_use = runtime_guard.forbid_device_use() if job.starts_early else lambda: None
    kwargs, limits, variables = _prepared(job.arguments, job.modes, job.use_small_limits, platform)
    sent: list[ResolvedConfig] = []

    def on_resolved(config: Any, arguments: Arguments) -> None:
        if job.avoid_backends:
            other_arguments, other_variables = backend_choice.switch_to_another_backend(job.avoid_backends, config)
            channel.send(
                EngineArguments(
                    vllm_compat.without_our_extension(arguments) | other_arguments, variables | other_variables
                )
            )
        resolved = ResolvedConfig(
            read_configuration(config),
            vllm_compat.chooses_graph_sizes(arguments),
            has_started_runtime=fork_safety.started_runtime() is not None,
        )
        if _supported_by_model(job.work, resolved.configuration.tasks):
            resolved = dataclasses.replace(resolved, identity=_identity(config, arguments), model=_model_info(config))
        sent.append(resolved)
        channel.send(resolved)
        permission = channel.receive(BuildDecision)
        if not permission.build:
            raise StopBeforeBuild
        allow_device_use()
        if job.prefill or job.entrypoint == "server":
            vllm_compat.carry_model_notes(permission.env.get("VLLM_CACHE_ROOT"))
        is_one_server = job.entrypoint == "server" and not job.prefill
        if is_one_server and permission.may_fork_server and not fork_safety.why_unsafe():
            Server.start_method = "fork"
        os.environ.update(permission.env)
        channel.phase("build")
        local_ray.start(config)

    def build(arguments: Arguments) -> Driver:
        shown, driver = vllm_compat.without_our_extension(arguments), driver_for(job.entrypoint, arguments)
        if not job.prefill:
            channel.send(EngineArguments(shown, variables))
            return driver(arguments, job.ranks)
        # The prefill engine gets the limits that the harness chose for the decode engine, except for its cache's size.
        chosen = {name: arguments[name] for name in arguments.keys() - kwargs.keys() if name.startswith("max_")}
        prefill = chosen | _prepared(job.prefill.arguments, job.prefill.modes, job.use_small_limits, platform)[0]
        channel.send(EngineArguments(shown, variables, vllm_compat.without_our_extension(prefill)))
        drivers = driver_for(job.entrypoint, prefill), driver
        return Pair(arguments, job.ranks, prefill=prefill, variables=job.prefill.variables, drivers=drivers)

    return construct(build, kwargs, limits, on_resolved, job.entrypoint == "server"), sent[0]


def _prepared(
    engine: Arguments, modes: Modes, use_small_limits: bool, platform: Platform
) -> tuple[Arguments, Limits | None, dict[str, str]]:
    """One engine's arguments for vLLM, the object that chooses its limits, and the variables that were set for it."""
    kwargs = vllm_compat.arguments(engine, modes)
    limits = Limits(kwargs, platform) if use_small_limits else None
    if limits:
        vllm_compat.shrink_graphs(kwargs, limits.size.graph_requests)
    variables = vllm_compat.shrink_cpu_cache(kwargs) if platform.is_cpu else {}
    os.environ.update(variables)
    vllm_compat.instrument(kwargs)
    return kwargs, limits, variables


def _supported_by_model(work: list[WorkloadSpec], tasks: list[Task]) -> list[WorkloadSpec]:
    return [each for each in work if each.task in (None, *tasks)]


def _identity(config: Any, arguments: Arguments) -> EngineIdentity:
    """Return the digests from which the parent learns whether two cases would build the same engine."""
    from vllm.engine.arg_utils import EngineArgs

    in_config = {field.name for field in dataclasses.fields(EngineArgs)} - {"disable_log_stats"}
    outside_config = {name: value for name, value in arguments.items() if name not in in_config}
    return EngineIdentity(fingerprint.engine(config, outside_config), fingerprint.loaded_code())


def _model_info(config: Any) -> ModelInfo:
    model = config.model_config
    pooler = getattr(model, "pooler_config", None)
    return ModelInfo(
        folder=model.model,
        tokenizer=model.tokenizer,
        trust_remote_code=model.trust_remote_code,
        architectures=list(model.architectures),
        vocabulary=model.get_vocab_size(),
        logprobs=_logprobs_to_ask_for(config),
        # vLLM 0.11 has the second name.
        pooling_method=getattr(pooler, "seq_pooling_type", None) or getattr(pooler, "pooling_type", None),
        labels=model.hf_config.num_labels if pooler else None,
    )


def _logprobs_to_ask_for(config: Any) -> int | None:
    model = config.model_config
    # In any other mode the engine reports numbers that cannot be compared with those of Transformers.
    if getattr(model, "logprobs_mode", "raw_logprobs") != "raw_logprobs":
        return None
    if config.speculative_config and not vllm_compat.drafts_with_logprobs():
        return None
    return TOP_LOGPROBS if model.max_logprobs < 0 else min(TOP_LOGPROBS, int(model.max_logprobs))


def _run_workload(work: WorkloadSpec, engine: Engine) -> WorkloadOutput:
    try:
        return WorkloadOutput(work.name, load_requests(work).run(engine, work.options))
    except CannotExercise as reason:
        # The engine is unharmed, so the other workloads can still run.
        return WorkloadOutput(work.name, None, cannot_exercise=str(reason))
