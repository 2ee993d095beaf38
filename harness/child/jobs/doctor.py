"""The job of `vllm-matrix doctor`: loads vLLM, its plugins and their classes one by one, and reports on each.

It runs in a child process, and sends its reports over `channel` to the parent, which is the command's process.
"""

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
from collections.abc import Callable
from typing import Any

from .. import backend_choice, incidents
from ..channel import Channel
from ..protocol.common import Finished
from ..protocol.doctor import DoctorJob, Loaded, Loading
from ..protocol.packages import Plugin
from ..readback.configuration import read_platform

_NAMED_CLASS = re.compile(r"(\w+\.)+\w*(?P<kind>Worker|Backend)\w*")


class _Loader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def load_and_report(self, kind: str, name: str, load: Callable[[], object], is_alternative: bool = False) -> bool:
        """Call `load`, tell the parent how that went, and return whether it worked.

        `kind` says what is loaded, such as `worker` or `general plugin`.
        `is_alternative` marks a class that the platform names but does not use by default.
        """
        self._channel.send(Loading(kind, name))
        try:
            value = load()
        except (Exception, SystemExit) as error:
            self._channel.send(Loaded(kind, name, raised=incidents.describe(error), is_alternative=is_alternative))
            return False
        self._channel.send(Loaded(kind, name, value if isinstance(value, str) else None, is_alternative=is_alternative))
        return True

    def plugin(self, kind: str, plugin: Plugin) -> bool:
        """Load and call a plugin's entry point. This is done here because vLLM would swallow an error in either."""
        entry = importlib.metadata.EntryPoint(plugin.name, plugin.value, plugin.group)
        return self.load_and_report(kind, plugin.name, lambda: entry.load()())

    def classes(self, platform: Any) -> None:
        """Load the platform's default worker and attention backend, and any others that a plugin's source names."""
        chosen = {"worker": _default(_worker), "backend": None}
        named: dict[str, str] = {}
        if not read_platform().in_tree:
            chosen["backend"] = _default(backend_choice.backend_class_path)
            named = _named_in_source(type(platform))
        named |= {path: kind for kind, path in chosen.items() if path}
        for path, kind in named.items():
            self.load_and_report(kind, path, functools.partial(_load_class, path), is_alternative=path != chosen[kind])


def run(job: DoctorJob, channel: Channel) -> None:
    loader = _Loader(channel)
    # In a real run vLLM is imported before its plugins, and a plugin may rely on that. Any error here comes again
    # below, where it is reported for the right part.
    with contextlib.suppress(Exception):
        importlib.import_module("vllm.platforms")
    registered = [loader.plugin("platform plugin", point) for point in job.platforms]
    if (
        all(registered)
        and not job.register_only
        and loader.load_and_report("platform", "", _describe_platform)
        and loader.load_and_report("vllm", "vllm.entrypoints.llm", _import_vllm)
    ):
        for point in job.general:
            loader.plugin("general plugin", point)
        loader.classes(sys.modules["vllm.platforms"].current_platform)
    channel.send(Finished())


def _describe_platform() -> str:
    platform = read_platform()
    return f"{platform.class_name} for {platform.name!r}"


def _import_vllm() -> None:
    importlib.import_module("vllm.entrypoints.llm")
    plugins: Any = importlib.import_module("vllm.plugins")
    plugins.plugins_loaded = True  # This job loads the general plugins itself, one by one.


def _load_class(path: str) -> None:
    module, _, name = path.rpartition(".")
    pkgutil.resolve_name(f"{module}:{name}")


def _default(choose: Callable[[], object]) -> str | None:
    """Return the class path that `choose` gives, or None. A platform may need a model or its hardware to choose."""
    with contextlib.suppress(Exception):
        path = choose()
        if isinstance(path, str) and "." in path:
            return path
    return None


def _worker() -> object:
    from vllm.config import VllmConfig

    return VllmConfig().parallel_config.worker_cls


def _named_in_source(platform: type) -> dict[str, str]:
    """Return the path of each worker or backend class that the platform's source has as a string, with its kind.

    The kind is `worker` or `backend`.
    """
    try:
        tree = ast.parse(inspect.getsource(sys.modules[platform.__module__]))
    except (OSError, TypeError):  # A compiled module has no source.
        return {}
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return {found[0]: found["kind"].lower() for found in map(_NAMED_CLASS.fullmatch, texts) if found}
