"""The pytest-xdist hooks of the main process, which connect the workers and choose the scheduler.

In xdist's terms a node is a worker. The workers run cases (the tests that a matrix file expands into), and send the
results to the `Controller` in this process.
"""

from __future__ import annotations

from typing import Any

import pytest

from harness.plugin import link
from harness.plugin.controller import Controller
from harness.plugin.planner import Planner
from harness.plugin.scheduler import DeviceScheduling


class XdistHooks:
    """Each hook is optional, so that the plugin also loads where pytest-xdist is turned off."""

    def __init__(self, controller: Controller, planner: Planner) -> None:
        self._controller, self._planner = controller, planner

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        link.serve_worker(node, self._controller.respond)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        """Raise a usage error that a worker found while collecting. xdist would not pass it on from the worker."""
        if self._controller.stop_reason:
            raise pytest.UsageError(self._controller.stop_reason)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._controller.worker_gone(node.gateway.id)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> DeviceScheduling | None:
        """Use `DeviceScheduling` for `--dist=load`, which `-n` implies. Other modes keep xdist's schedulers."""
        if config.getvalue("dist") == "each":
            raise pytest.UsageError("--dist each would give one case several results; run each machine by itself")
        if config.getvalue("dist") != "load":
            return None
        # `obstacles` has the cases that each worker cannot run. `neighbour_groups` has those that may share an engine.
        return DeviceScheduling(
            config, self._controller.obstacles, lambda: self._planner.order, self._controller.neighbour_groups
        )
