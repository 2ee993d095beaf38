"""Where a model comes from.

A matrix file names a model by a string. Each source in `SOURCES` is tried in turn. The first that recognises the name
turns it into a folder on this machine. `protocol.py` has the interface, and `description.py` says what kind of model a
folder holds. Each other module is one source.
"""

from harness.models.folder import find_in_folder
from harness.models.hub import find_on_hub
from harness.models.miniature import make_miniature
from harness.models.protocol import FetchedModels, Model, ModelRequest, ModelSource, RunJob

SOURCES: tuple[ModelSource, ...] = (make_miniature, find_in_folder, find_on_hub)
"""The Hugging Face hub comes last, because it treats every name as a repository id."""

__all__ = ["SOURCES", "FetchedModels", "Model", "ModelRequest", "ModelSource", "RunJob"]
