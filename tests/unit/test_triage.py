"""What counts as the same failure, which settings matter, and which interpreter or layer is the first bad one."""

import itertools

import pytest

from harness.child.protocol.reference import LayerError
from harness.errors import UserError
from harness.matrix import loader
from harness.results import store
from harness.results.record import Cause, Expected, Judgement, WrongRequest
from harness.triage import bug_report, layers, recheck, settings, stored_case
from harness.triage.outcome import Outcome, outcome_of
from tests.report import builders
from tests.unit.builders import record

SAME, HEALTHY, OTHER = Outcome
AXES = {"device": "cpu", "backend": "auto", "cudagraph_mode": "NONE", "compilation_mode": "NONE"}


def failed(message, kind="RuntimeError", status="crashed", phase="generate", step="a"):
    return record(status, cause=Cause(type=kind, message=message, phase=phase, step=step))


def wrong(*steps):
    shown = WrongRequest(step=steps[0], prompt_tokens=1, prompt_end="", tokens=[])
    judgement = Judgement(reference="r", wrong_steps=list(steps), wrong=shown)
    return failed("far off", "WrongOutput", "wrong_output", step=steps[0]).model_copy(update={"judgement": judgement})


def fell(*lines, **fields):
    return record("fallback", fallbacks=list(lines), **fields)


DECLARED = {"expected": Expected(status="fallback", effective={"dtype": "b"}), "requested": {"dtype": "a"}}


@pytest.mark.parametrize(
    ("then", "now", "like"),
    [
        (failed("shape [11, 64] at 0x7f in /a/b.py"), failed("shape [3, 64] at 0x1c in /c.py", step="b"), SAME),
        (failed("no tile"), failed("bad stride"), OTHER),
        (failed("no tile"), failed("no tile", "KeyError"), OTHER),
        (failed("no tile"), failed("no tile", phase="build"), OTHER),
        (failed("no tile"), failed("no tile", status="blocked"), OTHER),
        (failed("no tile"), fell("dtype: a -> b"), HEALTHY),
        (failed("the engine was killed", "SIGSEGV"), failed("an engine process was killed", "SIGSEGV"), SAME),
        (failed("killed", "SIGSEGV"), failed("killed", "SIGSEGV", step="b"), OTHER),
        (wrong("b"), wrong("a", "b"), SAME),
        (wrong("b"), wrong("a"), OTHER),
        (wrong("a"), failed("a: a logprob is not finite", "WrongOutput", "wrong_output"), OTHER),
        (fell("dispatch: mixed, decode steps ran eagerly"), fell("dispatch: decode steps ran eagerly"), SAME),
        (fell("backend: A -> B"), fell("backend: A -> C"), OTHER),
        (fell("backend: A -> B"), record("supported"), HEALTHY),
        (fell("dtype: a -> b", "backend: A -> B", **DECLARED), fell("dtype: a -> b"), HEALTHY),
        (fell("logged: 10:01 slow kernel"), fell("logged: 11:52 slow kernel"), SAME),
        (record("supported"), failed("no tile"), OTHER),
        (record("blocked"), record("blocked"), OTHER),
    ],
)
def test_outcome_of_a_second_run(then, now, like):
    assert outcome_of(then, now) is like


def document(axes=None, **engine):
    return {"axes": AXES | (axes or {}), "engine": engine}


def kept(whole, outcome, cells=()):
    """The names that matter, and how many builds it took."""
    evidence, tried = settings.KnownOutcomes(failed("x"), whole, cells), []

    def run(chosen):
        tried.append(chosen)
        return outcome({each.path[-1] for each in chosen})

    return {each.path[-1] for each in settings.needed_settings(settings.settings_of(whole), evidence, run)}, len(tried)


@pytest.mark.parametrize("needed", [set(each) for size in range(3) for each in itertools.combinations("abcdef", size)])
def test_six_settings_take_six_builds(needed):
    whole = document(**dict.fromkeys("abcdef", 1))
    assert kept(whole, lambda chosen: SAME if needed <= chosen else HEALTHY) == (needed, 6)


def test_many_settings_go_in_groups():
    whole = document(**{f"s{number}": 1 for number in range(32)})
    assert kept(whole, lambda chosen: SAME if "s20" in chosen else HEALTHY) == ({"s20"}, 9)


def test_a_setting_that_another_needs_goes_after_it():
    assert kept(document(a=1, b=1), lambda chosen: OTHER if chosen == {"b"} else SAME)[0] == set()


