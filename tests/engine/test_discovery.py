"""`init --discover` on real platforms, and the matrices that it writes run on them."""

import subprocess
from pathlib import Path

import pytest

from harness.matrix import loader
from scripts import engines
from tests.contract import environments, real, stand_ins
from tests.engine.conftest import NO_PREFIX_CACHE, QUICK, on, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.engine.test_graphs import V2, on_simchip
from tests.running import TESTS, Project

engine, slow = pytest.mark.engine, pytest.mark.slow


def discover(project):
    """With the project's own `--matrix-python`, if it has one."""
    argv = [Path(project.python).with_name("vllm-matrix"), "init", "--discover", *project.options]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done


def verdicts(run):
    return {" ".join(list(case.axes.values())[1:3]): (case.status, case.outcome) for case in run.results.cases}


@engine
@slow
def test_from_an_empty_folder_to_a_first_page_with_no_file_edited(tmp_path):
    python = tmp_path / "env/bin/python"
    base = engines.engine("vllm-0.36")
    engines.uv("venv", "--quiet", "--seed", "--python", base, tmp_path / "env")
    (engines.site_packages(python) / "base.pth").write_text(f"{engines.site_packages(base)}\n")
    subprocess.run([python, "-m", "pip", "install", TESTS.parent, TESTS.parent / "examples/simchip"], check=True)
    project = Project(tmp_path / "empty")
    (project.root / "matrices").rmdir()
    project.python, project.env["SIMCHIP_STATE"] = python, str(tmp_path / "simchip")
    assert discover(project).returncode == 0
    run = project.run(report=None)
    rows = ["SIM_ALWAYS NONE", "SIM_ALWAYS FULL", "SIM_NEVER NONE", "float32 NONE"]
    rows += ["SIM_UNIFORM_BATCH FULL_DECODE_ONLY", "SIM_SINGLE_TOKEN FULL_DECODE_ONLY"]
    assert (run.code, verdicts(run)) == (0, dict.fromkeys(rows, ("supported", "passed")))
    assert [case.unverified for case in run.results.cases] == [[]] * 6
    assert "SIM_SINGLE_TOKEN" in (run.folder / "index.html").read_text()


