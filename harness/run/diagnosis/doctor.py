"""Checks that vLLM and its plugins load in the Python that runs the engines. This implements `vllm-matrix doctor`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from harness.child.protocol.common import Error, Finished, Raised
from harness.child.protocol.doctor import DoctorJob, Loaded, Loading
from harness.child.protocol.packages import GENERAL_PLUGINS, PLATFORM_PLUGINS, Packages, Plugin
from harness.results.record import Cause
from harness.run.diagnosis import errors, import_errors
from harness.run.process.child import Expired
from harness.run.process.clock import Clock
from harness.run.process.launcher import Launcher
from harness.run.process.log import Log

LOAD_SECONDS = 600
"""How long one plugin, module or class may take to load."""


@dataclass(frozen=True)
class Remark:
    """One line of the doctor's report."""

    state: Literal["ok", "note", "problem"]
    subject: str
    detail: str = ""


class Doctor:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._registration_errors: dict[tuple[tuple[str, str], ...], Cause | None] = {}

    def examine(self, packages: Packages, env: Mapping[str, str]) -> Iterator[Remark]:
        """Yield a remark on vLLM, on each plugin, and on each worker or backend class that a platform names.

        Each platform plugin is loaded in a separate process, so that one cannot hide another's fault.
        """
        platforms, general = (_allowed(packages, group, env) for group in (PLATFORM_PLUGINS, GENERAL_PLUGINS))
        for plugin in packages.plugins:
            if plugin not in platforms + general:
                yield Remark("note", f"plugin {plugin.name}", "not loaded: VLLM_PLUGINS leaves it out")
        active: list[str] = []
        vllm_loads = False
        # The last round has no platform plugin. It checks vLLM and the general plugins if no earlier round loaded
        # vLLM.
        for round_platforms in [*([plugin] for plugin in platforms), []]:
            if not round_platforms and vllm_loads:
                break
            only_these = {**env, "VLLM_PLUGINS": ",".join(plugin.name for plugin in round_platforms + general)}
            results = list(self._load(DoctorJob(round_platforms, general, register_only=False), only_these, Clock()))
            active += [each.name for each in results if each.kind == "platform plugin" and each.value]
            vllm_loads |= any(each.kind == "vllm" and not each.raised for each in results)
            for loaded in results:
                yield _remark(loaded, results, round_platforms)
        if len(active) > 1:
            detail = f"{' and '.join(active)} are in conflict, as vLLM takes only one; choose with VLLM_PLUGINS"
            yield Remark("problem", "platform plugins", detail)

    def registration_error(self, packages: Packages, env: Mapping[str, str], clock: Clock) -> Cause | None:
        """Return the error of the first platform plugin that fails to register, or None if none does.

        vLLM silently skips such a plugin, and starts on another platform. The answer is cached for each `env`.
        """
        key = tuple(sorted(env.items()))
        platforms = _allowed(packages, PLATFORM_PLUGINS, env)
        if platforms and key not in self._registration_errors:
            results = self._load(DoctorJob(platforms, [], register_only=True), env, clock)
            causes = [errors.not_loaded(each.raised, "import") for each in results if each.raised]
            self._registration_errors[key] = causes[0] if causes else None
        return self._registration_errors.get(key)

    def _load(self, job: DoctorJob, env: Mapping[str, str], clock: Clock) -> Iterator[Loaded]:
        """Run the job, and yield a result for each thing that it loads.

        If the process crashes or hangs, that is the result of the thing that it was loading.
        """
        loading = Loading("vllm", "the interpreter")
        with self._launcher.start(job, env, Log()) as child:
            try:
                clock.enter("import", LOAD_SECONDS)
                while message := child.next(clock):
                    match message:
                        case Loading():
                            loading = message
                            clock.enter("import", LOAD_SECONDS)
                        case Loaded():
                            yield message
                        case Raised():
                            yield Loaded(loading.kind, loading.name, raised=message)
                            return
                        case Finished():
                            return
                child.close()
                cause = errors.exit_cause("the process", child.returncode, "import")
                error = Error(cause.type, [], cause.message, "")
            except Expired:
                error = Error("Timeout", [], f"still loading after {LOAD_SECONDS} s", "")
        yield Loaded(loading.kind, loading.name, raised=Raised([error]))


def _allowed(packages: Packages, group: str, env: Mapping[str, str]) -> list[Plugin]:
    """Return the plugins of this entry point group that `VLLM_PLUGINS` lets vLLM load."""
    names = env["VLLM_PLUGINS"].split(",") if "VLLM_PLUGINS" in env else None
    return [plugin for plugin in packages.plugins if plugin.group == group and (not names or plugin.name in names)]


def _remark(loaded: Loaded, results: list[Loaded], round_platforms: list[Plugin]) -> Remark:
    name = loaded.name or (f"of {round_platforms[0].name}" if round_platforms else "built in")
    subject = name if loaded.kind == "vllm" else f"{loaded.kind} {name}"
    if not loaded.raised:
        return Remark("ok", subject, loaded.value or ("not active here" if loaded.kind == "platform plugin" else ""))
    cause = errors.not_loaded(loaded.raised, "import")
    error = loaded.raised.chain[0]
    # A class that is not the platform's default may need an optional package. That is no problem if another
    # class of its kind, worker or backend, loads.
    lacks_a_module = error.type == "ModuleNotFoundError" and not import_errors.is_missing_from_vllm(error)
    another_loads = any(other.kind == loaded.kind and not other.raised for other in results)
    harmless = loaded.is_alternative and lacks_a_module and another_loads
    return Remark("note" if harmless else "problem", subject, f"{cause.type}: {cause.message}")
