"""Every mistake of a file at once, with none that only follows from another."""

import re
from pathlib import Path

import pytest

from harness.matrix import loader
from harness.matrix.yaml_file import source
from tests.commands import command

CLEAN = """\
description: \u201cProse\u201d may have any quotes
engine:
  max-model-len: 1K
  seed: 1
  enable_prefix_caching: true
timeouts: {build: 5, generate: 6}
devices:
  acme: {platform: cpu}
axes:
  device: [cpu, acme]
  cudagraph_mode: [NONE, FULL]
  dtype: [float16, bfloat16]
  v:
    a: {engine: {max_num_seqs: 4}}
    b: {workload: {shrink: false}}
exclude:
  - {device: acme, cudagraph_mode: FULL}
include:
  - {device: acme, cudagraph_mode: PIECEWISE, env: {A: b}}
expect:
  - when: {cudagraph_mode: FULL, dtype: float16, v: a}
    status: fallback
  - when: {cudagraph_mode: PIECEWISE}
    status: rejected
    error: {match: piecewise}
"""
# Each is on a line of its own: what is typed in place of what, and the words of its one message.
MISTAKES = [
    ("description:", "descripton:", "did you mean 'description'"),
    ("1K", "1.5K", "did you mean '1.5k'"),
    ("seed: 1", "seed: \u201c1\u201d", "curly quotes"),
    ("prefix_caching", "prefix_cashing", "did you mean 'enable_prefix_caching'"),
    ("build: 5", "build: soon", "should be a valid number"),
    ("platform:", "platfrom:", "did you mean 'platform'"),
    ("[NONE, FULL]", "[NONE, FUL]", "did you mean 'FULL'"),
    ("[float16, bfloat16]", "float16, bfloat16", "needs brackets, as in [float16, bfloat16]"),
    ("{max_num_seqs: 4}", "{max_num_seqs:4}", "a space must follow the colon after 'max_num_seqs'"),
    ("workload: {shrink: false}", "no-enable-lora: true", "goes under 'engine'"),
    ("- {device: acme, cudagraph_mode: FULL}", "- {device: acne, cudagraph_mode: FULL}", "did you mean 'acme'"),
    ("env: {A: b}", "timeouts: {biuld: 1}", "did you mean 'build'"),
    ("v: a}", "w: a}", "unknown axis 'w'"),
    ("status: fallback", "status: fallbak", "did you mean 'fallback'"),
    ("match: piecewise", "match: (", "not a valid regular expression"),
]


def reported(text):
    with pytest.raises(source.MatrixError) as caught:
        loader.from_source(source.parse(text.encode(), Path("/nowhere/m.yaml")))
    return [re.fullmatch(r"/nowhere/m.yaml:?(\d*): (.*)", line).groups() for line in str(caught.value).splitlines()]


@pytest.mark.parametrize("chosen", [*([each] for each in MISTAKES), MISTAKES], ids=lambda chosen: chosen[-1][1])
def test_each_mistake_has_one_message_at_its_line_alone_or_among_others(chosen):
    text = CLEAN
    for old, new, _ in chosen:
        text = text.replace(old, new)
    # Under a key that is not known to hold prose, curly quotes are a mistake of their own.
    text = text.replace("descripton: \u201cProse\u201d", "descripton: Prose")
    found = reported(text)
    assert [int(line) for line, _ in found] == [CLEAN[: CLEAN.index(old)].count("\n") + 1 for old, _, _ in chosen]
    assert [words for (_, message), (*_, words) in zip(found, chosen, strict=True) if words not in message] == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  cudagraph_mode: [", "  cudagraph_mod: [", "unknown axis 'cudagraph_mod'"),
        ("[cpu, acme]", "[cpu, acne]", "unknown device 'acne'"),
        ("include:", "inclde:", "did you mean 'include'"),
        ("exclude:", "exlude:", "did you mean 'exclude'"),
        ("devices:", "devics:", "did you mean 'devices'"),
        ("mode: PIECEWISE, env", "mode: PIECEWIZE, env", "did you mean 'PIECEWISE'"),
        ("{device: acme, cudagraph_mode: PIECEWISE", "{cudagraph_mode: PIECEWISE", "needs 'device'"),
        ("dtype: float16, v", "dtype: float16, bfloat16, v", "'bfloat16' has no value; if it belongs to a list"),
        ("{max_num_seqs: 4}", "{dtype: float16, bfloat16}", "'bfloat16' has no value"),
        ("[cpu, acme]", "cpu,acme", "needs brackets"),
        ("{max_num_seqs: 4}", "{\u201cmax_num_seqs\u201d: 4}", "curly quotes"),
        ("seed: 1", 'hf-overrides: \u2018{"a": 1}\u2019', "curly quotes"),
        ("seed: 1", "seed:\u00a01", "a no-break space"),
        ("seed: 1", "seed: 1\u00a0", "a no-break space"),
        ("description:", "```yaml\ndescription:", "Markdown's fence"),
        ("seed: 1", "seed:1", "a space must follow the colon after 'seed'"),
        ("max-model-len: 1K", "max-model-len:1K", "a space must follow the colon after 'max-model-len'"),
        ("{max_num_seqs: 4}", "max_num_seqs:4", "a space must follow the colon"),
        ("seed: 1", "max-model-len: 2", "given twice; the first is on line 3"),
    ],
)
def test_a_mistake_that_others_would_follow_from_is_told_alone(old, new, words):
    ((_, message),) = reported(CLEAN.replace(old, new))
    assert words in message


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "axes: {device: cpu, v: {a, b}}\nrequires: {packages: {vllm: '>=1', ray}}\nengine: {quantization: null}",
        "axes:\n  device: cpu\n  tokenizer: 'a, b'\n  device_ids: 0,1\nenv:\n  A: 0, 1\n  B: a:b",
        "axes: {device: cpu}\nworkload: {prompts: [\u201cHi\u201d]}\nmodel: '\u201cx'",
    ],
)
def test_what_only_looks_like_a_typo_is_taken(tmp_path, text):
    (path := tmp_path / "m.yaml").write_text(text)
    assert loader.load(path).cases


def test_past_a_hundred_mistakes_the_rest_are_not_looked_for():
    found = reported("axes: {device: cpu}\nexpect:\n" + "  - {when: {device: npu}, status: crashed}\n" * 300)
    assert (len(found), found[99][0], found[-1]) == (101, "102", ("", "it has more mistakes than these"))


@pytest.mark.parametrize("name", [["doctor"], ["devices"], ["init", "--discover"]])
def test_a_command_refuses_a_second_interpreter(name):
    code, output = command(*name, "--matrix-python", "old", "--matrix-python=new")
    assert (code, "--matrix-python: given twice, as old and as new" in output) == (2, True)


def test_pytest_refuses_a_second_interpreter_and_takes_the_same_one_twice(project):
    project.matrix(axes={"device": "cpu"})
    run = project.run("--matrix-python=old", "--matrix-python=new")
    assert (run.code, "given twice, as old and as new" in run.output) == (4, True)
    assert project.run("--collect-only", "--matrix-python=old", "--matrix-python=old").code == 0
