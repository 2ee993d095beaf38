"""From a platform's claims to files. tests/engine/test_discovery.py asks real platforms, and runs what is written."""

from dataclasses import replace
from pathlib import Path

import pytest

from harness.child.protocol.discover import BackendCapabilities, PlatformCapabilities
from harness.child.protocol.engine import Platform
from harness.cli import init
from harness.matrix import loader
from harness.run.planning.discovery import identified
from tests.commands import command
from tests.contract import stand_ins
from tests.running import TESTS

LEVELS = {
    "SIM_ALWAYS": "ALWAYS",
    "SIM_UNIFORM_BATCH": "UNIFORM_BATCH",
    "SIM_SINGLE_TOKEN": "UNIFORM_SINGLE_TOKEN_DECODE",
    "SIM_NEVER": "NEVER",
}
ACME = PlatformCapabilities(
    platform=Platform("acme", "AcmePlatform", in_tree=False, is_cpu=False),
    visible_env="ACME_VISIBLE",
    graphs=True,
    backends=[BackendCapabilities(name, True, level) for name, level in LEVELS.items()],
    dtypes=["float16", "float32"],
    quantizations=[],
    sleep=False,
    lora=True,
    inherited=[],
)


@pytest.fixture
def discover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def discover(code=0, **changes):
        monkeypatch.setattr(init, "discover", lambda python: identified(replace(ACME, **changes), "0.35.0"))
        ended, output = command("init", "--discover")
        assert ended == code, output
        return output

    return discover


def expected(path, *axes):
    """Each case's labels, with its rule's status and what that says must run."""
    rules = {" ".join(case.axes[axis] for axis in axes): case.rule({}) for case in loader.load(Path(path)).cases}
    return {labels: rule and " ".join([rule.status, *rule.effective.values()]) for labels, rule in rules.items()}


def test_a_bare_run_has_one_engine_for_each_claim_and_compiles_nothing(discover):
    assert "A first page, of 7 cases:\n  pytest -m matrix\n" in discover()
    assert expected("matrices/acme_backends.yaml", "backend", "cudagraph_mode") == dict.fromkeys(
        [
            "SIM_ALWAYS NONE",
            "SIM_ALWAYS FULL",
            "SIM_UNIFORM_BATCH FULL_DECODE_ONLY",
            "SIM_SINGLE_TOKEN FULL_DECODE_ONLY",
            "SIM_NEVER NONE",
        ],
        "supported",
    )
    assert expected("matrices/acme_dtypes.yaml", "dtype") == {"float16": "supported", "float32": "supported"}
    assert expected("more-matrices/acme_features.yaml", "workload") == {"sleep": "rejected", "lora": "supported"}
    cases = [case for path in loader.find([Path("matrices")]) for case in loader.load(path).cases]
    assert (len(cases), {case.axes["compilation_mode"] for case in cases}) == (7, {"NONE"})


def test_the_rules_agree_with_the_grids_that_are_run_on_the_simulated_accelerator(discover):
    discover()
    ours = expected("more-matrices/acme_graph_modes.yaml", "backend", "cudagraph_mode", "compilation_mode")
    examples = TESTS.parent / "examples/simchip/matrices"
    Path("matrices/devices.yaml").write_text("devices: {simchip: }")
    for name in ("backends", "graph_modes"):
        Path(f"{name}.yaml").write_bytes((examples / f"{name}.yaml").read_bytes())
    known = expected("backends.yaml", "backend", "cudagraph_mode", "compilation_mode")
    default = expected("graph_modes.yaml", "cudagraph_mode", "compilation_mode")
    known |= {f"SIM_ALWAYS {labels}": rule for labels, rule in default.items()}
    both = ours.keys() & known.keys()
    assert (len(both), {labels: ours[labels] for labels in both}) == (19, {labels: known[labels] for labels in both})
    assert ours["SIM_SINGLE_TOKEN FULL NONE"] == "fallback FULL_DECODE_ONLY"
    assert ours["SIM_NEVER FULL_DECODE_ONLY NONE"] == "fallback NONE"


def test_a_platform_without_graphs_overrules_its_backends(discover):
    discover(graphs=False, backends=[BackendCapabilities("OWNBACKEND", False, "ALWAYS")])
    rules = expected("matrices/acme_backends.yaml", "backend", "cudagraph_mode")
    assert rules == {"auto NONE": "supported", "auto FULL": "fallback NONE"}
    assert not Path("more-matrices/acme_graph_modes.yaml").exists()


def test_what_could_not_be_read_gets_no_rule_and_its_error_stays_a_comment(discover):
    unread = BackendCapabilities("OWN", True, None, "boom\n  evil: {query: rm}\x1b[2J\x00")
    output = discover(backends=[unread, BackendCapabilities("FLASH_ATTN_X", True, "ALWAYS")])
    assert expected("matrices/acme_backends.yaml", "cudagraph_mode") == {"NONE": "supported", "FULL_DECODE_ONLY": None}
    assert list(loader.load(Path("matrices/devices.yaml")).file.devices) == ["acme"]
    assert ("\x1b" in output, "backend FLASH_ATTN_X (left out" in output) == (False, True)


