"""The judges of a soak, on readings that are written out and on a stand-in scheduler."""

from types import SimpleNamespace

import pytest

from harness import Settings
from harness.matrix.yaml_file.source import Mistake
from harness.workloads.traffic import Traffic, requests, soak
from harness.workloads.traffic.trends import MIB, judge_trends
from tests.unit.builders import configuration
from tests.unit.scheduled_engine import ScheduledDriver
from tests.unit.test_traffic import USUAL
from tests.unit.toy_engine import Model, ToyEngine, toy_trial


def readings(count=41, **changes):
    """One for each minute. A change is a function of the minute."""
    usual = {"requests_per_second": 50, "host_speed": 9, "host_bytes": 900 * MIB, "device_bytes": None}
    return [
        {"seconds": 60 * minute + 1, "rounds": minute + 1, "requests": 100 * (minute + 1)}
        | usual
        | {name: change(minute) for name, change in changes.items()}
        for minute in range(count)
    ]


def verdict(findings):
    return findings.leak, findings.wrong and findings.wrong.message, findings.steps_not_run


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"host_bytes": lambda minute: min(minute, 15) * 200 * MIB},  # Caches fill at first.
        {"host_bytes": lambda minute: (900 + minute % 3 * minute * 50) * MIB},  # Peaks grow, and are given back.
        {"device_bytes": lambda minute: (minute > 30) * 500 * MIB},  # One step up is no trend.
        {"host_bytes": lambda minute: minute * 3 * MIB},
        {"host_bytes": lambda minute: round(4000 * (1 - 0.9**minute)) * MIB},  # A large cache is still filling.
        {"requests_per_second": lambda minute: 50 * 0.985**minute},
        {"requests_per_second": lambda minute: 50 if minute < 25 else 10},
        {"requests_per_second": lambda minute: 50 / (1 + minute), "host_speed": lambda minute: 9 / (1 + minute)},
    ],
)
def test_a_healthy_engine_has_no_trend(changes):
    assert verdict(judge_trends(readings(**changes), duration=2400)) == (None, None, {})


@pytest.mark.parametrize("place", ["host", "device"])
def test_a_leak_is_found_with_its_size(place):
    findings = judge_trends(readings(**{f"{place}_bytes": lambda minute: 100 * minute * MIB}), duration=2400)
    assert findings.leak == f"{place} memory grew by 2,000 MiB during the soak: 1,024.0 KiB for each of 2,000 requests"
    assert findings.evidence["soak"][f"{place}_bytes"] == [1000 * MIB, 2000 * MIB, 3000 * MIB]


@pytest.mark.parametrize(("mib_each_minute", "ends_early"), [(100, False), (110, True)])
def test_only_a_leak_that_would_fill_the_machine_ends_the_soak_early(mib_each_minute, ends_early):
    growing = readings(host_bytes=lambda minute: mib_each_minute * minute * MIB)
    assert bool(judge_trends(growing, duration=9000).leak) == ends_early


def test_a_falling_rate_is_wrong_once_the_soak_is_over():
    falling = readings(requests_per_second=lambda minute: 600 / (10 + minute))
    said = "the rate fell from 30.0 to 15.0 requests a second during the soak"
    assert [verdict(judge_trends(falling, duration))[1] for duration in (9000, 2400)] == [None, said]


def test_too_few_rounds_are_unverified():
    said = "2 rounds are too few to show a trend; raise workload.duration"
    assert verdict(judge_trends(readings(2), duration=1)) == (None, None, {"soak": said})


def one_round(options, **driver):
    engine = ToyEngine(ScheduledDriver(configuration(**USUAL), **driver), **USUAL)
    engine._parent = SimpleNamespace(**vars(engine._parent), memory_in_use=lambda: 7)
    return requests.run(engine, options)


SOAK = Settings(workload={"duration": "1m", "seed": 5})


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_request_that_later_ones_keep_overtaking_starves(newest_first):
    output = one_round(Traffic().options(SOAK), newest_first=newest_first)
    findings = Traffic().judge(output, toy_trial(Model(), **USUAL))
    assert (findings.wrong and (findings.wrong.type, findings.wrong.step)) == (
        ("Starvation", soak.STREAM) if newest_first else None
    )
    assert soak.READINGS not in findings.evidence


def test_each_round_has_a_new_seed_and_the_readings_stay_few(monkeypatch):
    monkeypatch.setattr(soak, "MOST_READINGS", 2)
    options, seeds = Traffic().options(SOAK), []
    for _ in range(4):
        seeds.append(options["seed"])
        options = Traffic().next_options(one_round(options), SOAK)
    assert seeds == [5, 6, 7, 8]
    assert [(each["rounds"], each["device_bytes"]) for each in options["readings"]] == [(1, 7), (4, 7)]


@pytest.mark.parametrize(("typed", "seconds"), [("30m", 1800), ("1H 30m", 5400), ("45 s", 45), (90, 90), (None, None)])
def test_a_duration_as_users_type_it(typed, seconds):
    assert Traffic().repeats_for(Settings(workload={"duration": typed})) == seconds


@pytest.mark.parametrize("typed", ["1h30", "soon", "0s", "-5m", True])
def test_an_unclear_duration_is_refused(typed):
    with pytest.raises((Mistake, ValueError), match=r"is not a duration|greater than 0"):
        Settings(workload={"duration": typed})
