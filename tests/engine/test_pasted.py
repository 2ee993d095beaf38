"""Configuration files of `vllm serve`, pasted into a matrix as they are, and slips, on real vLLM."""

import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from harness.matrix import loader
from harness.matrix.schema.settings import Settings
from harness.run.planning.plan import engine_environment
from scripts import engines
from tests.engine.conftest import QUICK, on
from tests.engine.test_graphs import V2, on_simchip

pytestmark = [pytest.mark.engine, pytest.mark.slow]
FILES = sorted(Path(__file__).with_name("pasted").iterdir())
FLAGS = (
    "-tp 2 --max-model-len=4K --no-enable-prefix-caching --enforce-eager --ignore-patterns a b --revision 0123 "
    """--gpu-memory-utilization 0.5 --hf-overrides '{"rope_theta": 10, "name": "a b"}'"""
)


def pasted(project, files, rest="", with_models=True):
    texts = {file.stem: file.read_text() for file in files}
    if not with_models:  # `--matrix-model` does not replace a variant's own model.
        texts = {name: re.sub(r"(?m)^model:.*\n", "", text) for name, text in texts.items()}
    variants = "".join(f"    {name}:\n      engine:\n{textwrap.indent(text, ' ' * 8)}" for name, text in texts.items())
    path = project.root / "matrices/m.yaml"
    path.write_text(f"stage: config\nworkload: {{shrink: false}}\naxes:\n  device: cpu\n  file:\n{variants}{rest}")
    return path


@pytest.mark.parametrize(
    ("engine", "refused"),
    [
        ("oldest", {"eagle3", "hopper", "images", "tools"}),
        ("current", {"renamed_passes"}),
        (V2, {"renamed_passes"}),
    ],
)
def test_a_pasted_file_means_what_vllms_own_parser_makes_of_it(project, tmp_path, engine, refused):
    settings = {case.axes["file"]: case.settings() for case in loader.load(pasted(project, FILES)).cases}
    ours = {name: each.engine | ({"model": each.model} if each.model else {}) for name, each in settings.items()}
    (flags := tmp_path / "flags.txt").write_text(FLAGS)
    ours["flags"] = Settings(engine=f"vllm serve {FLAGS}").engine
    files = [*FILES, flags]
    (request := tmp_path / "request.json").write_text(json.dumps({str(file): ours[file.stem] for file in files}))
    argv = [engines.engine(engine), Path(__file__).with_name("parse_with_vllm.py"), request, tmp_path / "answer.json"]
    # Offline, vLLM would look for each file's model in the cache as soon as it has the arguments.
    subprocess.run(argv, env=engine_environment(project.env, {"HF_HUB_OFFLINE": None}), check=True)
    found = json.loads((tmp_path / "answer.json").read_text())
    assert {name: by_us for name, (_, by_us) in found.items()} == {name: its for name, (its, _) in found.items()}
    assert (ours.keys() - found.keys(), all(its for its, _ in found.values())) == (refused, True)


def test_a_pasted_file_resolves_or_one_message_names_each_key_that_cannot_apply(project, small):
    files = [file for file in FILES if file.stem != "eagle3"]  # Its drafter is made for a model of 120B.
    pasted(project, files, "  entrypoint: [offline, server]\n", with_models=False)
    project.env |= QUICK
    cases = {
        (case.axes["file"], case.axes["entrypoint"]): case
        for case in project.run(f"--matrix-model={small}").results.cases
    }
    renamed = ["enable_fi_allreduce_fusion", "enable_attn_fusion", "enable_noop"]
    cannot_apply = {
        ("renamed_passes", "offline"): [f"compilation_config.pass_config.{key}" for key in renamed],
        ("renamed_passes", "server"): [f"compilation_config.pass_config.{key}" for key in renamed],
        ("tools", "offline"): ["default_chat_template_kwargs", "enable_auto_tool_choice", "tool_call_parser"],
        ("images", "offline"): ["host", "port", "uvicorn_log_level"],
        ("keyed", "offline"): ["tool_call_parser", "enable_auto_tool_choice", "port", "api_key", "host"],
    }
    assert {key for key, case in cases.items() if case.status == "blocked"} == cannot_apply.keys()
    for key, names in cannot_apply.items():
        assert [name for name in names if repr(name) not in cases[key].cause.message] == []
    assert {case.status for case in cases.values()} <= {"blocked", "supported", "fallback", "rejected"}
    for entrypoint in ("offline", "server"):
        read = cases["every_spelling", entrypoint].effective
        assert (read["max_model_len"], read["max_num_batched_tokens"], read["max_num_seqs"]) == (1500, 16384, 8)
        assert (read["enable_prefix_caching"], read["speculation"], read["num_speculative_tokens"]) == (False, True, 3)


SLIPS = {
    "lacking": ({"speculative_tokens": 3, "no_such_thing_at_all": 1}, "no 'speculative_tokens' (the nearest is 'spec"),
    "dropped": ({"compilation_config": {"cudagraph_mod": "FULL"}}, "(the nearest is 'cudagraph_mode')"),
    "nested": ({"speculative_config": {"methd": "ngram"}}, "'speculative_config.methd' (the nearest is 'method')"),
    "value": ({"dtype": "flaot16"}, "float16"),
    "cache": ({"kv_cache_dtype": "fp9"}, "fp8"),
    "method": ({"quantization": "gtpq"}, "gptq"),
}


@pytest.mark.parametrize("engine", ["current", "oldest"])
def test_a_slip_is_blocked_unless_a_rule_expects_its_refusal(tmp_path, small, engine):
    project = on(engine, tmp_path)
    variants = {name: {"engine": arguments} for name, (arguments, _) in SLIPS.items()}
    variants |= {"expected": variants["lacking"], "another": variants["lacking"]}
    variants["refused"] = {"engine": {"enable_sleep_mode": True}}
    expect = [
        {"when": {"v": "expected"}, "status": "rejected", "error": {"match": "speculative_tokens"}},
        {"when": {"v": "another"}, "status": "rejected", "error": {"match": "Sleep mode"}},
    ]
    axes = {"device": "cpu", "entrypoint": ["offline", "server"], "v": variants}
    project.matrix(model=small, stage="config", axes=axes, expect=expect)
    cases = project.run().results.cases
    verdicts = {"expected": ("rejected", "passed"), "refused": ("rejected", "failed")}
    assert [(case.status, case.outcome) for case in cases] == [
        verdicts.get(case.axes["v"], ("blocked", "error")) for case in cases
    ]
    for case in (case for case in cases if case.axes["v"] in SLIPS):
        assert SLIPS[case.axes["v"]][1] in case.cause.message


def test_a_pasted_server_with_a_key_and_an_address_of_its_own_is_driven_on_vllms_newest(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    engine = {"api-key": "my-key", "host": "0.0.0.0", "port": 8888, "max-model-len": "1K", "enforce-eager": True}
    project.matrix(model=small, engine=engine, axes={"device": "simchip", "entrypoint": "server"})
    run = project.run("--matrix-strict")
    (case,) = run.results.cases
    assert (run.code, case.status, case.effective["max_model_len"]) == (0, "supported", 1024)
    assert "--uds " in run.log(case)
    assert "0.0.0.0" not in run.log(case)
