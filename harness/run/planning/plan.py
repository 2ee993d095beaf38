"""Plans how a case runs on this machine: its final model, engine arguments, environment and candidate units.

A *unit* is one card, or one other part of a device that a case can have to itself. Planning starts no engine. If the
machine lacks something that the case needs, planning raises the error that skips or blocks the case.

A case is one test: one combination of a matrix's values. It is blocked if it should run here but cannot be tested. A
contract case calls a plugin's code and builds no engine. A workload is a set of requests and the check of their output.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.child.protocol.engine import Modes
from harness.child.protocol.packages import PLATFORM_PLUGINS, Packages
from harness.child.protocol.wire import Arguments
from harness.child.vllm_compat import attention_variables
from harness.devices.amounts import size
from harness.devices.protocol import Defaults, Unit
from harness.judging import registry
from harness.judging.failure import RequirementNotMet, Unavailable
from harness.matrix.cases.case import Case
from harness.matrix.schema import checks
from harness.matrix.schema.arguments import requested_modes
from harness.matrix.schema.settings import Settings, merge, satisfies
from harness.matrix.vocabulary import AUTO, CUSTOM, DEVICES
from harness.run.planning import roles
from harness.run.planning.machine import Hardware, Machine

MEMORY_SHARE = 0.45
"""`gpu_memory_utilization` unless the case sets it: enough for a small model, and quick to allocate."""
VLLM_MEMORY_SHARE = 0.9
"""What vLLM's own default for that share is taken to be if it cannot be read. No known release has a lower one."""
PARALLEL_SIZES = ("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size")

ROLES = ("decode", "prefill")
"""The engines of a pair, in the order of `Plan.engines`."""

