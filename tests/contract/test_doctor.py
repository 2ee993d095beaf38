"""`vllm-matrix doctor` on a stand-in vLLM."""

import pytest

from harness import cli
from harness.devices import gate
from tests.contract import stand_ins
from tests.contract.stand_ins import platform_plugin
from tests.contract.test_platforms import DRIFT, FINDING
from tests.running import STAND_IN_SETTINGS


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    def run(*packages, model=STAND_IN_SETTINGS["model"], **variables):
        monkeypatch.delenv("VLLM_PLUGINS", raising=False)
        for name, value in {"PYTHONPATH": stand_ins.site(tmp_path, *packages), **variables}.items():
            monkeypatch.setenv(name, value)
        return cli.main(["doctor", f"--matrix-model={model}"]), capsys.readouterr().out

    return run


def test_a_healthy_plugin_is_listed_with_all_that_it_names(doctor):
    code, output = doctor(platform_plugin())
    loaded = ["vllm 0.11.0", "acme 2.5", "platform of acme", "general plugin acme_patch", "model"]
    loaded += ["worker acme.worker.AcmeWorker", "backend acme.attention.AcmeBackend", "backend acme.mla.MLABackend"]
    assert (code, [name for name in loaded if f"ok       {name}" not in output]) == (0, [])


@pytest.mark.parametrize("module", ["__init__", "platform", "worker", "mla"])
def test_a_missing_symbol_is_reported_once_with_its_file(doctor, module):
    code, output = doctor(platform_plugin(**{module: DRIFT}))
    assert (code, output.count("Gone"), FINDING.format(module) in output) == (1, 1, True)
    assert output.endswith("1 problem found.\n")


@pytest.mark.parametrize(("module", "code"), [("mla", 0), ("attention", 1)])
def test_only_the_default_backend_must_have_its_packages(doctor, module, code):
    found, output = doctor(platform_plugin(**{module: "import acme_kernels"}))
    assert (found, f"{module}.py:1 needs the module acme_kernels" in output) == (code, True)


def test_a_plugin_that_kills_the_process_is_named(doctor):
    code, output = doctor(platform_plugin(worker="import os, signal\nos.kill(os.getpid(), signal.SIGKILL)"))
    assert (code, "problem  worker acme.worker.AcmeWorker: SIGKILL" in output) == (1, True)


def test_two_platforms_conflict_until_one_is_chosen(doctor):
    both = platform_plugin("acme"), platform_plugin("zenith")
    code, output = doctor(*both)
    assert (code, output.count("are in conflict")) == (1, 1)
    code, output = doctor(*both, VLLM_PLUGINS="acme")
    assert (code, "note     plugin zenith: not loaded" in output) == (0, True)


def test_a_missing_vllm_is_a_problem(doctor):
    code, output = doctor(PYTHONPATH="")
    assert (code, "vllm is not installed" in output) == (1, True)


def test_a_missing_model_folder_and_missing_shared_memory_are_problems(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr(gate, "SHM", tmp_path / "no-shm")
    code, output = doctor(model="/no/model")
    assert (code, "no config.json" in output, "no-shm cannot be read" in output) == (1, True, True)