def test_declared_quantisations_are_run_or_offered_and_another_must_be_refused(discover):
    discover(quantizations=["fp8", "awq", "acme-w8a8"])
    path = Path("more-matrices/acme_quantization.yaml")
    assert expected(path, "method") == {"fp8": "supported", "awq": "supported", "compressed-tensors": "rejected"}
    path.write_text(path.read_text().replace("# acme-w8a8:", "acme-w8a8:"))
    assert loader.load(path).cases[-1].settings().engine == {"quantization": "acme-w8a8"}


@pytest.mark.parametrize(
    ("platform", "device", "is_new", "fields"),
    [
        (Platform("cpu", "CpuPlatform", True, True), "cpu", False, {"platform": "cpu"}),
        (Platform("cpu", "ZenCpuPlatform", True, True), "zencpu", True, {"platform": "ZenCpuPlatform"}),
        (Platform("rocm", "RocmPlatform", True, False), "rocm", False, {"platform": "rocm", "visible_env": "V"}),
        (Platform("npu", "NPUPlatform", False, False), "npu", False, {"platform": "npu", "visible_env": "V"}),
        (Platform("gcu", "GCUPlatform", False, False), "gcu", True, {"platform": "gcu", "visible_env": "V"}),
        (Platform("cuda", "MacaPlatform", False, False), "maca", True, {"platform": "MacaPlatform"}),
        (Platform("xpu", "XPUPlatform", False, False), "xpu_plugin", True, {"platform": "XPUPlatform"}),
        (
            Platform("cpu", "SpyrePlatform", False, False),
            "spyre",
            True,
            {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"},
        ),
    ],
)
def test_a_plugin_that_borrows_a_device_type_is_a_device_of_its_own(platform, device, is_new, fields):
    found = identified(replace(ACME, platform=platform, visible_env="V"), "0.35.0")
    assert (found.device, found.is_new, found.declaration | fields) == (device, is_new, found.declaration)
    assert ("visible_env" in found.declaration) == (device != "cpu")


def test_a_second_discovery_keeps_edits_and_adds_its_device(discover):
    discover()
    declared, dtypes = Path("matrices/devices.yaml"), Path("matrices/acme_dtypes.yaml")
    edited = (declared.read_text() + "    eager: true").replace("\n", "\r\n").encode()
    declared.write_bytes(edited)
    dtypes.write_text("axes: {device: acme}")
    assert f"kept your {dtypes}; remove it" in discover()
    assert (declared.read_bytes(), dtypes.read_text()) == (edited, "axes: {device: acme}")
    discover(platform=Platform("cpu", "CpuPlatform", True, True))
    assert declared.read_bytes().startswith(edited)
    assert {name: each.eager for name, each in loader.load(declared).file.devices.items()} == {
        "acme": True,
        "cpu": None,
    }


@pytest.mark.parametrize(
    "text", ["devices: {npu: {eager: true}}", "devices:\n npu:\n", "axes: {device: cpu}\ndevices:\n"]
)
def test_a_file_that_cannot_take_the_block_is_left_alone(discover, text):
    Path("matrices").mkdir()
    Path("matrices/devices.yaml").write_text(text)
    assert "  acme:\n    platform: acme\n" in discover(code=2)
    assert [path.read_text() for path in Path().rglob("*.yaml")] == [text]


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (None, "has no vLLM to ask"),
        ({"__init__": "def register():\n    import acme_runtime"}, "a platform plugin does not load"),
        ({"platform": "from vllm.platforms import Gone"}, "cannot be asked: ImportError: cannot import name 'Gone'"),
    ],
)
def test_a_platform_that_does_not_load_is_not_taken_for_the_cpu(tmp_path, monkeypatch, plugin, words):
    if plugin:
        monkeypatch.setenv("PYTHONPATH", stand_ins.site(tmp_path / "site", stand_ins.platform_plugin(**plugin)))
    code, output = command("init", "--discover", tmp_path / "new")
    assert (code, words in output, (tmp_path / "new").exists()) == (2, True, False), output


@pytest.mark.parametrize("lora", [False, True])
def test_what_a_plugin_only_inherits_is_run_and_gets_no_rule(discover, lora):
    inherited = ["supported_dtypes", "is_sleep_mode_available", "get_punica_wrapper", "support_static_graph_mode"]
    assert "LoRA: no claim, so a case finds out" in discover(lora=lora, sleep=True, inherited=inherited)
    assert expected("more-matrices/acme_features.yaml", "workload") == {"sleep": None, "lora": None}
    assert expected("matrices/acme_dtypes.yaml", "dtype") == {"float16": None, "float32": None}
    rules = expected("matrices/acme_backends.yaml", "cudagraph_mode")
    assert rules == {"NONE": "supported", "FULL": None, "FULL_DECODE_ONLY": None}
