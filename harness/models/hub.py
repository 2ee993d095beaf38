"""Downloads a model from the Hugging Face hub, or from ModelScope if `VLLM_USE_MODELSCOPE` is set."""

from __future__ import annotations

from harness.child.jobs.fetch import download_model
from harness.child.protocol.fetch import FetchJob
from harness.models.protocol import Model, ModelRequest, RunJob


def find_on_hub(request: ModelRequest, run_job: RunJob) -> Model:
    """`run_job` downloads in the Python environment that has vLLM, so that it fills the cache that vLLM reads."""
    found = run_job(FetchJob(request.name, request.revision, request.needs_weights))
    # A script that reproduces a failure makes this call to get the same model on another machine.
    recipe = (download_model, request.name, found.revision, request.needs_weights)
    return Model(found.path, request.name, found.revision, recipe)