def test_a_healthy_cell_saves_its_build_only_if_it_has_the_plainest_value():
    def cell(**engine):
        return record("supported", id="other", settings=document(**engine))

    whole = document(a=1, b=1)
    for cells, builds in (([cell(b=1)], 1), ([cell(a=2, b=1)], 2), ([cell(b=1).model_copy(update={"flaky": True})], 2)):
        assert kept(whole, lambda chosen: SAME if "a" in chosen else HEALTHY, cells) == ({"a"}, builds)


def test_each_setting_has_its_plainest():
    drafter = {"method": "ngram", "num_speculative_tokens": 3}
    modes = {"backend": "FLASH_ATTN", "cudagraph_mode": "FULL", "compilation_mode": "auto"}
    whole = document(modes, speculative_config=drafter, compilation_config={"a": 1, "b": [2]})
    whole |= {"env": {"PYTHONPATH": "p", "X": "1"}, "entrypoint": "server", "model": "m"}
    assert list(map(str, settings.settings_of(whole))) == [
        "cudagraph_mode=FULL",
        "compilation_mode=auto",
        "backend=FLASH_ATTN",
        "entrypoint=server",
        'speculative_config={"method": "ngram", "num_speculative_tokens": 3}',
        "compilation_config.a=1",
        "compilation_config.b=[2]",
        "X=1",
    ]
    assert settings.with_only(whole, ()) == {"axes": AXES, "env": {"PYTHONPATH": "p"}, "model": "m"}


def test_a_mode_that_came_to_nothing_stays_so():
    left = document({"cudagraph_mode": "auto", "compilation_mode": "auto"})
    ran = {"cudagraph_mode": "NONE", "compilation_mode": "VLLM_COMPILE"}
    assert settings.with_explicit_modes(record("crashed", settings=left, effective=ran))["axes"] == AXES | {
        "compilation_mode": "auto"
    }
    assert (
        settings.with_explicit_modes(record("crashed", settings=left, arguments={"enforce_eager": True}))["axes"]
        == AXES
    )


@pytest.mark.parametrize(
    ("pythons", "good", "bad", "runs"),
    [("gggggbbb", 4, 5, 3), ("gg?bb", 1, 3, 3), ("ggg", 2, None, 2), ("bb", None, 0, 2), ("??", None, None, 2)],
)
def test_the_first_bad_interpreter(pythons, good, bad, runs):
    tried = []
    found = recheck.boundary(
        len(pythons), lambda n: tried.append(n) or {"g": HEALTHY, "b": SAME, "?": OTHER}[pythons[n]]
    )
    assert (found.last_good, found.first_bad, len(tried)) == (good, bad, runs)


def test_the_first_layer_beyond_its_own_noise_is_named():
    noisy = LayerError("layers.0.mlp", [(0, 0.09)], noise=0.02)
    faulty = LayerError("layers.1.self_attn", [(0, 0.001), (3, 0.5)], noise=0)
    said = layers.describe_first_difference([noisy, faulty, LayerError("norm", [(0, 9)], 0)])
    assert "is `layers.1.self_attn`. At position 3 its output is off by 50.0%" in said
    assert layers.describe_first_difference([noisy]).startswith("No module up to `layers.0.mlp` departs")


@pytest.mark.parametrize(
    ("wanted", "found"),
    [("a=1", "a=1"), ("=12", "a=12"), ("m::a=1", "a=1"), ("matrices/m.yaml::a=1", "a=1"), ("A=12", "a=12")],
)
def test_a_case_is_found_by_any_part_that_only_it_has(tmp_path, wanted, found):
    store.save(builders.run(record("crashed", id="a=1"), record("crashed", id="a=12")), tmp_path)
    assert stored_case.find(tmp_path, wanted).record.id == found
    with pytest.raises(UserError, match="2 cases have 'a=' in their ids:\n  m::a=1\n  m::a=12"):
        stored_case.find(tmp_path, "a=")


def test_a_script_outside_the_results_folder_is_not_read(tmp_path):
    (tmp_path / "private.py").touch()
    assert (
        stored_case.StoredCase(record("crashed", reproducer="../private.py"), None, tmp_path / "out").script() is None
    )


@pytest.mark.parametrize("text", ["a ${X} b", "$HOME", "a\N{NO-BREAK SPACE}b", "0,1", "0123", "no"])
def test_the_matrix_of_a_bug_report_loads_with_the_text_that_the_case_had(tmp_path, text):
    bug_report.write(tmp_path, failed("x"), {"axes": AXES, "env": {"X": text}}, None, [], None)
    assert loader.load(tmp_path / bug_report.MATRIX).cases[0].as_written()["env"] == {"X": text}
