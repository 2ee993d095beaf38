"""Platforms that cannot resolve a configuration beside another engine, planted in real vLLM on simchip.

Simchip is the simulated accelerator in `examples/`, and a unit is one of its cards.
A case has `additional_config: {tag: NAME, fault: FAULT}`. Its events are lines of the file that `PLANTED_TRACE` names.

- `takes_memory` allocates device memory while the configuration is resolved.
- `needs_an_idle_unit` fails to resolve it until the case `first` has stopped its engine.
- `outlasts_a_failure` keeps its engine running until that has happened.
"""

import functools
import os
import time
from pathlib import Path


def note(config, event):
    with Path(os.environ["PLANTED_TRACE"]).open("a") as trace:
        print(config.additional_config["tag"], event, file=trace)


def has_happened(event):
    return event in Path(os.environ["PLANTED_TRACE"]).read_text()


def register():
    from simchip import driver
    from simchip.platform import SimchipPlatform
    from simchip.worker import SimchipWorker

    check, shutdown = SimchipPlatform.check_and_update_config, SimchipWorker.shutdown

    @functools.cache
    def take_memory_once():
        driver.allocate(driver.visible_units()[0], 512 * 2**20, "planted")

    def check_and_update_config(config):
        fault = config.additional_config.get("fault")
        if fault == "needs_an_idle_unit" and not has_happened("first stopped"):
            note(config, "failed")
            raise RuntimeError("planted: the unit is busy")
        if fault == "takes_memory":
            take_memory_once()
        if fault:
            note(config, "configured")
        check(config)

    def stop(worker):
        deadline = time.monotonic() + 60
        must_wait = worker.vllm_config.additional_config["fault"] == "outlasts_a_failure"
        while must_wait and not has_happened("failed") and time.monotonic() < deadline:
            time.sleep(0.1)
        shutdown(worker)
        note(worker.vllm_config, "stopped")

    SimchipPlatform.check_and_update_config = staticmethod(check_and_update_config)
    SimchipWorker.shutdown = stop
