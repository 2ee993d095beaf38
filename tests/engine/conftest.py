"""Real vLLM on the CPU. A missing engine is built, and if that fails so do these tests."""

import subprocess
from pathlib import Path

import pytest

from scripts import engines
from tests.running import TESTS, Project

MAKE_MODELS = Path(__file__).with_name("make_models.py")
# Asking for logprobs makes vLLM compile a function of its sampler, which takes half a minute on two cores.
QUICK = {"TORCHDYNAMO_DISABLE": "1"}
EAGER = {"device": "cpu", "compilation_mode": "NONE"}
ONLY_TEXT = {"workload": "text"}
"""For a test that is not about `traffic`, which takes minutes on a whole model."""
PLANTED = {**QUICK, "PYTHONPATH": str(TESTS / "planted")}
ONE_ATTEMPT = """
from harness.run.deciding import next_attempt

assert next_attempt._may_be_from_a_shortcut
next_attempt._may_be_from_a_shortcut = lambda record: False
"""
NO_PREFIX_CACHE = {"enable_prefix_caching": False}
"""The oldest vLLM's CPU kernel crashes when several requests share a prefix, as test_traffic.py shows."""


def with_one_attempt(project):
    """The harness repeats each failure in a new process. A test of many faults can leave that to the other tests."""
    (project.root / "conftest.py").write_text(ONE_ATTEMPT)
    return project


def faults(*names, **options):
    """An axis of planted faults."""
    return {name: {"engine": {"additional_config": {"fault": name, **options}}} for name in names}


def faults_by_variable(*names):
    """The same for a strict run, which would fail a case whose `additional_config` nothing proves."""
    return {name: {"env": {"PLANTED_FAULT": name}} for name in names}


def on(engine, root):
    project = Project(root)
    project.options = [f"--matrix-python={engines.engine(engine)}"]
    # The two engines would overwrite each other's notes on models there, which take ten seconds to make again.
    project.env["VLLM_CACHE_ROOT"] = str(engines.CACHE / "vllm" / engine)
    return project


@pytest.fixture
def project(tmp_path):
    return on("current", tmp_path)


@pytest.fixture(scope="session")
def models():
    def make(folder):
        subprocess.run([engines.engine("current"), MAKE_MODELS, folder], check=True)

    return engines.once(engines.CACHE / "test-models", MAKE_MODELS.read_text(), make)


@pytest.fixture(scope="session")
def small(models):
    """The default model's first two layers and first tokens, for tests that do not turn on the judge's margins."""
    return str(models / "small")


@pytest.fixture(scope="session")
def whole_vocabulary(models):
    """The same two layers with all tokens, which the shipped EAGLE head needs."""
    return str(models / "whole_vocabulary")
