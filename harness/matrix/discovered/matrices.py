"""Designs the matrices that test whether a platform does what it declares.

A *matrix* is a YAML file whose axes combine into tests. Each of its `expect` rules gives the status that some tests
should have: `supported`, or `rejected` if vLLM should refuse on purpose. `platform.claims` holds what the platform
declares. A *workload* is a set of requests and the check of their output. A *variant* is a named group of settings that
is one value of an axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from harness.matrix.discovered import graphs
from harness.matrix.discovered.platform import DiscoveredPlatform
from harness.matrix.discovered.yaml_text import GeneratedMatrix
from harness.matrix.vocabulary import CUDAGRAPH_MODES

_EAGER = {"cudagraph_mode": "NONE", "compilation_mode": "NONE"}
_ORIGINAL = "Qwen/Qwen2.5-0.5B-Instruct"
"""The unquantised model from which the `_CHECKPOINTS` were made. Their output is compared with this model's."""
_CHECKPOINTS = {
    "awq": f"{_ORIGINAL}-AWQ",
    "auto_awq": f"{_ORIGINAL}-AWQ",
    "gptq": f"{_ORIGINAL}-GPTQ-Int4",
    "auto_gptq": f"{_ORIGINAL}-GPTQ-Int4",
}
_QUANTISES_AS_IT_LOADS = "fp8"
"""This method needs no quantised checkpoint."""
_WELL_KNOWN = ("fp8", "compressed-tensors", "modelopt")
"""Quantisation methods that every vLLM since 0.11 knows. So if one is refused, the platform refused it."""


def quick(platform: DiscoveredPlatform) -> list[GeneratedMatrix]:
    """Return the matrices for a first report within minutes. They cover backends and dtypes, and compile nothing."""
    return [_backends(platform), _dtypes(platform)]


def longer(platform: DiscoveredPlatform, workloads: Mapping[str, str]) -> list[GeneratedMatrix]:
    """Return the matrices that take longer, because they compile the model or download other models.

    `workloads` maps an engine argument to the name of the workload that exercises it.
    """
    generated = _graph_modes(platform), _features(platform, workloads), _quantization(platform), _models(platform)
    return [matrix for matrix in generated if matrix]


def _backends(platform: DiscoveredPlatform) -> GeneratedMatrix:
    backends, has_graphs = platform.backends(), platform.claims.graphs
    default = next(iter(backends))
    fullest = {
        name: graphs.FULLEST_GRAPH_MODE[claim.graphs] if has_graphs else "NONE" for name, claim in backends.items()
    }
    # The default backend also runs without graphs, to tell a fault in graphs from a fault in the device. On a platform
    # that declares no graphs it also asks for FULL, to check that vLLM turns them off.
    rows = dict.fromkeys([(default, "NONE"), *fullest.items(), *([] if has_graphs else [(default, "FULL")])])
    modes = [mode for mode in CUDAGRAPH_MODES if any(mode == used for _, used in rows)]
    unused = {name: [mode for mode in modes if (name, mode) not in rows] for name in backends}
    return GeneratedMatrix(
        "backends",
        "Each attention backend, with the fullest graph mode that it declares",
        notes=["A red cell is a claim that did not hold: its graphs crashed, gave wrong output, or were not used."],
        axes={"backend": list(backends), "cudagraph_mode": modes, "compilation_mode": "NONE"},
        exclude=[{"backend": name, "cudagraph_mode": left} for name, left in unused.items() if left],
        expect=_graph_rules(platform, [(name, mode, "NONE") for name, mode in rows]),
    )


def _graph_modes(platform: DiscoveredPlatform) -> GeneratedMatrix | None:
    if not platform.claims.graphs:
        return None
    backends = list(platform.backends())
    return GeneratedMatrix(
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
        expect=_graph_rules(platform, [(name, *pair) for name in backends for pair in graphs.MODE_PAIRS]),
    )


def _graph_rules(platform: DiscoveredPlatform, rows: Iterable[tuple[str, str, str]]) -> list[dict[str, Any]]:
    """Return rules for rows of (backend, graph mode, compile mode). Graph modes with the same result share a rule."""
    backends = platform.backends()
    rules: dict[tuple[str, str, str], dict[str, Any]] = {}
    # If the platform's answer is no, vLLM turns graphs off. That holds whoever chose the answer.
    is_decided = not platform.claims.graphs or platform.claims.is_own_claim("support_static_graph_mode")
    for name, mode, compilation in (row for row in rows if is_decided or row[1] == "NONE"):
        if body := graphs.expectation(platform.claims.graphs, backends[name].graphs, mode, compilation != "NONE"):
            new = {"when": {"backend": name, "cudagraph_mode": [], "compilation_mode": compilation}, **body}
            rules.setdefault((name, compilation, repr(body)), new)["when"]["cudagraph_mode"].append(mode)
    return list(rules.values())


