"""Makes miniatures in a cache folder, one after another, and reports each one's folder over `channel`.

A miniature is a model of a few layers with random weights. Importing Transformers takes longer than making one, so this
process serves many. It imports nothing heavy for a miniature that is in the cache already.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from .. import miniatures
from ..channel import Channel
from ..exceptions import NoMiniature
from ..fingerprint import digest
from ..miniatures import catalogue, checkpoint, shapes
from ..protocol.common import Job
from ..protocol.fetch import ModelFolder
from ..protocol.miniature import Catalogue, MiniatureJob


def run(job: Job, channel: Channel) -> None:
    while isinstance(job, MiniatureJob):
        channel.send(ModelFolder(str(_cached(job)), revision=None))
        job = channel.receive(Job)
    channel.send(Catalogue(catalogue.architectures()))


def _cached(job: MiniatureJob) -> Path:
    """The miniature's folder. Its name covers all that the miniature depends on, so that a stale one is never used."""
    libraries = ["torch", "transformers", "tokenizers", *["compressed-tensors"] * bool(job.scheme)]
    code = [file.read_text(encoding="utf-8") for file in sorted(Path(miniatures.__file__).parent.glob("*.py"))]
    key = digest([job.architecture.lower(), job.real_config, job.scheme, code, list(map(metadata.version, libraries))])
    folder = Path(job.cache, key[:24])
    with _locked(Path(job.cache)):
        if not folder.exists():
            # A folder gets its name only once it is complete.
            unfinished = folder.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            _write(unfinished, job)
            unfinished.rename(folder)
        os.utime(folder)  # Folders that have not been used for a while are removed.
    return folder


def _write(folder: Path, job: MiniatureJob) -> None:
    model_class = catalogue.class_of(job.architecture)
    expected = model_class.config_class.model_type
    if job.real_config and job.real_config.get("model_type") != expected:
        found = job.real_config.get("model_type")
        raise NoMiniature(f"its model_type is {found!r}, and that of {model_class.__name__} is {expected!r}")
    config = shapes.miniature_config(model_class, job.real_config)
    checkpoint.write_checkpoint(folder, model_class.__name__, config, job.scheme)


@contextlib.contextmanager
def _locked(cache: Path) -> Iterator[None]:
    """Keep other runs out of the cache, since they may want the same miniature."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
