"""The job of a case with an engine: configure, build, run the workloads, read back and shut down."""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from .. import adapter, backend_choice, fingerprint, local_ray
from ..channel import Channel
from ..configure import StopBeforeBuild, construct
from ..drivers.data_parallel import DataParallel
from ..drivers.offline import Offline
from ..drivers.protocol import Driver
from ..drivers.server.driver import Server
from ..protocol.engine import (
    Asked,
    EngineImports,
    EngineJob,
    Identity,
    MoreWork,
    Permission,
    Platform,
    Produced,
    ReadBack,
    Resolved,
    Work,
    WorkBegun,
    Worker,
    WorkWanted,
)
from ..protocol.wire import Arguments
from ..readback.configuration import read_configuration, read_platform, tasks_of
from ..stops import CannotExercise
from ..workloads.engine import Engine

DRIVERS: tuple[type[Driver], ...] = (Server, DataParallel, Offline)
"""The first that suits a job drives its engine."""


def preload(imports: EngineImports) -> None:
    """Do all that comes before a case's own arguments matter, once for all the forks of this process."""
    platform = _import_vllm()
    adapter.warm_up(plain_cpu=platform.in_tree and platform.name == "cpu")


def run(job: EngineJob, channel: Channel) -> bool:
    """Returns whether an engine was built, whose exit is then part of the test."""
    channel.phase("import")
    platform = _import_vllm()
    channel.send(platform)
    if not platform.answers_to(job.platform):
        return False

    channel.phase("configure")
    try:
        driver, config = _build(job, platform, channel)
    except StopBeforeBuild:
        return False
    workers = _first_read_back(driver)
    channel.send(ReadBack(workers, driver.counts(), driver.in_process(), final=False))

    in_workers = workers[0].configuration if workers else None
    engine = Engine(driver, in_workers or read_configuration(config), config.model_config, channel)
    due = _suited(job, config)
    while due:
        work = due.pop(0)
        channel.phase("generate")  # Each workload has the whole deadline.
        channel.send(WorkBegun(work.name))
        channel.send(_produce(work, engine))
        readings = driver.read_back() if workers else []
        channel.send(ReadBack(readings, driver.counts(), driver.in_process(), final=not due))
        if job.open_ended and not due:
            channel.send(WorkWanted())
            due = _suited(dataclasses.replace(job, work=channel.receive(MoreWork).work), config)

    channel.phase("shutdown")
    driver.close()
    return True


def _import_vllm() -> Platform:
    from vllm.plugins import load_general_plugins

    importlib.import_module("vllm.entrypoints.llm")
    platform = read_platform()
    load_general_plugins()
    return platform


def _build(job: EngineJob, platform: Platform, channel: Channel) -> tuple[Driver, Any]:
    """The engine and its `VllmConfig`. The parent may want no build: then this raises `StopBeforeBuild`."""
    kwargs = adapter.arguments(job.arguments, job.modes)
    limits = adapter.limits(kwargs) if job.shrink else {}
    if job.shrink:
        adapter.shrink_graphs(kwargs)
    variables = adapter.shrink_cpu_cache(kwargs) if platform.is_cpu else {}
    os.environ.update(variables)
    adapter.instrument(kwargs)
    configs = []

    def on_resolved(config: Any, arguments: Arguments) -> None:
        configs.append(config)
        if job.avoid_backends:
            backend_choice.switch_from(job.avoid_backends, config)
        identity = _identity(config, arguments) if _suited(job, config) else None
        channel.send(Resolved(read_configuration(config), adapter.chooses_graph_sizes(arguments), identity))
        permission = channel.receive(Permission)
        if not permission.build:
            raise StopBeforeBuild
        os.environ.update(permission.env)
        channel.phase("build")
        local_ray.start(config)

    def build(arguments: Arguments) -> Driver:
        channel.send(Asked(adapter.without_our_extension(arguments), variables))
        return next(driver for driver in DRIVERS if driver.suits(job))(arguments, job)

    serving = job.entrypoint == "server"
    return construct(build, kwargs, limits, on_resolved, serving), configs[0]


def _suited(job: EngineJob, config: Any) -> list[Work]:
    return [work for work in job.work if work.task in (None, *tasks_of(config.model_config))]


def _identity(config: Any, arguments: Arguments) -> Identity:
    from vllm.engine.arg_utils import EngineArgs

    in_config = {field.name for field in dataclasses.fields(EngineArgs)} - {"disable_log_stats"}
    beside = {name: value for name, value in arguments.items() if name not in in_config}
    return Identity(fingerprint.engine(config, beside), fingerprint.loaded_code())


def _first_read_back(driver: Driver) -> list[Worker]:
    """A closed worker may not take our calls. What it hides is then unverified, which is no crash."""
    try:
        driver.watch()
        return driver.read_back()
    except Exception:
        traceback.print_exc()
        return []


def _produce(work: Work, engine: Engine) -> Produced:
    try:
        return Produced(work.name, _load(work).run(engine, work.options))
    except CannotExercise as why:  # The engine is none the worse, so the other workloads go on.
        return Produced(work.name, None, cannot=str(why))


def _load(work: Work) -> Any:
    """A workload from another package comes as a file, since that package need not be installed here."""
    if not Path(work.module).is_absolute():
        return importlib.import_module(f"..workloads.{work.module}", __package__)
    # Named as one of ours, so that an error in its own code is never charged to the device.
    name = f"{__package__}.workload_{work.name}"
    spec = importlib.util.spec_from_file_location(name, work.module)
    if spec is None or spec.loader is None:
        raise ImportError(f"the workload {work.name} has no Python file at {work.module}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