def _dtypes(platform: DiscoveredPlatform) -> GeneratedMatrix:
    inherited = "supported_dtypes" in platform.claims.inherited
    return GeneratedMatrix(
        "dtypes",
        "Each data type that the platform declares",
        notes=["The list is vLLM's default. If the device lacks one, override `supported_dtypes`."]
        if inherited
        else [],
        axes={"dtype": list(dict.fromkeys(platform.claims.dtypes)), **_EAGER},
        expect=[{"status": "supported", "reason": "It is among the platform's supported_dtypes"}]
        if platform.claims.is_own_claim("supported_dtypes")
        else [],
    )


def _features(platform: DiscoveredPlatform, workloads: Mapping[str, str]) -> GeneratedMatrix:
    """Test each feature with the workload that exercises its engine argument. One without a claim gets no rule."""
    claims = platform.claims
    by_argument: dict[str, dict[str, Any]] = {}
    if claims.sleep:
        works = {"status": "supported", "reason": "The platform declares sleep mode"}
        by_argument["enable_sleep_mode"] = works if claims.is_own_claim("is_sleep_mode_available") else {}
    else:  # vLLM itself then refuses, whoever chose the answer.
        refusal = {"status": "rejected", "error": {"match": "Sleep mode is not supported"}}
        by_argument["enable_sleep_mode"] = {**refusal, "reason": "The platform declares no sleep mode"}
    if not claims.is_own_claim("get_punica_wrapper"):  # A plugin's own model runner may have LoRA without that.
        by_argument["enable_lora"] = {}
    elif claims.lora:
        by_argument["enable_lora"] = {"status": "supported", "reason": "The platform names kernels for LoRA"}
    rules = {workloads[argument]: rule for argument, rule in by_argument.items() if argument in workloads}
    return GeneratedMatrix(
        "features",
        "The features that a platform declares",
        notes=["The shipped features matrix has those that no platform declares, such as structured output."],
        axes={"workload": list(rules), **_EAGER},
        expect=[{"when": {"workload": name}, **rule} for name, rule in rules.items() if rule],
    )


def _quantization(platform: DiscoveredPlatform) -> GeneratedMatrix | None:
    """Test each declared method that `_CHECKPOINTS` has or that needs none, and the refusal of an undeclared one."""
    declared = platform.claims.quantizations
    variants: dict[str, Any] = {}
    for method in declared:
        if method in _CHECKPOINTS:
            variants[method] = _quantised(method, _CHECKPOINTS[method], _ORIGINAL)
        elif method == _QUANTISES_AS_IT_LOADS:
            variants[method] = {"engine": {"quantization": method}}
    unfinished = {
        name: _quantised(name, "YOUR_CHECKPOINT", "ITS_ORIGINAL") for name in declared if name not in variants
    }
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
    return GeneratedMatrix(
        "quantization",
        "The quantisations that the platform declares, and its refusal of another",
        notes=["The methods that are commented out are declared too, and each needs a checkpoint."]
        if unfinished
        else [],
        axes={**_EAGER, "method": variants},
        commented_variants=unfinished,
        expect=rules,
    )


def _models(platform: DiscoveredPlatform) -> GeneratedMatrix | None:
    """Test each architecture that a plugin adds or replaces, on a miniature: a small model with random weights."""
    declared = platform.claims.architectures
    variants = {name: {"model": f"miniature:{name}"} for name in declared if declared[name]}
    if not variants:
        return None
    unfinished = {name: {"model": "YOUR_CHECKPOINT"} for name in declared if name not in variants}
    return GeneratedMatrix(
        "plugin_architectures",
        "The model architectures that a plugin adds to vLLM or replaces in it",
        notes=["No miniature can be made of those that are commented out, so each needs a checkpoint."]
        if unfinished
        else [],
        axes={**_EAGER, "architecture": variants},
        commented_variants=unfinished,
        expect=[{"status": "supported", "reason": "A plugin registers its own class for it"}],
    )


def _quantised(method: str, checkpoint: str, original: str) -> dict[str, Any]:
    """Return the settings that run `checkpoint`, and compare its output with that of the model `original`."""
    return {"model": checkpoint, "engine": {"quantization": method}, "judge": {"model": original}}
