"""Collects the read-back of a running engine, or of a pair of them: what the workers report about what really ran.

It calls the `matrix_` methods of the harness's worker extension, through the driver that holds the engine.
"""

from __future__ import annotations

import os
import tempfile
import traceback
from pathlib import Path

from . import incidents
from .drivers.offline import Offline
from .drivers.pair import Pair
from .drivers.protocol import Driver
from .protocol import wire
from .protocol.engine import Platform
from .protocol.readback import ReadBack, Worker
from .readback.essentials import require_readable
from .readback.metrics import counts_of


class Reporter:
    def __init__(self, driver: Driver, platform: Platform) -> None:
        """Make the workers record their steps. Create this after the engine is built, before any request."""
        self._driver, self._platform = driver.decode if isinstance(driver, Pair) else driver, platform
        self._prefill = Reporter(driver.prefill, platform) if isinstance(driver, Pair) else None
        self._folder = tempfile.mkdtemp(dir=os.environ[incidents.JOB_FOLDER_VARIABLE])
        self._first: list[Worker] | None = None
        try:
            self._driver.call_workers("matrix_watch")
            self._first = self._workers()
        except Exception:
            # A vendor's worker may lack the extension's methods. That is no crash, and its settings stay unverified.
            traceback.print_exc()
        self._is_answering = bool(self._first)

    def read_back(self, final: bool) -> ReadBack:
        """`final` says that the last workload has ended."""
        workers, self._first = self._first or (self._workers() if self._is_answering else []), None
        require_readable(self._platform, workers)
        prefill = self._prefill.read_back(final) if self._prefill else None
        return ReadBack(workers, counts_of(self._driver.metrics()), self._driver.in_process(), final, prefill)

    def forget_steps(self) -> None:
        if self._is_answering:
            self._driver.call_workers("matrix_forget_steps")
        if self._prefill:
            self._prefill.forget_steps()

    def _workers(self) -> list[Worker]:
        if isinstance(self._driver, Offline):
            return [wire.decode(text) for text in self._driver.call_workers("matrix_read_back", None)]
        # Other drivers may have data-parallel ranks, of which only the first answers. So each worker writes a file.
        self._driver.call_workers("matrix_read_back", self._folder)
        return [wire.decode(path.read_text()) for path in sorted(Path(self._folder).glob("worker-*.json"))]
