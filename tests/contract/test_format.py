"""Contract matrices as they load."""

import pytest

from harness.matrix import loader
from harness.matrix.yaml_file.source import MatrixError
from harness.run.recording.records import blank

CALL = "call: {target: a:f}"
CHECK = "check: {values: {result: 1}}"


def load(tmp_path, variant, rest=""):
    """The variant starts on line 6."""
    path = tmp_path / "m.yaml"
    lines = "".join(f"      {line}\n" for line in variant)
    path.write_text(f"contract: true\naxes:\n  device: [vacc]\n  v:\n    one:\n{lines}{rest}")
    return loader.load(path)


@pytest.mark.parametrize(
    ("variant", "line", "message"),
    [
        (["check: {env: {A: b}}", "stage: generate"], 7, "no hardware to generate on"),
        ([CALL, CHECK, "stage: config"], 8, "the stage is 'call' for a case with a 'call' block"),
        (["stage: call", "contract: false"], 6, "the stage is 'call' for a case with a 'call' block"),
        (["contract: false", "stubs: {a: {}}"], 7, "'stubs' needs 'contract: true'"),
        ([CALL], 5, "checks nothing"),
        (["engine: {seed: 1}"], 5, "checks nothing"),
        ([CHECK, "call: {args: [1]}"], 7, "needs 'target'"),
        ([CHECK, "call: {target: a.f}"], 7, "names nothing"),
        ([CHECK, "call: {target: a:f, args: [$confg]}"], 7, "did you mean 'config'"),
        ([CHECK, "call: {target: a:f, args: [$result]}"], 7, "unknown name 'result'"),
        ([CALL, "check: {values: {reslt.x: 1}}"], 7, "did you mean 'result'"),
        ([CHECK], 6, "unknown name 'result'"),
        ([CALL, CHECK, "prepare: {config: {target: a:f}}"], 8, "cannot name a value"),
        ([CALL, CHECK, "prepare: {x: {target: a:f}}", "then: {x: {target: a:f}}"], 9, "given twice"),
        ([CALL, CHECK, "assign: {a:b: 1}"], 8, "replace it under 'stubs'"),
        ([CALL, CHECK, "stubs: {a: {returns: 1}}"], 8, "is a module"),
        ([CALL, CHECK, "stubs: {a:b: {returns: 1, raises: {type: OSError}}}"], 8, "at once"),
        ([CALL, "check: {logs: {level: warn}}"], 7, "did you mean 'warning'"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, variant, line, message):
    with pytest.raises(MatrixError, match=rf"m\.yaml:{line}: .*{message}"):
        load(tmp_path, variant)


def test_a_refusal_is_check_enough_only_if_it_is_expected_of_every_version(tmp_path):
    rule = "expect:\n  - {status: rejected, error: {type: ValueError}"
    assert load(tmp_path, [CALL], rule + "}").cases
    with pytest.raises(MatrixError, match="checks nothing"):
        load(tmp_path, [CALL], rule + ", versions: {a: '1'}}")


@pytest.mark.parametrize(("variant", "stage"), [([CALL, CHECK], "call"), (["check: {env: {A: b}}"], "config")])
def test_the_stage_follows_from_the_call(tmp_path, variant, stage):
    (case,) = load(tmp_path, variant).cases
    assert case.settings().stage == blank(case).stage == stage


def test_null_survives_the_merge(tmp_path):
    variant = ["call: {kwargs: {x: null}}", "check: {values: {result: null}}", "late: {stubs: {a:b: {value: null}}}"]
    (case,) = load(tmp_path, variant, "call: {target: a:f, kwargs: {x: 1, y: 2}}\nstubs: {c: }").cases
    given = case.settings().as_written()
    assert given["call"] == {"target": "$a:f", "kwargs": {"x": None, "y": 2}}
    assert (given["check"], given["late"]) == ({"values": {"result": None}}, {"stubs": {"a:b": {"value": None}}})
    assert blank(case).stubs == ["c", "a:b"]
