"""What holds for the merging of any runs."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from harness.results.diff import compare
from harness.results.merge import NIGHT, merge, nights
from harness.results.reading import Setups, has_verdict
from tests.report.builders import case, run
from tests.unit.seeded import seeded

STATUSES = st.sampled_from(["supported", "fallback", "crashed", "skipped", "deselected"])


@st.composite
def one_run(draw):
    """Its environment has the same id as every other run's, whatever is in it."""
    statuses = draw(st.dictionaries(st.sampled_from("abc"), STATUSES))
    return run(
        *(case(status, {"n": label}) for label, status in statuses.items() if status != "deselected"),
        deselected=[case(axes={"n": label}) for label, status in statuses.items() if status == "deselected"],
        runner=draw(st.sampled_from([None, "left", "right"])),
        gpu=draw(st.sampled_from(["H100", "A100"])),
        vllm=draw(st.sampled_from(["0.11.0", "0.32.0"])),
        night=draw(st.sampled_from([0, 0.25, 0.5, 1])),
        **draw(st.sampled_from([{}, {"finished": None}, {"problems": ["no case ran"]}])),
    )


RUNS = st.lists(one_run(), min_size=1, max_size=4)


def placed(*runs):
    """Each result with where it ran."""
    return Counter((one.name, one.status, Setups(results)(one)) for results in runs for one in results.cases)


def meaning(results):
    deselected = {name: set(info.deselected) for name, info in results.matrices.items()}
    times = results.started, results.finished
    return placed(results), results.run, times, deselected, sorted(results.problems), results.missing_runners


@seeded
@given(runs=RUNS)
def test_every_result_is_kept_with_its_own_machine_and_the_runs_are_untouched(runs):
    before = [results.model_dump() for results in runs]
    assert placed(merge(runs)) == placed(*runs)
    assert [results.model_dump() for results in runs] == before


@seeded
@given(runs=RUNS, cut=st.integers(1, 4))
def test_neither_the_order_nor_merging_in_steps_matters(runs, cut):
    expected = ["left", "right"]
    at_once = meaning(merge(runs, expected))
    assert meaning(merge(runs[::-1], expected)) == at_once
    assert meaning(merge([merge(runs[:cut], expected), *runs[cut:]], expected)) == at_once


@seeded
@given(runs=RUNS)
def test_merging_hides_nothing_that_went_wrong(runs):
    merged = merge(runs, ["left", "right"])
    assert set(merged.missing_runners) == {"left", "right"} - {results.runner for results in runs}
    assert len(merged.problems) == sum(len(results.problems) for results in runs)
    assert (merged.finished is None) == any(results.finished is None for results in runs)


@seeded
@given(runs=RUNS)
def test_a_night_has_no_change_against_itself(runs):
    assert compare(merge(runs), merge(runs)) == []


@seeded
@given(runs=RUNS)
def test_each_run_is_in_one_night_and_no_night_judges_a_case_twice_on_one_setup(runs):
    grouped = nights(runs)
    assert [results for night in grouped for results in night] == sorted(runs, key=lambda results: results.started)
    for night in grouped:
        assert night[-1].started - night[0].started < NIGHT
        judged = [(one.name, Setups(results)(one)) for results in night for one in results.cases if has_verdict(one)]
        assert len(judged) == len(set(judged))
