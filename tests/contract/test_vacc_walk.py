"""Every shipped case for `vacc` that builds an engine, resolved by the vendor's real platform class."""

import json

import pytest

from harness.matrix import loader
from tests.contract import real

pytestmark = pytest.mark.plugins

# A case with `stage: config` runs no workload, so it must be given the arguments that its workload would have added.
WITH_THE_WORKLOADS_ARGUMENTS = """
from harness.judging import registry

def pytest_matrix_case_settings(case):
    engine = {"skip_tokenizer_init": True}
    for workload in registry.named_by(case.settings()):
        engine |= workload.engine
    return {"engine": engine}
"""


def test_no_case_asks_for_what_the_class_refuses_unless_a_rule_expects_it(project):
    python = real.install(project, "vacc_platform").python
    (project.root / "conftest.py").write_text(WITH_THE_WORKLOADS_ARGUMENTS)
    dies = json.dumps([{"id": number, "name": "VA16"} for number in range(2)])
    project.matrix("devices", devices={"vacc": {"query": ["echo", dies]}})
    matrices = []
    for path in loader.find([loader.shipped()]):
        if not loader.load(path).file.contract:
            # Without the vendor's worker, a case can go only as far as vLLM's configuration.
            (copy := project.root / "matrices" / path.name).write_text(f"stage: config\n{path.read_text()}")
            matrices.append(loader.load(copy))
    # The cases with a model of their own differ from others only in that, and would download it.
    cases = {case.name: case for each in matrices for case in each.cases if case.device == "vacc"}
    cases = {name: case for name, case in cases.items() if not case.has_own_model()}
    model = loader.shipped() / "data/tiny_llama"
    selected = [f"{case.matrix.path}::{case.id}" for case in cases.values()]
    results = project.run(*selected, f"--matrix-python={python}", f"--matrix-model={model}").results
    assert {result.name for result in results.cases} == cases.keys()
    assert {result.matrix for result in results.cases} == {"smoke", "features", "engine_features", "vendor_graph_modes"}
    for result in results.cases:
        if result.axes.get("workload") == "reasoning":  # The vendor's vLLM is older than this case requires.
            assert (result.status, "needs vllm >=0.12" in result.reason) == ("skipped", True)
            continue
        if result.expected and result.expected.status == "crashed":  # That would come only with the requests.
            assert result.status == "supported", result.name
        else:
            assert result.outcome == "passed", (result.name, result.reason)
        if result.status != "rejected":
            assert result.arguments["enforce_eager"], result.name
            assert result.effective["compilation_mode"] == result.axes.get("compilation_mode", "NONE"), result.name
