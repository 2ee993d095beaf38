import io
import itertools
import random
import re
from pathlib import Path

import pytest

from harness.matrix import loader
from harness.run.deciding.expectation import settle
from tests.report.builders import case, known, run, saved

AXES = "# My matrix, é\naxes:\n  device: [cuda]  # the only one\n  dtype: [float16, float32]\n"
RULE = "{when: {dtype: float32}, status: supported}"
HALF, SINGLE = {"dtype": "float16"}, {"dtype": "float32"}
FILE = Path("matrices/m.yaml")
UNASKED = ("--yes", "--reason=bug #12: it's [known]")


@pytest.fixture
def accept(command, tmp_path):
    def call(text, *runs, options=UNASKED):
        FILE.parent.mkdir(exist_ok=True)
        if text is not None:
            FILE.write_bytes(text.encode())
        for number, results in enumerate(runs):
            saved(results, tmp_path / "runs" / str(number))
        return command("accept", "runs", *options)

    return call


def expected(vllm="0.32.0"):
    """Each case that has a rule, with the status that it expects."""
    rules = ((one.id, one.rule({"vllm": vllm})) for one in loader.load(FILE).cases)
    return {name: rule.status for name, rule in rules if rule}


LAYOUTS = {
    "no expect": AXES + "# the end\n",
    "no last newline": AXES.rstrip(),
    "document markers": f"---\n{AXES}...\n",
    "indented file": "  axes: {device: cuda, dtype: [float16, float32]}\n",
    "empty": f"expect:  # none yet\n{AXES}",
    "empty at the end": f"{AXES}Expect:",
    "empty list": f"expect: []  # none yet\n{AXES}",
    "list": f"expect:\n    - {RULE}  # first\n      # more on it\n\n# The axes\n{AXES}",
    "unindented list": f"expect:\n- status: supported\n  reason: |\n    - two\n    lines\n{AXES}",
    "flow list": f"{AXES}expect: [\n  {RULE},  # first\n]\n",
    "lone rule": f"expect:\n  when: {{dtype: float32}}\n  # why\n  status: supported  # first\n{AXES}",
    "lone flow rule": f"{AXES}expect: {RULE}\n",
    "json": '{"axes": {"device": ["cuda"], "dtype": ["float16", "float32"]}}',
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_every_character_of_the_file_stays(accept, text, windows):
    text = "\ufeff" + text.replace("\n", "\r\n") if windows else text
    code, output = accept(text, run(case("crashed", HALF), case(axes=SINGLE)))
    after = FILE.read_bytes().decode()
    assert code == 0, output
    assert expected()["dtype=float16-device=cuda"] == "crashed"
    assert loader.load(FILE).file.expect[-1].reason == "bug #12: it's [known]"
    remaining = iter(after)
    assert all(character in remaining for character in text.replace(" []", ""))
    assert after.count("\r\n") == (after.count("\n") if "\r" in text else 0)


def test_the_change_is_shown_and_a_reason_is_asked_for(accept, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\nno kernel for it\ny\n"))
    code, output = accept(AXES, run(case("rejected", HALF), case("fallback", SINGLE)), options=())
    added = [
        "",
        "expect:",
        "  - when: {device: cuda, dtype: float16}",
        "    status: rejected",
        "    error: {type: ValueError, match: head size 80 is not supported}",
        "    reason: no kernel for it",
        "  - when: {device: cuda, dtype: float32}",
        "    status: fallback",
        "    effective: {cudagraph_mode: NONE}",
    ]
    assert (code, FILE.read_text()) == (0, AXES + "\n".join(added) + "\n")
    assert output.index("\n+".join(added)) < output.index("Write this?")
    assert accept(None) == (0, "Nothing to accept.\n")


@pytest.mark.parametrize(
    ("answers", "options", "code"),
    [("why\nn\n", (), 1), ("", ("--yes",), 2), ("why\n", (), 2), ("", ("--dry-run",), 0)],
)
def test_nothing_is_written_without_a_reason_and_consent(accept, monkeypatch, answers, options, code):
    monkeypatch.setattr("sys.stdin", io.StringIO(answers))
    assert accept(AXES, run(case("crashed", HALF)), options=options)[0] == code
    assert FILE.read_text() == AXES


def test_blocked_is_never_accepted(accept):
    code, output = accept(AXES, run(case("blocked", HALF), case("timeout", SINGLE)))
    assert (code, "Not accepted: m::dtype=float16-device=cuda (blocked)" in output) == (1, True)
    assert expected() == {"dtype=float32-device=cuda": "timeout"}


@pytest.mark.parametrize("seed", range(10))
def test_rules_cover_the_observed_cases_and_no_other(accept, seed):
    dice = random.Random(seed)
    text = "axes:\n  device: [cpu, cuda]\n  seed: [1, 2, 3]\n  enforce_eager: [true, false]\n  v: {1e3: {}, oN: {}}\n"
    rows = itertools.product(("cpu", "cuda"), "123", ("true", "false"), ("1e3", "oN"))
    axes = [dict(zip(("device", "seed", "enforce_eager", "v"), row, strict=True)) for row in rows]
    cases = [case(dice.choice(["timeout", "timeout", "leaked", "supported", "skipped"]), one) for one in axes]
    observed = dice.sample(cases, 20)
    assert accept(text, run(*observed))[0] == 0
    assert expected() == {one.id: one.status for one in observed if one.outcome == "failed"}
    assert len(loader.load(FILE).file.expect) < len(expected())


def test_an_included_case_that_no_rule_can_single_out_is_refused(accept):
    code, output = accept(AXES + "include: [{device: cuda}]\n", run(case("timeout")))
    assert (code, "give it a label on every axis" in output, expected()) == (1, True, {})


def test_versions_that_disagree_get_a_rule_each(accept):
    assert accept(AXES, run(case("timeout", HALF), vllm="0.11.0+cpu"), run(case(axes=HALF)))[0] == 0
    assert (list(expected("0.11.0+cpu").values()), expected()) == (["timeout"], {})


def test_hardware_that_disagrees_is_refused(accept):
    code, output = accept(AXES, run(case("timeout", HALF), gpu="A100"), run(case(axes=HALF)))
    assert (code, "it was also supported with" in output, expected()) == (1, True, {})


def test_a_rule_for_other_versions_keeps_holding(accept):
    accept(AXES + "expect: {versions: {vllm: <0.12}, status: leaked}\n", run(case("timeout", HALF)))
    assert (set(expected("0.11.0").values()), set(expected().values())) == ({"leaked"}, {"timeout"})


def test_a_fixed_failure_is_expected_to_work_again(accept):
    accept(AXES + "expect: {status: timeout}\n", run(case(axes=HALF, outcome="failed"), known("timeout", SINGLE)))
    assert list(expected().values()) == ["supported", "timeout"]


FIXED = case(axes=HALF, outcome="failed")
GONE = "{when: {dtype: float16}, status: timeout, reason: a-b}"
BLOCK = "  - when: {dtype: float16}  # goes\n    status: timeout\n    reason: |\n      - a\n    # goes too\n"
REMOVALS = {
    "first": (f"expect:\n{BLOCK}  # stays\n  - {RULE}\n", f"expect:\n  # stays\n  - {RULE}\n"),
    "last": (
        f"expect:\n  -\n  - {RULE}  # stays\n{BLOCK}\n# stays\n",
        f"expect:\n  -\n  - {RULE}  # stays\n\n# stays\n",
    ),
    "only": (f"expect:\n- {GONE}", "expect:\n"),
    "lone": (f"expect: {GONE}\n", "expect: \n"),
    "lone block": ("expect:\n  when: {dtype: float16}\n  status: timeout\n", "expect:\n  \n"),
    "first in brackets": (f"expect: [{GONE}, {RULE}]", f"expect: [{RULE}]"),
    "last in brackets": (f"expect: [{RULE}, {GONE}]", f"expect: [{RULE}]"),
    "only in brackets": (f"expect: [{GONE},]", "expect: []"),
    "after a comment": (f"expect: [\n  {RULE},  # stays\n  {GONE},\n]", f"expect: [\n  {RULE},  # stays\n  \n]"),
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(("before", "after"), REMOVALS.values(), ids=REMOVALS)
def test_the_rule_of_a_failure_that_is_gone_is_removed_and_nothing_else(accept, before, after, windows):
    def saved_as(text):
        return "\ufeff" + (AXES + text).replace("\n", "\r\n") if windows else AXES + text

    code, output = accept(saved_as(before), run(FIXED))
    assert (code, FILE.read_bytes().decode()) == (0, saved_as(after)), output


def test_a_failure_that_comes_and_goes_leaves_no_pile_of_rules(accept):
    accept(AXES, run(case("timeout", HALF), case("timeout", SINGLE)))
    nights = [
        ("supported", "timeout", 2),
        ("leaked", "timeout", 3),
        ("supported", "leaked", 2),
        ("supported", "supported", 1),
    ]
    for half, single, rules in nights:
        assert accept(None, run(case(half, HALF, outcome="failed"), case(single, SINGLE, outcome="failed")))[0] == 0
        statuses = [(one.rule({}) and one.rule({}).status) or "supported" for one in loader.load(FILE).cases]
        assert (statuses, len(loader.load(FILE).file.expect)) == ([half, single], rules)


@pytest.mark.parametrize(
    ("rules", "statuses"),
    [
        ("{when: {dtype: float16}, status: timeout, versions: {vllm: ==0.32.0}}", []),
        ("{when: {dtype: float16}, status: timeout, versions: {vllm: <0.33}}", ["timeout", "supported"]),
        ("{status: timeout}", ["timeout", "supported"]),
        (f"{{status: leaked}}, {GONE}", ["leaked", "supported"]),
        (f"&gone {GONE}, {{<<: *gone, when: {{dtype: float32}}}}", ["timeout", "timeout", "supported"]),
    ],
)
def test_a_rule_stays_while_another_case_version_or_rule_may_need_it(accept, rules, statuses):
    assert accept(f"{AXES}expect: [{rules}]", run(FIXED))[0] == 0
    assert [rule.status for rule in loader.load(FILE).file.expect] == statuses


def test_a_matrix_with_checks_and_a_shared_device_is_edited_in_its_place(accept):
    FILE.parent.mkdir()
    FILE.with_name("own.py").write_text("def check(llm): ...")
    FILE.with_name("devices.yaml").write_text("devices: {acme: }")
    assert accept(AXES.replace("[cuda]", "[cuda, acme]") + "checks: own.py:check\n", run(case("timeout", HALF)))[0] == 0
    assert expected() == {"dtype=float16-device=cuda": "timeout"}


def test_an_error_matches_again_with_other_addresses_but_not_another_error(accept):
    cause = {"type": "OSError", "message": "read (x[0]) at 0x7f31 took 1.25 s: 'a'\nmore", "phase": "generate"}
    accept(AXES, run(case("crashed", HALF, cause=cause)))
    pattern = loader.load(FILE).file.expect[0].error.match
    assert re.search(pattern, "read (x[0]) at 0xffe0 took 30.5 s: 'a'")
    assert not re.search(pattern, "read (x[1]) at 0x7f31 took 1.25 s: 'a'")


def refusal(words):
    message = f"1 validation error for ModelConfig\n  Value error, {words} [type=value_error, input_value=()]\n more"
    return case("rejected", HALF, cause={"type": "ValidationError", "message": message, "phase": "config"})


@pytest.mark.parametrize(
    ("seen", "other"),
    [
        *((case(status, HALF), case(axes=HALF)) for status in ("crashed", "wrong_output", "timeout", "leaked")),
        (case("fallback", HALF), case("fallback", HALF, effective={"cudagraph_mode": "PIECEWISE"})),
        (refusal("no float16 (yet)"), refusal("no such model")),
    ],
)
def test_the_accepted_result_is_then_green_and_another_is_not(accept, seen, other):
    assert accept(AXES, run(seen))[0] == 0
    rule = loader.load(FILE).cases[0].rule({})
    for record in (seen, other):
        settle(record, rule, strict=True)
    assert (seen.outcome in ("passed", "xfailed"), other.outcome) == (True, "failed")


def fell_back(*lines, **fields):
    return case("fallback", HALF, fallbacks=["cudagraph_mode: FULL -> NONE", *lines], **fields)


def logged(pid, time, words):
    return f"logged: \x1b[1;36m(EngineCore pid={pid})\x1b[0;0m WARNING 03-01 {time} [eagle.py:{pid}] {words}"


@pytest.mark.parametrize(
    ("seen", "again", "other"),
    [
        (
            logged(7, "02:00:01", "drafter (MTP) runs eagerly: tokens=44."),
            logged(812, "23:59:10", "drafter (MTP) runs eagerly: tokens=8."),
            logged(7, "02:00:01", "sampler runs eagerly: tokens=44."),
        ),
        ("logged: 02:00:01 no pool\nat 0x7f31", "logged: 11:12:13 no pool\nat 0xffe0", "logged: 02:00:01 no graph"),
        ("logged: using FA2", "logged: using FA2", "logged: using FA3"),
        ("dispatch: decode ran eagerly", "dispatch: decode ran eagerly", "dispatch: decode ran eagerly when padded"),
    ],
)
def test_a_fallback_that_is_no_changed_value_is_listed_for_later_runs(accept, seen, again, other):
    assert accept(AXES, run(fell_back(seen)), run(fell_back(again), gpu="A100"))[0] == 0
    rule = loader.load(FILE).cases[0].rule({})
    records = [fell_back(seen), fell_back(again), fell_back(other), fell_back(seen, other), fell_back()]
    for record in records:
        settle(record, rule, strict=True)
    assert [record.outcome for record in records] == ["passed", "passed", "failed", "failed", "failed"]


@pytest.mark.parametrize(
    ("listed", "added"),
    [
        ("", 1),
        (", effective: {cudagraph_mode: NONE}", 1),
        (", effective: {cudagraph_mode: NONE}, fallbacks: pool", 0),
    ],
)
def test_a_rule_that_passed_only_without_strict_is_completed(accept, listed, added):
    text = f"{AXES}expect: {{status: fallback{listed}}}\n"
    FILE.parent.mkdir()
    FILE.write_text(text)
    record = fell_back("logged: no pool")
    settle(record, loader.load(FILE).cases[0].rule({}), strict=False)
    assert (record.outcome, accept(text, run(record))[0]) == ("passed", 0)
    matrix = loader.load(FILE)
    settle(record, matrix.cases[0].rule({}), strict=True)
    assert (record.outcome, len(matrix.file.expect)) == ("passed", 1 + added)


def test_a_file_that_cannot_be_edited_safely_is_left_alone(accept):
    text = AXES + "<<: {expect: {status: leaked}}\n"
    code, output = accept(text, run(case("timeout", HALF)))
    assert (code, "status: timeout" in output, FILE.read_text()) == (2, True, text)


def test_a_moved_matrix_is_named_and_keeps_its_link_and_mode(accept):
    moved = Path("real.txt")
    moved.write_text(AXES)
    moved.chmod(0o640)
    Path("m.yaml").symlink_to(moved)
    code, output = accept(None, run(case("timeout", HALF), case("leaked", SINGLE)))
    assert (code, "name its file with --matrix" in output) == (2, True)
    assert accept(None, options=(*UNASKED, "--matrix=m.yaml", "-k", "float16"))[0] == 0
    assert ("timeout" in moved.read_text(), "leaked" in moved.read_text()) == (True, False)
    assert moved.stat().st_mode & 0o777 == 0o640
