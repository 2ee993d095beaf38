"""Computes the digests by which the harness knows that two test cases would build the very same engine.

Such cases can share one engine, which saves time.

`VllmConfig.compute_hash()` is not enough, because it covers only the settings that are meant to affect the compiled
graph. This module takes every attribute of the resolved configuration. A value that it cannot read gets a random
digest, so that such an engine is never shared.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import hashlib
import json
import os
import re
import sys
import types
import uuid
from pathlib import Path
from typing import Any

from .protocol.wire import Arguments

IGNORED_FIELDS = frozenset(
    {
        "instance_id",  # Random for each configuration. It only names log and profile files.
        "engine_id",  # Random for each configuration. It only names the engine in KV transfer.
        "data_parallel_master_port",  # These are free ports that vLLM picks while it resolves.
        "_data_parallel_master_port_list",
        "_coord_store_port",
    }
)
# Shells, CI services, pytest and the harness set these environment variables. They change from run to run, and no
# engine depends on them.
IGNORED_VARIABLES = re.compile(
    r"(_|PWD|OLDPWD|SHLVL|HOSTNAME|COLUMNS|LINES|TERM|TMUX.*|SSH_.*|XDG_SESSION_.*|INVOCATION_ID|JOURNAL_STREAM"
    r"|MAKE.*|MFLAGS|PYTEST_.*|MATRIX_JOB_FOLDER|TMPDIR|VLLM_NIXL_SIDE_CHANNEL_PORT|VLLM_MOONCAKE_BOOTSTRAP_PORT"
    r"|GITHUB_.*|RUNNER_.*|ACTIONS_.*|CI_.*|GITLAB_.*|BUILDKITE.*)$"
)
_MAX_DEPTH = 12


def plain(value: Any, depth: int = 0) -> Any:
    """Return a configuration object as JSON data."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (type, types.FunctionType)) and "<" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, (bytes, os.PathLike)) or type(value).__name__ in ("dtype", "device"):
        return str(value)
    if depth < _MAX_DEPTH:
        if isinstance(value, dict):
            return {str(key): plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [plain(item, depth + 1) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted((plain(item, depth + 1) for item in value), key=repr)
        if (attributes := _attributes(value)) is not None:
            fields = {key: item for key, item in attributes.items() if key not in IGNORED_FIELDS}
            return {"class": type(value).__qualname__, **plain(fields, depth)}
    return f"unreadable {type(value).__qualname__} {uuid.uuid4()}"


def _attributes(value: Any) -> dict[str, Any] | None:
    """Return an object's attributes, or None if they may not be all of its state, as with a function or a tensor."""
    if callable(value) or hasattr(value, "__array__"):
        return None
    if hasattr(value, "__dict__"):
        return dict(vars(value))
    if dataclasses.is_dataclass(value):  # A dataclass with slots, such as `_ModelInfo` in vLLM 0.35.
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def digest(data: Any) -> str:
    """Return a short hash of JSON data, which may contain dataclasses."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=vars).encode()).hexdigest()[:24]


def engine(config: Any, beside: Arguments) -> str:
    """Return a digest of a `VllmConfig`, the arguments that are not part of it (`beside`), and the environment."""
    variables = {name: value for name, value in os.environ.items() if not IGNORED_VARIABLES.match(name)}
    return digest([plain(config), plain(beside), variables])


def loaded_code() -> str:
    """Return a digest of the modification times of the imported files that lie outside `site-packages`.

    The code of an editable install can change while its version stays the same.
    """
    stamps = []
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        is_harness = name.split(".")[0] in ("__main__", "__mp_main__", __package__)
        if isinstance(path, str) and "-packages/" not in path and not is_harness:
            with contextlib.suppress(OSError):
                stamps.append((name, Path(path).stat().st_mtime_ns))
    return digest(sorted(stamps))
