"""An engine that steps and runs nothing is stopped, and a slow one is not."""

import itertools

import pytest

from harness.child.drivers import progress
from harness.child.exceptions import EngineStalled
from harness.child.protocol.requests import Request
from harness.child.readback.metrics import CACHE_USAGE, GENERATED_TOKENS, RUNNING_REQUESTS, WAITING_REQUESTS
from harness.judging.failure import FailureKind
from harness.run.diagnosis import errors
from tests.unit.builders import configuration, raised
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine

STALLED = {WAITING_REQUESTS: 1, RUNNING_REQUESTS: 0, GENERATED_TOKENS: 5, CACHE_USAGE: 0.25}


@pytest.fixture(autouse=True)
def at_every_step(monkeypatch):
    monkeypatch.setattr(progress, "CHECK_SECONDS", 0)


def test_the_cause_says_what_waits_and_how_many_blocks_are_free():
    driver = ToyDriver(Model())
    driver.is_busy, driver.step, driver.metrics = lambda: True, dict, lambda: STALLED
    engine = ToyEngine(driver)
    engine.configuration = configuration(cache_blocks=41)
    with pytest.raises(EngineStalled) as caught:
        engine.generate("full context", [Request([1] * 1020, 4)])
    failure = errors.classify(raised(caught.value), "generate")
    assert (failure.kind, failure.cause.message) == (
        FailureKind.HANG,
        "the engine takes steps and runs nothing, while requests of [1024] tokens wait; "
        "30 of the KV cache's 40 blocks are free, which hold 480 tokens",
    )


@pytest.mark.parametrize(
    "readings",
    [
        pytest.param([STALLED | {RUNNING_REQUESTS: 1}], id="a long prefill"),
        pytest.param([STALLED | {WAITING_REQUESTS: 0}], id="not yet queued"),
        pytest.param([STALLED, STALLED | {GENERATED_TOKENS: 6}], id="one short request after another"),
        pytest.param(
            [STALLED] * progress.STALLED_CHECKS + [STALLED | {RUNNING_REQUESTS: 1, GENERATED_TOKENS: 6}],
            id="a wait that ends",
        ),
        pytest.param([{}], id="no statistics"),
    ],
)
def test_an_engine_that_works_is_left_alone(readings):
    watch = progress.ProgressWatch(itertools.cycle(readings).__next__, lambda: None)
    assert not any(watch.is_stalled() for _ in range(5 * progress.STALLED_CHECKS))


def test_metrics_from_before_a_long_step_are_no_stall():
    metrics = dict(STALLED)
    watch = progress.ProgressWatch(lambda: metrics, lambda: metrics.update({RUNNING_REQUESTS: 1}))
    assert not any(watch.is_stalled() for _ in range(5 * progress.STALLED_CHECKS))
