import pytest

from harness.cli import main
from harness.matrix import loader
from harness.matrix.cases import expand
from harness.matrix.yaml_file import source
from harness.matrix.yaml_file.source import MatrixError

CLEAN = """\
env: {SWITCH: "1"}
axes:
  device: [cpu, npu]
  backend: [auto, FA2, FlashInfer]
  cudagraph_mode: [NONE, FULL]
  compilation_mode: [NONE, VLLM_COMPILE]
  dtype: [bfloat16]
exclude: []
expect:
  - when: {device: [npu], compilation_mode: [VLLM_COMPILE]}
    status: fallback
    effective: {cudagraph_mode: NONE}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "m.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return loader.load(path)

    return load


def meaning(matrix):
    return {case.id: (case.axes, case.settings(), [rule.effective for rule in case.rules()]) for case in matrix.cases}


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.lower().replace("switch", "SWITCH"),
        CLEAN.upper(),
        CLEAN.replace("[bfloat16]", "BFloat16").replace("[npu]", "npu"),
        CLEAN.replace("npu", "Ascend"),
        CLEAN.replace("exclude: []", "exclude:"),
        CLEAN.replace("exclude: []", "exclude:\n  -\ninclude:\nrequires:"),
        CLEAN.replace("[NONE, VLLM_COMPILE]", "[0, 3]"),
        CLEAN.replace("[NONE, VLLM_COMPILE]", "[no_compilation, PIECEWISE]").replace("[VLLM_COMPILE]", "'3'"),
        CLEAN.replace('"1"', "1"),
        CLEAN.replace("  dtype: [bfloat16]\n", "").replace("axes:\n", "axes:\n  dtype: bfloat16\n"),
        f"---\n{CLEAN}---\n",
    ],
)
def test_a_matrix_as_people_type_it_means_the_same(load, typed):
    assert meaning(load(typed)) == meaning(load(CLEAN))


def test_ids_have_backend_and_modes_first_and_the_device_last(load):
    cases = load(CLEAN).cases
    assert len(cases) == 24
    assert cases[7].id == "backend=FA2-cudagraph_mode=FULL-compilation_mode=VLLM_COMPILE-dtype=bfloat16-device=cpu"


def test_labels_that_differ_only_in_odd_characters_keep_apart(load):
    ids = [case.id for case in load("axes: {device: cpu, v: {'a::b': , 'a[b': , 'a b': , a_b: }}").cases]
    assert len(set(ids)) == 4
    assert not set("".join(ids)) & set(":[ ")


def test_variables_keep_the_text_that_was_typed(load):
    env = load("axes: {device: cpu}\nenv: {A: on, B: 010, C: 1.10, D: True, E: '', F: }").cases[0].settings().env
    assert env == {"A": "on", "B": "010", "C": "1.10", "D": "True", "E": "", "F": None}


def test_settings_are_laid_over_one_another(load):
    matrix = load("""
        engine: {max_model_len: 64, attention_config: {x: 1}}
        timeouts: {build: 5, generate: 6}
        axes:
          device: cuda
          backend: FA3
          enable_prefix_caching: [off]
          v: {a: {engine: {max_model_len: 32}, timeouts: {build: 7}, requires: {packages: [x]}}}
    """)
    settings = matrix.cases[0].settings()
    attention = {"x": 1, "flash_attn_version": 3, "flash_attn_max_num_splits_for_cuda_graph": 16}
    assert settings.engine == {"max_model_len": 32, "attention_config": attention, "enable_prefix_caching": False}
    assert (settings.timeouts.build, settings.timeouts.generate) == (7, 6)
    assert (settings.requires.capability, settings.requires.device) == ("==9.0.*", ["cuda"])
    assert matrix.cases[0].modes(settings.engine)["backend"] == "FLASH_ATTN"
    assert matrix.packages() == {"x"}


def test_modes_in_engine_arguments_are_requests_too(load):
    case = load(
        "axes: {device: cpu, backend: auto}\nengine: {compilation_config: {level: 3, cudagraph_mode: full}}"
    ).cases[0]
    assert case.modes(case.settings().engine) == {
        "backend": "auto",
        "cudagraph_mode": "FULL",
        "compilation_mode": "VLLM_COMPILE",
    }


def test_include_comes_after_exclude(load):
    matrix = load("""
        axes: {device: [cpu, cuda], cudagraph_mode: [NONE, FULL]}
        exclude: {device: cuda}
        include:
          - {device: cuda, cudagraph_mode: [FULL, PIECEWISE], env: {A: b}}
          - {device: cpu, cudagraph_mode: NONE}
    """)
    assert [(case.id, case.settings().env) for case in matrix.cases] == [
        ("cudagraph_mode=NONE-device=cpu", {}),
        ("cudagraph_mode=FULL-device=cpu", {}),
        ("cudagraph_mode=FULL-device=cuda", {"A": "b"}),
        ("cudagraph_mode=PIECEWISE-device=cuda", {"A": "b"}),
    ]


@pytest.mark.parametrize(
    ("installed", "status"),
    [("0.11.1.dev0+gb8b302cde.cpu", "crashed"), ("0.32.0", "fallback"), ("odd", "fallback"), (None, "fallback")],
)
def test_the_last_rule_that_holds_for_the_version_wins(load, installed, status):
    case = load("""
        axes: {device: cpu}
        expect: [{status: supported}, {status: fallback}, {status: crashed, versions: {vllm: 0.11}}]
    """).cases[0]
    assert case.rule({"vllm": installed} if installed else {}).status == status


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("exclude:", "exlude:", 8, "did you mean 'exclude'"),
        ("  cudagraph_mode:", "  cudagraph_mod:", 5, "did you mean 'cudagraph_mode'"),
        ("  dtype:", "  dtpye:", 7, "did you mean 'dtype'"),
        ("  device: [cpu, npu]", "  devices: [cpu, npu]", 3, "did you mean 'device'"),
        ("  device: [cpu, npu]\n", "", 2, "needs 'device'"),
        ("[NONE, FULL]", "\n    - NONE\n    - FUL", 7, "did you mean 'FULL'"),
        ("[NONE, FULL]", "[NONE, none]", 5, "'NONE' twice"),
        ("[NONE, FULL]", "[]", 5, "has no values"),
        ("[NONE, VLLM_COMPILE]", "[4]", 6, "unknown compilation_mode"),
        ("FA2,", "FLASH_ATN,", 4, "did you mean 'FLASH_ATTN'"),
        ("[cpu, npu]", "[cpu, cdua]", 3, "did you mean 'cuda'"),
        ("exclude: []", "env: {}", 8, "given twice; the first is on line 1"),
        ("exclude: []", "ENV: {}", 8, "given twice"),
        ("exclude: []", "engine: {max_model_lenn: 5}", 8, "did you mean 'max_model_len'"),
        ("exclude: []", "timeouts: {build: soon}", 8, "build: should be a valid number"),
        ("exclude: []", "requires: {packages: {vllm: '=>1'}}", 8, "not a version range"),
        ("exclude: []", "exclude:\n  - {device: cuda}", 9, "can match no case"),
        ("exclude: []", "exclude:\n  - {backnd: FA2}", 9, "did you mean 'backend'"),
        ("exclude: []", "exclude: [{device: [cpu, npu]}]", 8, "leaves no case"),
        ("exclude: []", "exclude: [{device: npu}]", 10, "can match no case"),
        ("exclude: []", "include: [{backend: FA2}]", 8, "needs 'device'"),
        ("exclude: []", "include:\n  - device: cpu\n    timeouts: {biuld: 1}", 10, "did you mean 'build'"),
        ("exclude: []", "\tinclude: []", 8, "not tabs"),
        ("exclude: []", "description: !!python/name:os.system", 8, "is not supported"),
        ("status: fallback", "status: rejected", 11, "'rejected' needs 'error'"),
        ("status: fallback", "status: fallbak", 11, "did you mean 'fallback'"),
        ("status: fallback", "status: blocked", 11, "cannot be expected"),
        ("status: fallback", "status: rejected\n    error: {match: '('}", 12, "not a valid regular expression"),
        ("effective: {cudagraph_mode: NONE}", "effective: {cudagraph_mode: NOEN}", 12, "did you mean 'NONE'"),
        ("  dtype: [bfloat16]", "  v:\n    a:\n      enigne: {}", 9, "did you mean 'engine'"),
        (CLEAN, "", 1, "'axes' is missing"),
        (CLEAN, "- a", 1, "should be a mapping"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(load, old, new, line, words):
    with pytest.raises(MatrixError) as caught:
        load(CLEAN.replace(old, new))
    assert f"m.yaml:{line}: " in str(caught.value)
    assert words in str(caught.value)


BOMB = "engine:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 28)
)
CHAIN = "engine:\n  a0: &a0 [x]\n" + "".join(f"  a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))
LONG_ALIASES = f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 99}]"
HUGE = "axes:\n  device: cpu\n" + "".join(f"  feature{n}: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * (source.MAX_BYTES + 1), "4 MiB"),
        ("a: " + "[" * 100_000, "nesting"),
        ("a: " + "[" * 40 + "]" * 40, "32 levels"),
        (CHAIN, "32 levels"),
        (BOMB, "500,000 keys and values"),
        (LONG_ALIASES, "characters"),
        ("a: &a [*a]", "no finished anchor"),
        (HUGE, f"over the limit of {expand.MAX_CASES:,}"),
        ("axes: {device: cpu}\ninclude:\n - " + HUGE[8:].replace("\n  ", "\n   "), "cases are over the limit"),
        (b"description: caf\xe9\n", "not UTF-8"),
    ],
    ids=lambda value: value[:12],
)
def test_input_past_a_limit_is_refused(load, text, words):
    with pytest.raises(MatrixError, match=words):
        load(text)


def test_the_shipped_matrix_has_every_row_of_vllms_own_test():
    cases = loader.load(loader.shipped() / "cudagraph_modes.yaml").cases
    rows = {
        tuple(case.axes[axis] for axis in ("device", "backend", "cudagraph_mode", "compilation_mode")) for case in cases
    }
    graphs = ("NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE")
    ten = {
        (*base, graph, mode)
        for base in (("cuda", "FA2"), ("rocm", "RocmAttn"), ("cpu", "auto"))
        for graph in graphs
        for mode in ("NONE", "VLLM_COMPILE")
    }
    others = (("cuda", "FA3"), ("cuda", "FlashInfer"), ("rocm", "TritonAttn"))
    assert rows == ten | {(*base, graph, "VLLM_COMPILE") for base in others for graph in ("FULL", "FULL_AND_PIECEWISE")}


def test_list_shows_what_each_case_expects(capsys):
    assert main(["list", str(loader.shipped() / "smoke.yaml"), "--device", "CPU"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].endswith("cudagraph_mode=NONE-compilation_mode=NONE-device=cpu  expects supported or fallback")
    assert "expects fallback (cudagraph_mode=NONE)" in lines[2]
    assert lines[-1] == "3 cases"


def test_list_warns_once_of_each_rule_that_names_no_fallback(load, capsys):
    rules = "  - {when: {device: cpu}, status: fallback}\n  - {status: fallback, fallbacks: default pool}\n"
    path = load(CLEAN + rules).path
    assert main(["list", str(path)]) == 0
    output = capsys.readouterr()
    (warning,) = output.err.splitlines()
    assert warning.startswith(f"warning: {path}: expect rule 2 names no fallback")
    assert "expects fallback (default pool)" in output.out
    main(["list", str(path), "--device", "npu"])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{status: supported, fallbacks: pool}", "only a 'fallback' rule lists"),
        ("{status: fallback, fallbacks: '('}", "not a valid regular expression"),
    ],
)
def test_fallbacks_that_cannot_hold_are_refused(load, rule, words):
    with pytest.raises(MatrixError, match=words):
        load(f"{CLEAN}  - {rule}\n")


def test_init_copies_every_shipped_matrix_and_keeps_edits(tmp_path):
    (tmp_path / "matrices").mkdir()
    (tmp_path / "matrices/smoke.yaml").write_text("axes: {device: cpu}")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "matrices/smoke.yaml").read_text() == "axes: {device: cpu}"
    copied = [loader.load(path).name for path in loader.find([tmp_path])]
    assert copied == [path.stem for path in loader.find([loader.shipped()])]
