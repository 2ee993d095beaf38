"""The function that decides on a case's next attempt, played against engines that are scripts or rules."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.matrix.schema.matrix_file import Rule
from harness.matrix.vocabulary import FAILING, NO_VERDICT, WORKING
from harness.results.record import SHORTCUTS, Cause, Speed
from harness.run.deciding import expectation
from harness.run.deciding.next_attempt import ALL_SHORTCUTS, NextAttempt, PastAttempt, conclude
from tests.unit.builders import record
from tests.unit.seeded import seeded

FORK, CACHE, SHARED, OTHERS = SHORTCUTS
BASELINE = Speed(rounds=5, first_token_s=1, threshold=0.1)
SPECIAL = {
    "lost": ("blocked", {"cause": Cause(type="DeviceLost", message="", phase="release")}),
    "neighbour": ("blocked", {"cause": Cause(type="NeighbourFailed", message="", phase="generate")}),
    "slow": ("supported", {"speed": Speed(rounds=5, first_token_s=2, threshold=0.1)}),
    "fast": ("supported", {"speed": BASELINE}),
    "logged": ("fallback", {"fallbacks": ["logged: slow path"]}),
}


def play(engine, available=(FORK,), retries=0, rule=None, can_run_again=True):
    """Make attempts until none is wanted. `engine` gets an attempt's shortcuts, and returns the name of its result."""
    past, wanted = [], NextAttempt(ALL_SHORTCUTS)
    while wanted:
        shortcuts = [name for name in available if name in wanted.shortcuts]
        name = engine(shortcuts)
        status, fields = SPECIAL.get(name, (name, {}))
        result = record(status, shortcuts=shortcuts, **fields)
        expectation.settle(result, rule, strict=False)
        past.append(PastAttempt(result, can_run_again))
        conclusion = conclude(past, retries, [BASELINE])
        wanted = conclusion.next_attempt
        assert len(past) < 40
    return conclusion, [each.record for each in past]


def scripted(names):
    """An engine that gives these results in order, and then works."""
    results = itertools.chain(names, itertools.repeat("supported"))
    return lambda shortcuts: next(results)


@pytest.mark.parametrize(
    ("script", "options", "counts", "flaky", "blamed"),
    [
        ("supported", {}, 0, False, None),
        ("rejected", {}, 0, False, None),
        ("logged", {}, 0, False, None),
        ("blocked", {}, 0, False, None),
        ("crashed", {"available": ()}, 0, False, None),
        ("crashed crashed", {}, 0, False, None),
        ("crashed timeout", {}, 0, False, None),
        ("crashed blocked", {}, 0, False, None),
        ("crashed not_run", {"retries": 3}, 0, False, None),
        ("crashed supported supported", {}, 0, False, None),
        ("leaked supported supported", {}, 0, False, None),
        ("leaked", {"can_run_again": False}, 0, False, None),
        ("crashed supported timeout", {}, 0, False, None),
        ("crashed supported crashed crashed", {}, 0, False, None),
        ("crashed supported crashed supported", {}, 1, False, FORK),
        ("crashed rejected crashed rejected", {}, 1, False, FORK),
        ("crashed supported supported", {"retries": 1}, 1, True, None),
        ("wrong_output wrong_output", {"retries": 1}, 0, False, None),
        ("wrong_output wrong_output supported", {"retries": 2}, 2, True, None),
        ("blocked crashed blocked", {"retries": 2}, 1, False, None),
        ("lost supported", {}, 1, True, None),
        ("lost", {"can_run_again": False}, 0, False, None),
        ("lost lost", {}, 1, False, None),
        ("lost crashed supported supported", {}, 1, False, None),
        ("crashed lost crashed", {}, 0, False, None),
        ("neighbour neighbour supported", {"available": [OTHERS]}, 2, False, None),
        ("blocked supported", {"available": [OTHERS]}, 1, False, None),
        ("rejected rejected", {"available": [OTHERS]}, 0, False, None),
        ("logged logged", {"available": [OTHERS]}, 0, False, None),
        ("logged supported logged supported", {"available": [OTHERS]}, 1, False, OTHERS),
        ("fast", {}, 0, False, None),
        ("slow fast", {}, 1, False, None),
        ("slow blocked", {}, 0, False, None),
        ("slow crashed supported supported", {}, 1, False, None),
        ("crashed wrong_output", {"rule": Rule(status="crashed")}, 1, False, None),
        ("crashed supported supported", {"rule": Rule(status="crashed")}, 0, False, None),
        ("wrong_output crashed", {"rule": Rule(status="crashed"), "retries": 1}, 0, False, None),
        ("supported crashed", {"rule": Rule(status="crashed"), "retries": 2}, 1, False, None),
    ],
)
def test_exactly_these_attempts_are_made_and_this_one_counts(script, options, counts, flaky, blamed):
    conclusion, made = play(scripted(script.split()), **options)
    assert len(made) == len(script.split())
    assert (conclusion.deciding_index, conclusion.flaky, conclusion.blamed) == (counts, flaky, blamed)


