"""The job of `doctor`: loads vLLM, its plugins and the classes that they name, and reports each attempt."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import pkgutil
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from . import notes, worker
from .channel import Channel

_NAMED_CLASS = re.compile(r"(\w+\.)+\w*(?P<kind>Worker|Backend)\w*")
_PLAIN_ATTENTION = {
    "selected_backend": None,
    "head_size": 128,
    "num_heads": 16,
    "kv_cache_dtype": "auto",
    "block_size": 128,
    "use_v1": True,
    "attn_type": "decoder",
}


class _Selector(types.SimpleNamespace):
    """What newer vLLMs pass to choose a backend. Every feature that it does not name is off."""

    def __getattr__(self, name: str) -> bool:
        return False


class _Examination:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def attempt(self, kind: str, name: str, load: Callable[[], object], **facts: Any) -> bool:
        self._channel.send("trying", kind=kind, name=name)
        try:
            value = load()
        except (Exception, SystemExit) as error:
            self._channel.send("tried", kind=kind, name=name, error=notes.describe(error), **facts)
            return False
        self._channel.send("tried", kind=kind, name=name, value=value if isinstance(value, str) else None, **facts)
        return True

    def plugin(self, kind: str, point: dict[str, str]) -> bool:
        """vLLM would swallow an error in loading an entry point, and in calling a platform's."""
        entry = importlib.metadata.EntryPoint(point["name"], point["value"], point["group"])
        return self.attempt(kind, point["name"], lambda: entry.load()())

    def classes(self, platform: Any) -> None:
        chosen = {"worker": _default(_worker), "backend": None}
        named: dict[str, str] = {}
        if not worker.platform()["in_tree"]:
            chosen["backend"] = _default(functools.partial(_backend, platform))
            named = _named_in_source(type(platform))
        named |= {path: kind for kind, path in chosen.items() if path}
        for path, kind in named.items():
            self.attempt(kind, path, functools.partial(_load_class, path), default=path == chosen[kind])


def run(request: dict[str, Any], channel: Channel) -> None:
    examination = _Examination(channel)
    # In a run vLLM comes first, and an entry point may rely on that. What fails here fails again below, by name.
    with contextlib.suppress(Exception):
        importlib.import_module("vllm.platforms")
    registered = [examination.plugin("platform plugin", point) for point in request["platforms"]]
    if (
        all(registered)
        and not request["register_only"]
        and examination.attempt("platform", "", lambda: "{class} for {name!r}".format(**worker.platform()))
        and examination.attempt("vllm", "vllm.entrypoints.llm", _import_vllm)
    ):
        for point in request["general"]:
            examination.plugin("general plugin", point)
        examination.classes(sys.modules["vllm.platforms"].current_platform)
    channel.send("result")


def _import_vllm() -> None:
    importlib.import_module("vllm.entrypoints.llm")
    plugins: Any = importlib.import_module("vllm.plugins")
    plugins.plugins_loaded = True  # They are loaded here, one by one.


def _load_class(path: str) -> None:
    module, _, name = path.rpartition(".")
    pkgutil.resolve_name(f"{module}:{name}")


def _default(choose: Callable[[], object]) -> str | None:
    """A platform may need a model or its hardware to choose. Then only the names in its source are known."""
    with contextlib.suppress(Exception):
        path = choose()
        if isinstance(path, str) and "." in path:
            return path
    return None


def _worker() -> object:
    from vllm.config import VllmConfig

    return VllmConfig().parallel_config.worker_cls


def _backend(platform: Any) -> object:
    import torch

    plain = {**_PLAIN_ATTENTION, "dtype": torch.float16}
    plain["attn_selector_config"] = _Selector(**plain)
    parameters = inspect.signature(platform.get_attn_backend_cls).parameters.values()
    needed = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return platform.get_attn_backend_cls(**{name: plain.get(name, False) for name in needed})


def _named_in_source(platform: type) -> dict[str, str]:
    """The path of every worker and backend class that is spelt out in the platform's module, with its kind."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[platform.__module__]))
    except (OSError, TypeError):  # A compiled module has no source.
        return {}
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return {found[0]: found["kind"].lower() for found in map(_NAMED_CLASS.fullmatch, texts) if found}
