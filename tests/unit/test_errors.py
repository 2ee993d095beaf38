"""What one exception, or one exit, means."""

from dataclasses import replace
from signal import SIGSEGV

import pytest

from harness.child.protocol.common import Error, Raised
from harness.child.protocol.engine import WorkloadSpec
from harness.child.workload_api.loading import load_requests
from harness.run.diagnosis import errors
from harness.run.recording.records import status_of
from harness.workloads.text import Text
from harness.workloads.text.plan import TextPlan
from tests.unit.builders import raised, text_plan


def fit_to_platform(plan, refusal):
    """A function of a built-in workload, imported as the engine's interpreter imports it."""
    return load_requests(WorkloadSpec("text", str(Text.requests), None)).fit_to_platform(plan, refusal)


@pytest.mark.parametrize(
    ("error", "phase", "status"),
    [
        (raised(ValueError("no")), "configure", "rejected"),
        (raised(AssertionError("no")), "configure", "rejected"),
        (raised(RuntimeError("no")), "configure", "rejected"),
        (raised(NotImplementedError("no")), "build", "rejected"),
        (raised(RuntimeError("no")), "build", "crashed"),
        (raised(AssertionError("no")), "build", "crashed"),
        (raised(TypeError("no")), "configure", "crashed"),
        (raised(UnicodeError("no")), "build", "crashed"),
        (raised(ValueError("no")), "generate", "crashed"),
        (raised(ValueError("no")), "shutdown", "crashed"),
        (raised(RuntimeError("no")), "call", "rejected"),
        (raised(RecursionError("no")), "configure", "crashed"),
        (raised(RuntimeError("Connection reset by peer")), "configure", "crashed"),
        (raised(RuntimeError("Engine core initialization failed")), "call", "crashed"),
        (raised(RuntimeError("Worker failed with error"), ValueError("no")), "build", "rejected"),
        (raised(ValueError("no [type=value_error, input_value='out_of_memory']")), "configure", "rejected"),
        (raised(ValueError("no")), "prepare", "blocked"),
        (raised(ValueError("no")), "import", "blocked"),
        (raised(ImportError("no")), "import", "blocked"),
        (raised(ValueError("Free memory on device (1/80 GiB) on startup is less")), "build", "blocked"),
        (raised(AssertionError("Error in memory profiling. Initial free memory 60 GiB")), "build", "blocked"),
        (raised(OSError(28, "No space left on device")), "build", "blocked"),
        (raised(ValueError("No available memory for the cache blocks.")), "build", "out_of_memory"),
        (raised(ValueError("To serve at least one request with the model's max seq len")), "build", "out_of_memory"),
        (raised(RuntimeError("NPU out of memory. Tried to allocate")), "generate", "out_of_memory"),
        (raised(ValueError("cannot load"), MemoryError()), "build", "out_of_memory"),
    ],
)
def test_an_error_gets_its_status(error, phase, status):
    assert status_of(errors.classify(error, phase)) == status


@pytest.mark.parametrize("phase", ["configure", "build", "generate", "call"])
def test_our_own_error_is_never_charged_to_the_device(phase):
    with pytest.raises(ValueError, match="empty") as caught:
        fit_to_platform(TextPlan(), refusal=None)
    failure = errors.classify(raised(caught.value), phase)
    assert (status_of(failure), failure.cause.type, failure.cause.phase) == ("blocked", "InternalError", phase)
    assert failure.cause.message == f"ValueError: {caught.value}; this says nothing of the device"


def test_an_error_that_only_passes_through_our_code_is_the_engines():
    def refusal(request):
        raise ValueError("no")

    with pytest.raises(ValueError, match="no") as caught:
        fit_to_platform(text_plan(), refusal)
    assert status_of(errors.classify(raised(caught.value), "generate")) == "crashed"


def test_a_bare_assertion_is_named_by_its_place():
    error = Error("AssertionError", ["Exception"], "", '  File "/site/vllm/config/cache.py", line 7, in check\n')
    assert errors.classify(Raised([error]), "configure").cause.message == "raised in check (cache.py:7)"
    assert errors.classify(Raised([replace(error, message=" no\n")]), "configure").cause.message == "no"


def test_a_plugin_that_needs_another_vllm_is_blocked_and_no_crash():
    frames = '  File "/site/acme/worker.py", line 3, in <module>\n'
    error = Error("ImportError", ["Exception"], "cannot import name 'cdiv' from 'vllm.utils'", frames)
    failure = errors.classify(Raised([error]), "build")
    message = "/site/acme/worker.py:3 needs cdiv from vllm.utils, which this vLLM does not have"
    assert (status_of(failure), failure.cause.message) == ("blocked", message)


@pytest.mark.parametrize(
    ("returncode", "phase", "kind", "words"),
    [
        (0, "build", "Exit", "it exited with code 0 and gave no complete result"),
        (3, "shutdown", "Exit", "it exited with code 3 as it shut down"),
        (-SIGSEGV, "build", "SIGSEGV", "it was killed by SIGSEGV"),
        (None, "build", "SIGKILL", "it was killed by SIGKILL"),
        (-40, "build", "signal 40", "it was killed by signal 40"),
    ],
)
def test_an_exit_in_words(returncode, phase, kind, words):
    cause = errors.exit_cause("it", returncode, phase)
    assert (cause.type, cause.message.partition(" (")[0], cause.phase) == (kind, words, phase)