@pytest.mark.parametrize(("second", "figures"), [("slow", ("first token",)), ("fast", ())])
def test_a_slowdown_is_timed_again_on_an_engine_of_its_own(second, figures):
    conclusion, made = play(scripted(["slow", second]), SHORTCUTS)
    assert (conclusion.slower_twice, made[1].shortcuts) == (figures, [FORK, CACHE])


failures = st.sampled_from(sorted(FAILING))
shortcut_sets = st.lists(st.sampled_from(SHORTCUTS), unique=True)
scripts = st.lists(
    st.sampled_from([*sorted(FAILING | WORKING), *SPECIAL, "rejected", "blocked", "not_run"]), max_size=8
)
often = settings(seeded, max_examples=300)


@seeded
@given(failures, shortcut_sets)
def test_a_failure_that_comes_once_stands_and_costs_at_most_two_more_attempts(status, available):
    conclusion, made = play(scripted([status]), available)
    assert (conclusion.deciding_index, conclusion.flaky, conclusion.blamed) == (0, False, None)
    assert len(made) == (3 if available else 1)


@seeded
@given(failures, shortcut_sets, st.sampled_from(SHORTCUTS))
def test_the_shortcut_that_always_causes_a_failure_is_the_one_blamed(status, others, faulty):
    conclusion, made = play(lambda shortcuts: status if faulty in shortcuts else "supported", {*others, faulty})
    counted = made[conclusion.deciding_index]
    assert (conclusion.blamed, conclusion.flaky, counted.status, counted.shortcuts) == (faulty, False, "supported", [])


@often
@given(scripts, shortcut_sets, st.integers(0, 2), st.booleans())
def test_a_failure_goes_away_only_by_a_proven_shortcut_or_a_retry(script, available, retries, can_run_again):
    conclusion, made = play(scripted(script), available, retries, can_run_again=can_run_again)
    counted, failed = made[conclusion.deciding_index], [each for each in made if each.status in FAILING]
    if conclusion.blamed:
        assert sum(conclusion.blamed in each.shortcuts for each in made if each.status == failed_status(made)) >= 2
        assert sum(conclusion.blamed not in each.shortcuts for each in made if each.status not in FAILING) >= 2
    elif failed and counted.status not in FAILING and counted.outcome == "passed":
        assert (retries > 0, conclusion.flaky) == (True, True)
    if any(each.status not in NO_VERDICT for each in made):
        assert counted.status not in NO_VERDICT
    assert "not_run" not in [each.status for each in made[:-1]]


def failed_status(made):
    """The status of the attempt just before the first one without shortcuts that reached a verdict."""
    verdicts = [each for each in made if each.status not in NO_VERDICT]
    return next(before.status for before, each in itertools.pairwise(verdicts) if not each.shortcuts)


@often
@given(scripts, shortcut_sets)
def test_running_out_of_time_never_turns_a_failure_into_a_pass(script, available):
    _, made = play(scripted(script), available)
    for length in range(1, len(made)):
        so_far = conclude([PastAttempt(each) for each in made[:length]], 0, [BASELINE])
        assert so_far.next_attempt is not None
        if any(each.status in FAILING for each in made[:length]):
            assert made[so_far.deciding_index].outcome != "passed"
