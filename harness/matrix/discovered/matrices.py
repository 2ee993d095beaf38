"""The matrices that put a platform's claims to the test."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from harness.matrix.discovered import graphs
from harness.matrix.discovered.draft import Draft
from harness.matrix.discovered.found import Found
from harness.matrix.vocabulary import CUDAGRAPH_MODES

_EAGER = {"cudagraph_mode": "NONE", "compilation_mode": "NONE"}
_ORIGINAL = "Qwen/Qwen2.5-0.5B-Instruct"
_CHECKPOINTS = {
    "awq": f"{_ORIGINAL}-AWQ",
    "auto_awq": f"{_ORIGINAL}-AWQ",
    "gptq": f"{_ORIGINAL}-GPTQ-Int4",
    "auto_gptq": f"{_ORIGINAL}-GPTQ-Int4",
}
_QUANTISES_AS_IT_LOADS = "fp8"
_WELL_KNOWN = ("fp8", "compressed-tensors", "modelopt")
"""Methods that vLLM has had under one name since 0.11, so that only a platform can refuse them."""


def first(found: Found) -> list[Draft]:
    """One engine for each backend and each further data type, and no compilation: a page within minutes."""
    return [_backends(found), _dtypes(found)]


def further(found: Found) -> list[Draft]:
    """These compile, or download more."""
    drafts = _graph_modes(found), _features(found), _quantization(found)
    return [draft for draft in drafts if draft]


def _backends(found: Found) -> Draft:
    backends, has_graphs = found.backends(), found.claims.graphs
    default = next(iter(backends))
    strongest = {name: graphs.STRONGEST[claim.graphs] if has_graphs else "NONE" for name, claim in backends.items()}
    # The default runs eagerly too, so that a fault of graphs stands apart from a fault of the device.
    rows = dict.fromkeys([(default, "NONE"), *strongest.items(), *([] if has_graphs else [(default, "FULL")])])
    modes = [mode for mode in CUDAGRAPH_MODES if any(mode == used for _, used in rows)]
    unused = {name: [mode for mode in modes if (name, mode) not in rows] for name in backends}
    return Draft(
        "backends",
        "Each attention backend, under the most that it declares of graphs",
        notes=["A red cell is a claim that did not hold: its graphs crashed, gave wrong output, or were not used."],
        axes={"backend": list(backends), "cudagraph_mode": modes, "compilation_mode": "NONE"},
        exclude=[{"backend": name, "cudagraph_mode": left} for name, left in unused.items() if left],
        expect=_graph_rules(found, [(name, mode, "NONE") for name, mode in rows]),
    )


def _graph_modes(found: Found) -> Draft | None:
    if not found.claims.graphs:
        return None
    backends = list(found.backends())
    return Draft(
        "graph_modes",
        "Each attention backend, by graph mode and compile mode",
        notes=["Piecewise graphs need compilation. The shipped vendor_graph_modes has the rows that are left out."],
        axes={
            "backend": backends,
            "cudagraph_mode": list(CUDAGRAPH_MODES),
            "compilation_mode": ["NONE", "VLLM_COMPILE"],
        },
        exclude=[
            {"cudagraph_mode": ["PIECEWISE", "FULL_AND_PIECEWISE"], "compilation_mode": "NONE"},
            {"cudagraph_mode": "NONE", "compilation_mode": "VLLM_COMPILE"},
        ],
        expect=_graph_rules(found, [(name, *pair) for name in backends for pair in graphs.PAIRS]),
    )


def _graph_rules(found: Found, rows: Iterable[tuple[str, str, str]]) -> list[dict[str, Any]]:
    """One rule for all the graph modes that come to the same under a backend and a compile mode."""
    backends = found.backends()
    rules: dict[tuple[str, str, str], dict[str, Any]] = {}
    for name, mode, compilation in rows:
        if body := graphs.expectation(found.claims.graphs, backends[name].graphs, mode, compilation != "NONE"):
            new = {"when": {"backend": name, "cudagraph_mode": [], "compilation_mode": compilation}, **body}
            rules.setdefault((name, compilation, repr(body)), new)["when"]["cudagraph_mode"].append(mode)
    return list(rules.values())


def _dtypes(found: Found) -> Draft:
    inherited = "supported_dtypes" in found.claims.inherited
    return Draft(
        "dtypes",
        "Each data type that the platform declares",
        notes=["The list is vLLM's default. If the device lacks one, override `supported_dtypes`."]
        if inherited
        else [],
        axes={"dtype": list(dict.fromkeys(found.claims.dtypes)), **_EAGER},
        expect=[{"status": "supported", "reason": "It is among the platform's supported_dtypes"}],
    )


def _features(found: Found) -> Draft:
    sleep: dict[str, Any] = {"status": "supported", "reason": "The platform declares sleep mode"}
    if not found.claims.sleep:
        refusal = {"match": "Sleep mode is not supported"}
        sleep = {"status": "rejected", "error": refusal, "reason": "The platform declares no sleep mode"}
    rules = {"sleep": sleep}
    if found.claims.lora:
        rules["lora"] = {"status": "supported", "reason": "The platform names kernels for LoRA"}
    return Draft(
        "features",
        "The features that a platform declares",
        notes=["The shipped features matrix has those that no platform declares, such as structured output."],
        axes={"workload": list(rules), **_EAGER},
        expect=[{"when": {"workload": name}, **rule} for name, rule in rules.items()],
    )


def _quantization(found: Found) -> Draft | None:
    declared = found.claims.quantizations
    variants: dict[str, Any] = {}
    for method in declared:
        if method in _CHECKPOINTS:
            variants[method] = _quantised(method, _CHECKPOINTS[method], _ORIGINAL)
        elif method == _QUANTISES_AS_IT_LOADS:
            variants[method] = {"engine": {"quantization": method}}
    wanting = {name: _quantised(name, "YOUR_CHECKPOINT", "ITS_ORIGINAL") for name in declared if name not in variants}
    rules: list[dict[str, Any]] = []
    if variants:
        reason = "It is among the platform's supported_quantization"
        rules.append({"when": {"method": list(variants)}, "status": "supported", "reason": reason})
    if declared and (other := next((name for name in _WELL_KNOWN if name not in declared), None)):
        variants[other] = {"stage": "config", "engine": {"quantization": other}}
        refusal = {"status": "rejected", "error": {"match": "quantization is currently not supported"}}
        rules.append({"when": {"method": other}, **refusal, "reason": "It is not among those that the platform lists"})
    if not variants:
        return None
    return Draft(
        "quantization",
        "The quantisations that the platform declares, and its refusal of another",
        notes=["The methods that are commented out are declared too, and each needs a checkpoint."] if wanting else [],
        axes={**_EAGER, "method": variants},
        spare_variants=wanting,
        expect=rules,
    )


def _quantised(method: str, checkpoint: str, original: str) -> dict[str, Any]:
    return {"model": checkpoint, "engine": {"quantization": method}, "judge": {"model": original}}
