"""Registers the plugin's objects with pytest, once a run has asked for matrices.

A matrix is a YAML file that expands into tests, called cases. Each pytest process that runs cases has an `Executor`. It
sends their results to the one `Controller`, in the main process. The baseline is the earlier results to compare with.
"""

from __future__ import annotations

from pathlib import Path

import pytest

from harness.errors import UserError
from harness.plugin import link
from harness.plugin.collection import Collection, widen_arguments
from harness.plugin.controller import Controller
from harness.plugin.distribution import XdistHooks
from harness.plugin.ending import SessionEnd
from harness.plugin.executor import Executor
from harness.plugin.planner import Planner
from harness.plugin.project_imports import ProjectImports
from harness.plugin.recorder import Recorder
from harness.plugin.screen import Screen
from harness.plugin.summary import Summary
from harness.plugin.time_limit import TimeLimit
from harness.results import archive


def register(config: pytest.Config) -> None:
    """Register the objects that collect and run cases. Outside an xdist worker, also those that record results."""
    if config.getoption("forked", False):
        raise pytest.UsageError(
            "--forked cannot be used with matrices, whose results would be lost with each fork. "
            "Every engine has a process of its own already, and --matrix-isolate shares nothing between them."
        )
    widen_arguments(config)  # This adds the matrix folders to the paths that pytest searches.
    collection = Collection(config)
    config.pluginmanager.register(collection, "matrix-collection")
    config.pluginmanager.register(ProjectImports(), "matrix-project-imports")
    if hasattr(config, "workerinput"):  # Only an xdist worker has this attribute.
        to_controller = link.from_worker(config)  # A link carries messages to the controller, and its answers back.
    else:
        to_controller = link.within_process(_register_controller(config).respond)
    time_limit = TimeLimit()
    config.pluginmanager.register(time_limit, "matrix-time-limit")
    config.pluginmanager.register(Executor(config, collection, to_controller, time_limit), "matrix-executor")


def _register_controller(config: pytest.Config) -> Controller:
    """Register the objects that exist once in a run, and return the one that answers the executors."""
    option, here = config.option, config.invocation_params.dir
    try:
        baseline = None
        if option.matrix_baseline:
            baseline = archive.load_night(here / Path(option.matrix_baseline).expanduser())
        planner = Planner(config, baseline)  # It decides the order of the cases, and when the run must end.
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    recorder = Recorder(here, option.matrix_report, option.matrix_resume, baseline)
    screen = Screen(config)  # It writes to the terminal.
    controller = Controller(planner, recorder, screen)
    ending = SessionEnd(config, controller, recorder, baseline)
    config.pluginmanager.register(XdistHooks(controller, planner), "matrix-distribution")
    config.pluginmanager.register(ending, "matrix-ending")
    config.pluginmanager.register(Summary(config, controller, recorder, ending, screen), "matrix-summary")
    return controller