@engine
@slow
def test_a_backend_that_declares_graphs_and_lacks_them_turns_its_cell_red(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    project.env["PYTHONPATH"] = str(TESTS / "planted_claims")
    assert "backend SIM_NEVER: graph support ALWAYS" in discover(project).stdout
    files = "matrices", "more-matrices/simchip_quantization.yaml"
    run = with_one_attempt(project).run(*files, "-k", "FULL- or method", f"--matrix-model={small}")
    assert run.code == 1
    assert [(case.axes.get("backend"), case.status, case.outcome) for case in run.results.cases] == [
        ("SIM_ALWAYS", "supported", "passed"),
        ("SIM_NEVER", "wrong_output", "failed"),
        (None, "rejected", "passed"),
    ]
    assert_scripts_follow_the_faults(project, run, run.results.cases[1:2], V2)


@engine
@slow
def test_the_longer_checks_hold_on_the_simulated_accelerator(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    discover(project)
    files = sorted((tmp_path / "more-matrices").iterdir())
    run = project.run(*files, "--matrix-strict", f"--matrix-model={small}")
    assert (run.code, [case.outcome for case in run.results.cases]) == (0, ["passed"] * 30)


@engine
@slow
@pytest.mark.parametrize(("name", "backend"), [("current", "CPU_ATTN"), ("oldest", "TORCH_SDPA")])
def test_the_cpu_keeps_its_claims(tmp_path, small, name, backend):
    project = on(name, tmp_path)
    project.env |= QUICK
    assert "Found the device cpu" in discover(project).stdout
    if name == "oldest":
        hook = f"def pytest_matrix_case_settings(case):\n    return {{'engine': {NO_PREFIX_CACHE}}}\n"
        (tmp_path / "conftest.py").write_text(hook)
    files = "matrices", "more-matrices/cpu_features.yaml"
    run = project.run(*files, "-k", "not lora", "--matrix-strict", f"--matrix-model={small}")
    assert verdicts(run) == {
        f"{backend} NONE": ("supported", "passed"),
        f"{backend} FULL": ("fallback", "passed"),
        **{f"{dtype} NONE": ("supported", "passed") for dtype in ("bfloat16", "float16", "float32")},
        "sleep NONE": ("rejected", "passed"),
    }


@pytest.mark.plugins
def test_vaccs_platform_class_is_asked_without_its_closed_packages(tmp_path):
    project = Project(tmp_path)
    project.options = [f"--matrix-python={real.install(project, 'vacc_platform').python}"]
    output = discover(project).stdout
    assert "Found the device vacc" in output
    assert "backend VACCATTENTIONBACKEND (the default): graph support unknown" in output
    assert "No module named 'vllm_vacc'" in output
    assert "data types: bfloat16, float16, float32 (vLLM's default" in output
    matrix = loader.load(tmp_path / "matrices/vacc_backends.yaml")
    assert matrix.file.devices["vacc"].visible_env == ["VACC_VISIBLE_MODULES"]
    rules = {case.axes["cudagraph_mode"]: case.rule({}) for case in matrix.cases}
    assert (rules["NONE"].status, rules["FULL"].effective) == ("supported", {"cudagraph_mode": "NONE"})
    # With no card, the real class can still resolve each row's configuration, which must be what the rules say.
    for path in (tmp_path / "matrices").glob("vacc_*.yaml"):
        model = loader.shipped() / "data/tiny_llama"
        settings = f"contract: true\nmodel: {model}\nengine: {{max_model_len: 1024, skip_tokenizer_init: true}}\n"
        path.write_text(settings + path.read_text())
    run = project.run()
    assert (run.code, [case.outcome for case in run.results.cases]) == (0, ["passed"] * 5)


@pytest.mark.plugins
@slow
def test_a_platform_that_has_drifted_from_its_vllm_writes_nothing(tmp_path):
    project = Project(tmp_path)
    project.options = [f"--matrix-python={real.install(project, 'vacc_platform', 'current').python}"]
    done = discover(project)
    assert (done.returncode, "_Backend" in done.stderr, list(tmp_path.rglob("devices.yaml"))) == (2, True, [])


@pytest.mark.plugins
@slow
def test_the_graph_support_of_ascends_real_backend_is_read(tmp_path):
    project = Project(tmp_path)
    project.options = [f"--matrix-python={environments.interpreter('ascend-0.11')}"]
    # Its general plugins need the vendor's runtime.
    project.env |= {"PYTHONPATH": str(stand_ins.torch_npu(tmp_path / "site")), "VLLM_PLUGINS": "ascend"}
    output = discover(project).stdout
    assert "Found the device npu" in output
    assert "backend ASCENDATTENTIONBACKEND (the default): graph support UNIFORM_SINGLE_TOKEN_DECODE" in output


# As vllm-metal's platform does, this answers with vLLM's CPU backend and leaves LoRA's kernels unnamed.
LIKE_METAL = """
    from vllm.platforms.interface import Platform, PlatformEnum
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    class MetalPlatform(Platform):
        _enum = PlatformEnum.OOT
        device_name = device_type = "cpu"

        @classmethod
        def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
            return AttentionBackendEnum.CPU_ATTN.get_path()
    """


@engine
@slow
def test_a_plugin_with_a_runner_of_its_own_is_not_held_to_vllms_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = on("current", tmp_path)
    files = stand_ins.platform_plugin(
        "metal", platform=LIKE_METAL, __init__="def register():\n    return 'metal.platform.MetalPlatform'\npatch = int"
    )
    project.env["PYTHONPATH"] = str(stand_ins.write(tmp_path / "site", files))
    output = discover(project).stdout
    assert "Found the device metal" in output
    assert "the plugin names only vLLM's own CPU_ATTN, which is no claim" in output
    assert {case.axes["backend"] for case in loader.load(tmp_path / "matrices/metal_backends.yaml").cases} == {"auto"}
    sleep, lora = loader.load(tmp_path / "more-matrices/metal_features.yaml").cases
    assert (sleep.rule({}).status, lora.rule({})) == ("rejected", None)


@engine
@slow
def test_vllms_real_zen_platform_is_a_device_of_its_own(tmp_path):
    project = on("current", tmp_path)
    # vLLM chooses that class by itself only on an AMD processor with zentorch.
    files = stand_ins.distribution("zen", platforms={"zen": "zen:register"})
    files["zen.py"] = "def register():\n    return 'vllm.platforms.zen_cpu.ZenCpuPlatform'\n"
    project.env["PYTHONPATH"] = str(stand_ins.write(tmp_path / "site", files))
    output = discover(project).stdout
    assert "Found the device zencpu" in output
    assert "backend CPU_ATTN (the default)" in output
