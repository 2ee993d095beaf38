"""The requests of the workload `many`."""

import contextlib

from vllm_matrix_child.protocol.engine import WorkloadSpec
from vllm_matrix_child.workload_api.loading import load_requests

from harness import Transcript
from tests.planted import graded_faults


def run(engine, runs):
    return [one(engine, **each) for each in runs]


def one(engine, name, requests, options, fault):
    """Run one built-in workload, and return its name with its transcript."""
    engine.llm.reset_prefix_cache()
    engine.transcript = Transcript()
    with graded_faults.planted(engine.llm, *fault) if fault else contextlib.nullcontext():
        return name, load_requests(WorkloadSpec(name, requests, options)).run(engine, options)