DEFAULT_VARIABLES = {
    # These three keep vLLM off the network. Without them it sends usage statistics,
    # and finds its own address by opening a socket towards a public one.
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # vLLM stops its engine core with SIGTERM. Ray's handler takes that signal for a crash, and aborts the process if it
    # is still running three seconds later. A healthy engine on Ray often needs longer than that to stop.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
# Engines that run side by side would clash on a fixed port. Without these variables, the kernel picks free ones.
_FIXED_PORTS = ("VLLM_PORT", "VLLM_DP_MASTER_PORT", "MASTER_PORT")
# A case joins a Ray cluster only if its matrix says so, and never because the user's shell points at one.
_NOT_INHERITED = (*_FIXED_PORTS, "RAY_ADDRESS")


@dataclass(frozen=True)
class EnginePlan:
    """How one engine of a case is to be built."""

    arguments: Arguments
    modes: Modes
    variables: dict[str, str | None]
    """The environment variables that the device and the case set. None removes a variable."""
    unit_count: int
    """How many units this engine needs to itself."""
    settings: Settings | None = None
    """The case's settings, with those of this engine's role laid over them."""

    def uses_ray(self) -> bool:
        return _uses_ray(self.arguments)

    def memory_share(self, packages: Packages) -> float:
        """Return the share of each unit's memory that must be free before the engine starts."""
        share = self.arguments.get("gpu_memory_utilization", packages.memory_share or VLLM_MEMORY_SHARE)
        # An invalid share is passed on for vLLM to refuse, so it must not make the case wait for memory.
        return share if isinstance(share, (int, float)) and 0 < share <= 1 else MEMORY_SHARE


@dataclass(frozen=True)
class Plan:
    """Everything that is decided about a case before its units are reserved."""

    case: Case
    settings: Settings
    hardware: Hardware
    packages: Packages
    model: str
    """The model's hub name or folder. It is empty for a contract case that needs no model."""
    engines: tuple[EnginePlan, ...]
    """One engine, or one for each of `ROLES`. Units and memory are reserved for all of them together."""
    units: tuple[Unit, ...]
    """All the units that meet the case's requirements."""
    unmet: str | None = None
    """A package requirement that a contract case does not meet.

    The case's platform plugin is still loaded. If that works the case is skipped, and otherwise it is blocked.
    """

    @property
    def engine(self) -> EnginePlan:
        """The engine that gives the output: the only one, or the decode engine of a pair."""
        return self.engines[0]

    @property
    def prefill(self) -> Plan | None:
        """For a pair of engines, the plan as it would be if the prefill engine were the only one."""
        if len(self.engines) == 1:
            return None
        return replace(self, settings=self.engines[1].settings or self.settings, engines=self.engines[1:])

    @property
    def unit_count(self) -> int:
        return sum(engine.unit_count for engine in self.engines)

    def environment(self) -> dict[str, str]:
        """Return the engine's whole environment, except for the variables that choose its units."""
        return engine_environment(self.hardware.host.env, self.engine.variables)


def engine_environment(host: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Return the environment for a child process. The hub is offline there, since models are fetched beforehand."""
    user = {name: value for name, value in host.items() if name not in _NOT_INHERITED}
    return with_variables({**DEFAULT_VARIABLES, **user, "HF_HUB_OFFLINE": "1"}, changes)


def with_variables(env: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Return `env` with `changes` applied. None removes a variable, and a leading `~/` is expanded as by a shell."""
    kept = {name: value for name, value in env.items() if name not in changes}
    return kept | {name: _with_home(value) for name, value in changes.items() if value is not None}


def _with_home(value: str) -> str:
    return f"{Path.home()}{value[1:]}" if value.startswith("~/") else value


def make_plan(case: Case, machine: Machine, model: str | None) -> Plan:
    """Plan a case, or raise `NoVerdict` if it cannot run here. `model` is the value of `--matrix-model`."""
    settings = case.settings()
    settings = settings.model_copy(
        update={"checks": [checks.located(each, case.matrix.path) for each in settings.checks]}
    )
    hardware = machine.hardware(case)
    if settings.contract:
        return _contract_plan(case, settings, machine, model)
    model = _model(case, settings, hardware, model)
    if not settings.roles:
        return _engine_plan(case, settings, machine, model, None)
    decode, prefill = (_engine_plan(case, roles.settings_of(settings, role), machine, model, role) for role in ROLES)
    engines = (decode.engine, prefill.engine)
    units = _suitable_units(case, settings, hardware, sum(engine.unit_count for engine in engines))
    return replace(decode, engines=engines, units=units)


def _engine_plan(case: Case, settings: Settings, machine: Machine, model: str, role: str | None) -> Plan:
    """Plan one engine as if it were the case's only one. `settings` must include those of its role."""
    hardware = machine.hardware(case)
    defaults = _defaults_for(settings, model, hardware.device.defaults)
    engine = merge(defaults.engine, settings.engine)
    # The user's environment variables win over the device's defaults, and the case's over both.
    env = {name: value for name, value in defaults.env.items() if name not in machine.host.env} | settings.env
    count = max(
        1 if role else settings.requires.device_count,
        math.prod(parallel_size(engine.get(name)) for name in PARALLEL_SIZES),
    )
    units = _suitable_units(case, settings, hardware, count)
    packages = machine.packages(env)
    if platform_name := settings.requires.platform_plugin:
        _plugin_names(platform_name, packages, machine.host.python)
    if unmet := _unmet_package(settings, packages, machine.host.python):
        raise RequirementNotMet(unmet)
    modes = Modes(**case.modes(engine) | (requested_modes(getattr(settings.roles, role).engine) if role else {}))
    env |= _backend_variables(packages, engine, modes)
    if defaults.eager and {modes.cudagraph_mode, modes.compilation_mode} <= {AUTO, "NONE"}:
        engine.setdefault("enforce_eager", True)
    if hardware.device.exclusive:  # Each case has its units to itself, unlike on a CPU.
        engine.setdefault("gpu_memory_utilization", MEMORY_SHARE)
    # In a matrix, null leaves the share to vLLM. Older releases refuse None, so the argument is left out.
    if engine.get("gpu_memory_utilization") is None:
        engine.pop("gpu_memory_utilization", None)
    return Plan(case, settings, hardware, packages, model, (EnginePlan(engine, modes, env, count, settings),), units)


def _defaults_for(settings: Settings, model: str, defaults: Defaults) -> Defaults:
    """Return the device's defaults, with those that apply only to some features or to its own model added."""
    requested = merge(defaults.engine, *(each.engine for each in registry.named_by(settings)), settings.engine)
    needed = [each for argument, each in defaults.prerequisites.items() if requested.get(argument)]
    engine = merge(*(each.engine for each in needed), defaults.engine)
    if defaults.max_model_len and model == defaults.model and not settings.workload.shrink:
        engine.setdefault("max_model_len", defaults.max_model_len)
    return replace(defaults, engine=engine, env=merge(*(each.env for each in needed), defaults.env))


def _contract_plan(case: Case, settings: Settings, machine: Machine, model: str | None) -> Plan:
    """Plan a contract case. It needs no unit, and of its device's defaults it uses only the model."""
    hardware = machine.hardware(case)
    engine, env = dict(settings.engine), dict(settings.env)
    packages = machine.packages(env)
    unmet = _unmet_package(settings, packages, machine.host.python)
    platform_name = settings.requires.platform_plugin
    if platform_name:
        env.setdefault("VLLM_PLUGINS", ",".join(_plugin_names(platform_name, packages, machine.host.python)))
    plugin_can_be_tried = platform_name and "vllm" in packages.versions
    if unmet and not plugin_can_be_tried:
        raise RequirementNotMet(unmet)
    modes = Modes(**case.modes(engine))
    env |= _backend_variables(packages, engine, modes)
    model = _model(case, settings, hardware, model)
    return Plan(case, settings, hardware, packages, model, (EnginePlan(engine, modes, env, 0),), (), unmet)


def _backend_variables(packages: Packages, engine: Arguments, modes: Modes) -> dict[str, str]:
    """vLLM 0.11 takes the attention backend from environment variables, and later releases from an argument."""
    return attention_variables(engine, modes) if packages.backend_by_variable else {}


def _model(case: Case, settings: Settings, hardware: Hardware, matrix_model: str | None) -> str:
    """Return the model to load. `matrix_model` is the value of `--matrix-model`."""
    needs_one = not settings.call or settings.names_used() & {"config", "model"}
    if not needs_one:
        return ""
    if matrix_model and not case.has_own_model():
        return matrix_model
    return settings.model or _model_of_a_workload(settings) or hardware.device.defaults.model


def _uses_ray(arguments: Arguments) -> bool:
    return "ray" in (arguments.get("distributed_executor_backend"), arguments.get("data_parallel_backend"))


def parallel_size(value: Any) -> int:
    """Return the number of ranks. An invalid value counts as 1 here, and is passed on for vLLM to refuse."""
    return value if isinstance(value, int) and value > 1 else 1


def _suitable_units(case: Case, settings: Settings, hardware: Hardware, count: int) -> tuple[Unit, ...]:
    """Return the units that meet `settings.requires`, or raise `NoVerdict` if there are too few."""
    inventory, requires = hardware.inventory, settings.requires
    if inventory.state == "absent":
        raise RequirementNotMet(f"no {case.device} device: {inventory.reason}")
    names = {case.device} if case.device in DEVICES else {case.device, CUSTOM}
    if requires.device and names.isdisjoint(requires.device):
        raise RequirementNotMet(f"needs the device {' or '.join(requires.device)}")
    if inventory.state == "broken":
        raise Unavailable("DeviceBroken", f"{case.device} is broken: {inventory.reason}")
    units = tuple(unit for unit in inventory.units if satisfies(unit.capability or "", requires.capability or ""))
    if not units:
        found = ", ".join(sorted({unit.capability or "unknown" for unit in inventory.units}))
        raise RequirementNotMet(f"needs capability {_range(requires.capability)}, and {case.device} has {found}")
    # All parallel ranks can share one CPU, so on such a device only `requires.device_count` applies.
    needed = count if hardware.device.exclusive else requires.device_count
    if len(units) < needed:
        raise RequirementNotMet(f"needs {needed} {case.device} devices, and there are {len(units)}")
    return _large_enough(units, requires.memory, needed, case.device) if requires.memory else units


def _large_enough(units: tuple[Unit, ...], memory: int, needed: int, device: str) -> tuple[Unit, ...]:
    # A unit of unknown size counts as large enough. Otherwise the case would be skipped on it in every run.
    large = tuple(unit for unit in units if not unit.total_bytes or unit.total_bytes >= memory)
    if len(large) >= needed:
        return large
    each = f" on each of {needed} devices" if needed > 1 else ""
    sizes = Counter(size(unit.total_bytes) if unit.total_bytes else "unknown" for unit in units)
    found = ", ".join(f"{count} x {total}" for total, count in sizes.items())
    raise RequirementNotMet(f"needs {size(memory)} of memory{each}, and {device} has {found}")


def _plugin_names(platform_name: str, packages: Packages, python: str) -> list[str]:
    """Return the names of all vLLM plugins in the distributions that provide the platform.

    A closed-source plugin may not have that name in any of its entry points. So if none has it but `torch_NAME` is
    installed, every platform plugin is taken. Raises `RequirementNotMet` if there is none.
    """
    platforms = [point for point in packages.plugins if point.group == PLATFORM_PLUGINS]
    matching = [
        point for point in platforms if platform_name in f"{point.name} {point.value} {point.distribution}".lower()
    ]
    if not (matching := matching or (platforms if f"torch_{platform_name}" in packages.versions else [])):
        raise RequirementNotMet(f"needs vLLM's platform plugin for {platform_name}, which {python} does not have")
    distributions = {point.distribution for point in matching}
    return sorted({point.name for point in packages.plugins if point.distribution in distributions})


def _unmet_package(settings: Settings, packages: Packages, python: str) -> str | None:
    """Return why the case must be skipped if a package is missing or has the wrong version, or else None."""
    needed = settings.requires.packages
    if not settings.call or settings.names_used() & {"config", "platform"}:
        needed = {"vllm": "", **needed}
        # Without Ray, vLLM raises an error that would look like the platform's refusal.
        if _uses_ray(settings.engine):
            needed.setdefault("ray", "")
        package = roles.CONNECTOR_PACKAGES.get(roles.connector_of(settings.engine) or "")
        if package and settings.stage == "generate":
            needed.setdefault(package, "")
    for name, specifier in needed.items():
        if name not in packages.versions:
            hint = "; name the interpreter that has it with --matrix-python" if name == "vllm" else ""
            return f"needs the package {name}, which {python} does not have{hint}"
        if not satisfies(packages.versions[name], specifier or ""):
            return f"needs {name} {_range(specifier)}, and {packages.versions[name]} is installed"
    return None


def _range(specifier: str | None) -> str:
    """Return a version range as the user typed it: `==9.0.*` becomes `9.0`."""
    return (specifier or "").removeprefix("==").removesuffix(".*")


def _model_of_a_workload(settings: Settings) -> str | None:
    return next(filter(None, (workload.model for workload in registry.named_by(settings))), None)
