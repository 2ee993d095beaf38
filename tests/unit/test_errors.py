"""What one exception, or one exit, means."""

import pytest

from harness.run.diagnosis import errors
from harness.run.records import status_of
from tests.unit.builders import raised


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
