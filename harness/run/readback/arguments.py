"""Finds the engine arguments that a case set, and that nothing showed to be at work.

An engine that ignores an argument still gives right output, and keeps the value in its configuration. So neither of
those is a proof. An argument is proven if the workers saw its feature in use, or if a workload or one of the case's
checks used the feature. `exempt_arguments` lists the arguments that need no proof.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
A case's checks are further code that its matrix names. The read-back is what vLLM's workers report about what really
ran. The effective values are worked out from it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from pydantic import JsonValue

from harness.child.protocol.readback import ReadBack
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import AUTO
from harness.results.record import Values
from harness.run.readback.comparison import same
from harness.run.readback.exempt_arguments import DEFAULTS, EXEMPT

# The keys of these mappings have little to do with one another, so each is proven or unverified by itself.
_SPLIT_BY_KEY = (
    "additional_config",
    "attention_config",
    "compilation_config",
    "kernel_config",
    "pooler_config",
    "speculative_config",
)

# These arguments are proven when the effective value on the right equals them. vLLM makes its workers and its scheduler
# from the class names in its configuration, so for those the configuration does say what ran.
_PROVEN_BY_VALUE = {
    "worker_cls": "worker_cls",
    "scheduler_cls": "scheduler_cls",
    "data_parallel_size": "data_parallel_size",
    "speculative_config.attention_backend": "drafter_backend",
}


def unproven(settings: Settings, read_back: ReadBack, ran: Values, exercised: Collection[str]) -> list[str]:
    """Return the names of the case's engine arguments that need a proof and have none.

    `ran` holds the effective values. `exercised` names the arguments whose features the case's workloads used. The key
    of a mapping is named with a dot, as in `additional_config.fuse_moe`. A proof of the mapping covers all of its keys.
    """
    proven = {*exercised, *_seen_by_every_worker(read_back), *(settings.prove.arguments if settings.checks else ())}
    return [
        name
        for name, value in _flattened(settings.engine)
        if _needs_proof(name, value)
        and proven.isdisjoint({name, name.partition(".")[0]})
        and not (name in _PROVEN_BY_VALUE and same(value, ran.get(_PROVEN_BY_VALUE[name])))
    ]


def _flattened(arguments: Values) -> Iterator[tuple[str, JsonValue]]:
    for name, value in arguments.items():
        if name in _SPLIT_BY_KEY and isinstance(value, dict):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        elif name == "compilation_config":  # A number or a word in place of the mapping is the compile mode.
            yield "compilation_config.mode", value
        else:
            yield name, value


def _needs_proof(name: str, value: JsonValue) -> bool:
    is_default = name in DEFAULTS and str(value).lower() == str(DEFAULTS[name]).lower()
    return not (name in EXEMPT or is_default or _asks_for_nothing(value))


def _asks_for_nothing(value: JsonValue) -> bool:
    """Whether the value switches its feature off, or leaves the choice to vLLM."""
    # In a mapping only null and false say so. A zero may be a request, as in `{temperature: 0}`.
    if isinstance(value, dict):
        return all(inner is None or inner is False for inner in value.values())
    return not value or value == AUTO


def _seen_by_every_worker(read_back: ReadBack) -> set[str]:
    """The arguments whose value each worker read from what it built, or whose feature each worker has in use."""
    seen = [{*worker.loaded, *worker.features_in_use} for worker in read_back.workers]
    return set.intersection(*seen) if seen else set()
