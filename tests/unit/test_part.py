"""Some workloads' part of an engine's read-backs."""

from dataclasses import replace

from harness.child.protocol.readback import Activity, Counts
from harness.run.readback.part import part
from tests.unit.builders import decode, prefill, read_back, worker

STEPS = [prefill(5, "piecewise"), decode(1, "full"), decode(2, "full"), prefill(9), decode(3, "full")]
DRAFTER = ["eager", "piecewise", "full", "eager", "piecewise"]


def after(count, **counts):
    """The second rank has been idle."""
    busy = worker(steps=STEPS[:count], drafter=DRAFTER[:count], held_bytes=count)
    return read_back(busy, worker(steps=[]), final=False, **counts)


def test_a_workload_has_only_its_own_steps_and_the_latest_of_the_rest():
    own = replace(after(3).workers[0], activity=Activity(STEPS[1:3], DRAFTER[1:3], {"full": 2, "piecewise": 0}))
    assert part([(after(1), after(3))]) == read_back(own, worker(steps=[]), final=True)


def test_a_workload_between_two_of_the_cases_own_is_left_out():
    readings = [after(0), after(1), after(2), after(3), after(4), after(5)]
    busy, _ = part([(readings[0], readings[1]), (readings[2], readings[3]), (readings[4], readings[5])]).workers
    assert busy.activity == Activity(STEPS[::2], DRAFTER[::2], {"full": 2, "piecewise": 1})
    assert busy.held_bytes == 5


def test_what_could_not_be_watched_stays_unknown():
    blind = read_back(worker(steps=None, heard=False))
    assert part([(blind, blind)]).workers[0].activity == Activity(None, [], None)


def test_steps_that_could_no_longer_be_watched_are_unknown():
    watched, blind = read_back(worker(steps=[])), read_back(worker(steps=None))
    assert part([(watched, watched), (watched, watched), (watched, blind)]).workers[0].activity.steps is None


def test_workers_that_take_no_calls_have_no_part():
    assert part([(read_back(), read_back(in_process=True))]) == read_back(in_process=True)


def test_counts_are_what_the_workloads_added_and_none_where_unread():
    spans = [
        (read_back(), read_back()),
        (read_back(), read_back(draft_tokens=10, preemptions=0)),
        (read_back(draft_tokens=30, preemptions=2), read_back(draft_tokens=34, preemptions=2)),
    ]
    assert part(spans).counts == Counts(draft_tokens=14, accepted_tokens=None, preemptions=0)
    assert part([spans[0], spans[0], spans[2]]).counts == Counts(draft_tokens=4, preemptions=0)
