"""A matrix's `checks`, `workload.prompts` and `entrypoint`, as they load."""

import pytest

import harness

SOURCE = "def first(llm):\n    assert llm\n"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)

    def cases(text):
        (tmp_path / "m.yaml").write_text(text)
        return harness.load_matrix(tmp_path / "m.yaml").cases

    return cases


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("absent.py:first", r"cannot read the check's file .*absent\.py: No such file"),
        ("mine.py:frist", r"mine\.py: unknown check 'frist'.*'first'"),
        ("mine.py", r"'mine\.py' does not name a check"),
        ("m.yaml:first", r"m\.yaml is not valid Python"),
    ],
)
@pytest.mark.parametrize(
    "text",
    [
        "axes: {device: cpu}\nchecks:\n  - mine.py:first\n  - CHECK",
        "axes:\n  device: cpu\n  v:\n    a: {checks: ['CHECK']}",
        "axes: {device: cpu}\ninclude:\n  - device: cuda\n    checks: CHECK",
    ],
)
def test_a_check_that_cannot_be_found_is_a_bad_matrix_with_its_line(load, text, check, words):
    with pytest.raises(harness.UserError, match=rf"m\.yaml:4: .*{words}"):
        load(text.replace("CHECK", check))


def test_a_check_is_found_without_running_its_file_and_may_be_named_as_pytest_would(load, tmp_path):
    (tmp_path / "mine.py").write_text("import absent_package\ntry:\n    from x import y as first\nfinally:\n    pass\n")
    (case,) = load("axes: {device: cpu}\nchecks: mine.py::first")
    assert case.settings().checks == ["mine.py:first"]


def test_an_edited_check_changes_the_definition_of_only_the_cases_that_run_it(load, tmp_path):
    def definitions():
        return [case.definition() for case in load("axes: {device: cpu, v: {a: {checks: 'mine.py:first'}, b: {}}}")]

    before = definitions()
    assert definitions() == before
    (tmp_path / "mine.py").write_text(SOURCE.replace("llm\n", "not llm\n"))
    assert [old == new for old, new in zip(before, definitions(), strict=True)] == [False, True]


def test_an_empty_prompt_is_a_bad_matrix(load):
    with pytest.raises(harness.UserError, match=r"m\.yaml:2: .*prompts"):
        load("axes: {device: cpu}\nworkload: {prompts: [Ours, '']}")


def test_the_entrypoint_axis_takes_any_letter_case(load):
    cases = load("axes: {device: cpu, entrypoint: [Offline, SERVER]}")
    assert [(case.axes["entrypoint"], case.settings().entrypoint, case.settings().engine) for case in cases] == [
        ("offline", "offline", {}),
        ("server", "server", {}),
    ]


def test_a_misspelt_entrypoint_is_a_bad_matrix(load):
    with pytest.raises(harness.UserError, match=r"m\.yaml:1: .*unknown entrypoint 'sever'.*'server'"):
        load("axes: {device: cpu, entrypoint: [sever]}")


@pytest.mark.parametrize("axis", ["entrypoint", "checks"])
def test_a_mapping_axis_with_the_name_of_a_setting_is_labelled_variants_as_released(load, axis):
    variants = "{Server: {}, other: {engine: {seed: 1}}}"
    cases = load(f"axes: {{device: cpu, {axis}: {variants}}}\ninclude: [{{device: cuda, {axis}: Server}}]")
    found = [(case.device, case.axes[axis], case.settings().engine) for case in cases]
    assert found == [("cpu", "Server", {}), ("cpu", "other", {"seed": 1}), ("cuda", "Server", {})]
    assert [(case.settings().entrypoint, case.settings().checks) for case in cases] == [("offline", [])] * 3


def test_a_check_that_was_replaced_proves_no_argument(load, tmp_path):
    (tmp_path / "other.py").write_text(SOURCE)
    cases = load(
        "checks: mine.py:first\nprove: {arguments: fuse}\naxes:\n  device: cpu\n  v:\n    kept: {}\n"
        "    joined: {checks: [other.py:first, mine.py:first]}\n    replaced: {checks: other.py:first}\n"
    )
    assert [case.settings().prove.arguments for case in cases] == [["fuse"], ["fuse"], []]
