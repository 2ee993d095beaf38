"""`shrink` and `recheck` on faults planted in real vLLM. The variable PLANTED_FAULT is none of a case's settings."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from scripts import engines
from tests.engine.conftest import EAGER, PLANTED, QUICK, with_one_attempt
from tests.engine.test_graphs import PLANTED as GRAPH_FAULTS
from tests.engine.test_graphs import V1, on_simchip

pytestmark = [pytest.mark.engine, pytest.mark.slow]
SIX = {
    "dtype": "float16",
    "block_size": 64,
    "max_num_seqs": 12,
    "seed": 7,
    "max_logprobs": 10,
    "scheduling_policy": "priority",
}
ATTRIBUTES = {
    "dtype": ("model_config.dtype", "torch.float16"),
    "block_size": ("cache_config.block_size", 64),
    "max_num_seqs": ("scheduler_config.max_num_seqs", 12),
    "seed": ("model_config.seed", 7),
}


def shrunk(project, python):
    """What it printed, and its matrix. Its script must follow the fault in an interpreter that has no harness."""
    done = project.command("shrink", "out", "device=", "--out=bug", *project.options)
    assert done.returncode == 0
    assert int(re.search(r"That took (\d+) builds", done.stdout)[1]) <= 12
    script = project.root / "bug/reproduce.py"
    assert script.read_text().strip() in (project.root / "bug/report.md").read_text()
    assert [project.execute(python, script, **env).returncode for env in ({}, {"PLANTED_FAULT": ""})] == [1, 0]
    return done.stdout, yaml.safe_load((project.root / "bug/matrix.yaml").read_text())


@pytest.mark.parametrize(
    ("fault", "needs", "words"),
    [
        ("padded_batch", ["dtype"], "in a batch of 9: prompts of 1 token, and 1 new token."),
        ("crash_in_a_batch", ["max_num_seqs"], "in a batch of 3: prompts of 1 token, and 1 new token."),
        ("one_attention", ["block_size", "seed"], "departs from the reference is `layers.1.self_attn`"),
        ("one_mlp", [], "departs from the reference is `layers.0.mlp`"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_only_what_matters_is_kept(project, small, fault, needs, words):
    project.env |= PLANTED | {"PLANTED_FAULT": fault, "PLANTED_IF": json.dumps(dict(map(ATTRIBUTES.get, needs)))}
    project.matrix(model=small, engine=SIX, axes=EAGER)
    assert with_one_attempt(project).run().code == 1
    said, matrix = shrunk(project, engines.engine("current"))
    assert matrix.get("engine", {}) == {name: SIX[name] for name in needs}
    assert words in said
    assert bool(re.search("It fails .* for one request", said)) == fault.startswith("one_")


def test_a_fault_that_only_graphs_have(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.env |= GRAPH_FAULTS | {"PLANTED_FAULT": "padded_decode_leaks"}
    five = {name: value for name, value in SIX.items() if name != "dtype"}
    project.matrix(model=small, engine=five, axes=EAGER | {"device": "simchip", "cudagraph_mode": "FULL"})
    assert with_one_attempt(project).run().code == 1
    said, matrix = shrunk(project, engines.engine("simchip-alone"))
    assert "engine" not in matrix
    assert "It fails only with `cudagraph_mode=FULL`, in a batch of 3 padded to 4" in said
    assert "it fails only with graphs" in said


PLUGIN = """
def register():
    from vllm.model_executor.models.llama import LlamaForCausalLM

    compute = LlamaForCausalLM.compute_logits
    LlamaForCausalLM.compute_logits = lambda *args: compute(*args) * {scale}  # {number}
"""


def test_git_bisect_names_the_bad_commit_of_a_plugin(project, small):
    plugin = project.root / "plugin"
    (plugin / "acme-1.0.dist-info").mkdir(parents=True)
    (plugin / "acme-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (plugin / "acme-1.0.dist-info/entry_points.txt").write_text("[vllm.general_plugins]\nacme = acme:register\n")
    git = ["git", "-C", plugin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    for number in range(1, 17):
        # The eighth is the first that git tries.
        source = "import a_module_that_is_gone\n" * (number == 8) + PLUGIN
        (plugin / "acme.py").write_text(source.format(scale=0.5 if number >= 11 else 1, number=number))
        subprocess.run([*git, "add", "acme.py"], check=True)
        subprocess.run([*git, "commit", "-qm", f"Commit {number}"], check=True)
    project.env |= QUICK | {"PYTHONPATH": str(plugin)}
    project.matrix(model=small, axes=EAGER)
    assert with_one_attempt(project).run().results.cases[0].status == "wrong_output"
    subprocess.run([*git, "bisect", "start", "HEAD", "HEAD~15"], check=True)
    command = Path(project.python).with_name("vllm-matrix")
    said = project.execute(
        *git, "bisect", "run", command, "recheck", project.root / "out", "cpu", *project.options
    ).stdout
    assert re.search(r"is the first '?bad'? commit\n(.*\n){4}    Commit 11\n", said)
    assert "the case ends in another way (blocked" in said
