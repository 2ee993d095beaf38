import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.cli.schema import KINDS
from harness.matrix import loader
from harness.results import store
from harness.results.merge import merge
from harness.results.record import Results
from tests.release.test_results import lost
from tests.report.builders import case, run, week

ROOT = Path(__file__).parents[2]
SAMPLES = sorted(Path(__file__).with_name("samples").iterdir())
CPU = "axes: {device: cpu}\n"


def published(kind):
    return ROOT / "docs" / "schemas" / f"{kind}.schema.json"


def complaints(kind, data):
    schema = json.loads(published(kind).read_text())
    return [error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(data)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_published_schema_is_current(command, kind):
    code, text = command("schema", kind)
    jsonschema.Draft202012Validator.check_schema(json.loads(text))
    assert (code, text) == (0, published(kind).read_text()), "run: vllm-matrix schema --write docs/schemas"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_stored_sample_opens(command, sample):
    stored = json.loads(sample.read_text())
    assert complaints("results", stored) == []
    assert Results.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored
    assert lost(stored, store.load(sample).model_dump(mode="json")) == []
    assert command("report", sample, "--out=out")[0] == 0
    assert [one.status for one in store.load(Path("out")).cases] == [one["status"] for one in stored["cases"]]
    assert command("diff", sample, "out") == (0, "0 regressions among 0 changes.\n")


def test_merged_results_follow_the_schema():
    assert complaints("results", merge(week()[-3:], ["gone"]).model_dump(mode="json")) == []


@pytest.mark.parametrize("arguments", [("report", "r.json"), ("diff", "r.json", "r.json"), ("accept", "r.json")])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (run(case()).model_dump_json()[:200], "cut short"),
        ('{"tests": []}', "not a vllm-matrix results file"),
        ('{"format": 1, "cases": 3}', "not a vllm-matrix results file"),
        ('{"format": 2}', "newer than this vllm-matrix reads"),
    ],
    ids=["truncated", "foreign", "malformed", "newer"],
)
def test_an_unusable_file_gets_a_clear_message(command, arguments, text, message):
    Path("r.json").write_text(text)
    code, output = command(*arguments)
    assert (code, output.startswith("vllm-matrix: r.json: "), message in output) == (2, True, True)


@pytest.mark.parametrize(
    "text",
    [
        CPU + "exclude:\ninclude:\nexpect:\nengine:\ntimeouts:\n",
        CPU + "env: {A: 1, B: true, C: 0.5, D: null}\ndescription: 3\nstage: CONFIG",
        CPU + "requires: {packages: [vllm], capability: 9.0, device: cuda}",
        CPU + "requires: {packages: {vllm: 0.11, torch: }}",
        CPU + "expect: {when: {device: cpu}, status: Rejected, error: {match: 80}}",
        CPU + "devices: {acme: {visible_env: ACME, query: [smi, 1]}}",
        "axes: {device: [CPU, ascend], compilation_mode: [0, piecewise], backend: ACME, quantization: [null, fp8]}",
        "axes: {device: cpu, v: {plain: , big: {engine: {max_model_len: 9}}}}\nexclude: {v: [big]}",
    ],
)
def test_the_matrix_schema_takes_what_the_loader_takes(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    assert loader.load(tmp_path / "m.yaml").cases
    assert complaints("matrix", yaml.safe_load(text)) == []


@pytest.mark.parametrize("path", loader.find([ROOT / "matrices"]), ids=lambda path: path.name)
def test_the_shipped_matrices_follow_the_schema(path):
    assert complaints("matrix", yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(
    "text", ["axes: {dtype: [a]}", CPU + "exlude: []", CPU + "expect: [{status: fine}]", CPU + "timeouts: {build: x}"]
)
def test_the_matrix_schema_flags_mistakes(text):
    assert complaints("matrix", yaml.safe_load(text))


@pytest.mark.parametrize(("axis", "label"), [("device", "vacc"), ("backend", "FA2"), ("cudagraph_mode", "FULL")])
def test_the_matrix_schema_offers_labels(axis, label):
    schema = json.loads(published("matrix").read_text())
    assert {"$ref": f"#/$defs/{axis}"} in schema["properties"]["axes"]["properties"][axis]["anyOf"]
    assert label in schema["$defs"][axis]["anyOf"][0]["enum"]
