"""The requests of the workload `many`."""

import contextlib

from vllm_matrix_child.protocol.engine import TextOptions
from vllm_matrix_child.workloads import sampling, text

from tests.planted import graded_faults


def run(engine, runs):
    return [one(engine, *each) for each in runs]


def one(engine, workload, seed, fault):
    engine.llm.reset_prefix_cache()
    with graded_faults.planted(engine.llm, *fault) if fault else contextlib.nullcontext():
        return text.run(engine, TextOptions(False, [], seed)) if workload == "text" else sampling.run(engine, seed)
