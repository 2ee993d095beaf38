"""Gives each pytest process its part: collecting and running cases, recording them, or both."""

from __future__ import annotations

import pytest

from harness.errors import UserError
from harness.plugin.collection import Collection, widen_arguments
from harness.plugin.controller import Controller
from harness.plugin.executor import Executor
from harness.plugin.link import RemoteLink


def register(config: pytest.Config) -> None:
    widen_arguments(config)
    collection = Collection(config)
    config.pluginmanager.register(collection, "matrix-collection")
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Executor(config, collection, RemoteLink(config)), "matrix-executor")
        return
    try:
        controller = Controller(config)
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(controller, "matrix-controller")
    config.pluginmanager.register(Executor(config, collection, controller), "matrix-executor")
