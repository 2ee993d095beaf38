"""A card that fails, vanishes or is taken by another container in mid-run is never a verdict on a case."""

import json

import pytest

from tests.running import builds

ECC = {"at": {"build": ["say"]}, "text": "CUDA error: uncorrectable ECC error encountered"}
UNSEEN = 2**22 + 1  # Above any pid_max.
QUICK = {"timeouts": {"memory": 0.1}}


def unit(number, gib=0, **more):
    return {"id": number, "name": "A1", "total_bytes": 8 * 2**30, "used_bytes": gib * 2**30, **more}


def changes_query(project, answer, *then):
    query = answer if isinstance(answer, str) else json.dumps(answer)
    return {"at": {"build": ["change_query", *then]}, "memory": str(project.root / "acme.json"), "query": query}


def placed(run):
    return {label: (case.status, [use.unit for use in case.memory]) for label, case in run.by("v").items()}


def test_a_hardware_fault_takes_its_unit_out_until_none_is_left(project):
    own = {"at": {"build": ["abort"]}, "text": "acme: link down"}
    devices = project.acme(0, 0)
    devices["acme"]["errors"] = {"hardware_fault": "link down"}
    variants = {"ecc": ECC, "moved": {}, "own_words": own, "too_late": {}}
    project.stand_in(variants, "acme", devices=devices, expect=[{"when": {"v": "ecc"}, "status": "crashed"}])
    run = project.run()
    assert placed(run) == {
        "ecc": ("blocked", ["0"]),
        "moved": ("supported", ["1"]),
        "own_words": ("blocked", ["1"]),
        "too_late": ("blocked", []),
    }
    first, second = run.results.problems
    assert first == f"acme:0 was taken out of the run: it had a fault in m::v=ecc-device=acme: {ECC['text']}"
    assert second in run.by("v")["too_late"].cause.message
    assert (run.code, first in run.output, first in (run.folder / "index.html").read_text()) == (1, True, True)


@pytest.mark.slow
def test_every_worker_hears_of_a_fault_before_it_uses_the_unit(project, tmp_path):
    noted = {"trace": str(tmp_path / "trace"), "sleep": 0.5}
    project.stand_in(dict.fromkeys("abcd", ECC | noted), "acme", devices=project.acme(0))
    run = project.run("-n2")
    assert (set(run.statuses("v").values()), len(run.results.problems)) == ({"blocked"}, 1)
    assert len(builds(tmp_path / "trace")) == 1


def test_a_case_whose_card_vanishes_under_it_is_moved_and_the_night_is_red(project, tmp_path):
    dies = changes_query(project, [unit(1)]) | {"fail": "crashed", "once": str(tmp_path / "once")}
    project.stand_in({"dies": dies, "next": {}}, "acme", devices=project.acme(0, 0), **QUICK)
    run = project.run()
    assert placed(run) == {"dies": ("supported", ["1"]), "next": ("supported", ["1"])}
    assert [(each.status, each.cause.type) for each in run.by("v")["dies"].attempts] == [("blocked", "DeviceLost")]
    assert (run.code, run.results.problems) == (1, ["acme:0 was taken out of the run: the device no longer lists it"])


@pytest.mark.slow
def test_a_card_that_vanishes_between_cases_gets_none_and_an_idle_one_is_missed(project):
    (project.root / "conftest.py").write_text(
        "import pathlib\nfrom harness.devices import presence\npresence.RETRY_SECONDS = 0\n"
        "def pytest_matrix_case_result(case):\n"
        f"    left = {{'first': {[unit(1), unit(2)]}, 'second': {[unit(1)]}}}[case.axes['v']]\n"
        "    pathlib.Path('acme.json').write_text(str(left).replace(chr(39), chr(34)))\n"
    )
    project.stand_in({"first": {}, "second": {}}, "acme", devices=project.acme(0, 0, 0))
    run = project.run()
    assert placed(run) == {"first": ("supported", ["0"]), "second": ("supported", ["1"])}
    assert (run.code, [problem.split()[0] for problem in run.results.problems]) == (1, ["acme:0", "acme:2"])


@pytest.mark.slow
def test_a_query_that_turns_to_garbage_blocks_the_rest(project):
    variants = {"spoils": changes_query(project, "ERR!"), "next": {}}
    project.stand_in(variants, "acme", devices=project.acme(0, 0), **QUICK)
    run = project.run()
    blocked = run.by("v")["next"]
    assert (run.code, blocked.status, blocked.cause.type, blocked.log) == (1, "blocked", "DeviceLost", None)
    assert ("ERR!" in blocked.cause.message, len(run.results.problems)) == (True, 2)


@pytest.mark.slow
def test_another_containers_memory_is_charged_to_no_case_if_the_device_names_its_holder(project):
    """One device names the holder, under a pid that is not to be seen here. The other gives only the sum."""
    stranger = [unit(0, 4, holders=[{"pid": UNSEEN, "used_bytes": 4 * 2**30}])]
    devices = project.acme(0) | project.acme(0, name="plain")
    (project.root / "acme.json").write_text(json.dumps([unit(0, holders=[])]))
    crowded = changes_query(project, stranger, "say") | {"text": "out of memory"}
    project.stand_in({"crowded": crowded}, "acme", devices=devices, **QUICK)
    beside = changes_query(project, [unit(0, 2)]) | {"memory": str(project.root / "plain.json")}
    project.stand_in({"beside": beside}, "plain", "other", devices=devices, **QUICK)
    cases = project.run().by("v")
    assert (cases["crowded"].status, cases["crowded"].cause.type) == ("blocked", "DeviceBusy")
    assert "other processes took 4.0 GiB on acme:0" in cases["crowded"].cause.message
    # From the sum alone, this cannot be told from a leak that comes once. A leak must not pass.
    assert (cases["beside"].status, cases["beside"].flaky) == ("leaked", False)
