"""The source of a model on the Hugging Face hub, or on ModelScope if `VLLM_USE_MODELSCOPE` is set."""

from __future__ import annotations

from harness.child.jobs.fetch import download_model
from harness.child.protocol.fetch import FetchJob
from harness.models.protocol import Model, ModelRequest, RunJob


def find_on_hub(request: ModelRequest, run_job: RunJob) -> Model:
    """The download uses the hub's library in the engine's interpreter, so that it fills the cache that vLLM reads."""
    found = run_job(FetchJob(request.name, request.revision, request.needs_weights))
    recipe = (download_model, request.name, found.revision, request.needs_weights)
    return Model(found.path, request.name, found.revision, recipe)
