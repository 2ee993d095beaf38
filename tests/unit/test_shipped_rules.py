"""The shipped rules agree with what each release's source does."""

import functools

import pytest

from harness.cli import main
from harness.matrix import loader
from harness.results.record import CaseResult, Cause
from harness.run.deciding.expectation import settle


@functools.cache
def cases(matrix):
    return loader.load(loader.shipped() / f"{matrix}.yaml").cases


def outcomes(matrix, labels, versions, **happened):
    """The strict outcomes of the cases with these labels, had they all done the same."""
    found = set()
    for case in cases(matrix):
        if labels.items() <= case.axes.items():
            record = CaseResult(matrix=matrix, id=case.id, axes=case.axes, **happened)
            settle(record, case.rule(versions), strict=True)
            found.add(record.outcome)
    return found


def installed(vllm, ascend=None):
    return {"vllm": vllm} | ({"vllm-ascend": ascend} if ascend else {})


def test_every_shipped_fallback_rule_names_its_fallback(capsys):
    assert main(["list", str(loader.shipped())]) == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("matrix", "device", "versions", "message"),
    [
        (matrix, device, installed(vllm), f"Compilation {word} should be")
        for matrix in ("smoke", "cudagraph_modes")
        for device in ("cuda", "rocm")
        for vllm, word in [("0.11.0", "level"), ("0.11.1.dev0+gb8b302cde", "level"), ("0.11.2", "mode")]
    ]
    + [
        (matrix, "npu", installed("0.11.0", ascend), "When enabling piecewise aclgraph, please")
        for matrix in ("smoke", "vendor_graph_modes")
        for ascend in ("0.11.0rc3", "0.11.0")
    ],
)
def test_piecewise_graphs_without_compilation_are_refused_on_0_11(matrix, device, versions, message):
    cause = Cause(type="AssertionError", message=message, phase="configure")
    for mode in ["PIECEWISE"] if matrix == "smoke" else ["PIECEWISE", "FULL_AND_PIECEWISE"]:
        labels = {"device": device, "cudagraph_mode": mode, "compilation_mode": "NONE"}
        assert outcomes(matrix, labels, versions, status="rejected", cause=cause) == {"passed"}


@pytest.mark.parametrize(
    ("device", "versions", "asked", "ran"),
    [
        ("cuda", installed("0.12.0"), "PIECEWISE NONE", "NONE NONE"),
        ("cuda", installed("0.12.0"), "FULL NONE", "NONE NONE"),
        ("rocm", installed("0.12.0"), "FULL_DECODE_ONLY NONE", "NONE NONE"),
        ("cuda", installed("0.13.0"), "FULL NONE", "FULL_DECODE_ONLY NONE"),
        ("cuda", installed("0.29.0"), "FULL_AND_PIECEWISE NONE", "NONE NONE"),
        ("cuda", installed("0.30.0"), "FULL_AND_PIECEWISE NONE", "FULL_DECODE_ONLY NONE"),
        ("vacc", installed("0.11.1.dev0+gb8b302cde.cpu"), "FULL VLLM_COMPILE", "NONE VLLM_COMPILE"),
        ("vacc", installed("0.17.0"), "FULL VLLM_COMPILE", "NONE NONE"),
        ("vacc", installed("0.17.0"), "NONE VLLM_COMPILE", "NONE NONE"),
        ("mlu", installed("0.11.2"), "NONE VLLM_COMPILE", "NONE NONE"),
        ("npu", installed("0.11.0", "0.11.0"), "FULL VLLM_COMPILE", "NONE NONE"),
        ("npu", installed("0.11.0", "0.11.0"), "FULL NONE", "NONE NONE"),
        ("npu", installed("0.11.0", "0.11.0"), "NONE VLLM_COMPILE", "NONE NONE"),
        ("npu", installed("0.12.0", "0.12.0rc1"), "PIECEWISE NONE", "NONE NONE"),
        ("npu", installed("0.23.0", "0.23.0"), "FULL_AND_PIECEWISE NONE", "NONE NONE"),
    ],
)
def test_the_fallback_in_the_source_passes_and_another_does_not(device, versions, asked, ran):
    matrix = "cudagraph_modes" if device in ("cuda", "rocm") else "vendor_graph_modes"
    requested = dict(zip(("cudagraph_mode", "compilation_mode"), asked.split(), strict=True))
    right = dict(zip(requested, ran.split(), strict=True))

    def after(effective):
        lines = [
            f"{name}: {requested[name]} -> {value}" for name, value in effective.items() if value != requested[name]
        ]
        happened = {"status": "fallback", "requested": requested, "effective": effective, "fallbacks": lines}
        return outcomes(matrix, {"device": device, **requested}, versions, **happened)

    assert after(right) == {"passed"}
    for name in requested:
        assert after(right | {name: "ANOTHER"}) == {"failed"}


@pytest.mark.parametrize(
    ("matrix", "labels", "line"),
    [
        ("mooncake_pool", {"pool": "torch_pool_fails"}, "NVLINK: planted. Falling back to default memory pool."),
        (
            "speculative_decoding",
            {"ranks": "above_largest_graph"},
            "Full-MLUGraph mode with drafter, however running in eager mode: decode_only=True, captured_already=False",
        ),
    ],
)
def test_a_logged_fallback_passes_and_another_does_not(matrix, labels, line):
    assert outcomes(matrix, labels, {}, status="fallback", fallbacks=[f"logged: {line}"]) == {"passed"}
    assert outcomes(matrix, labels, {}, status="fallback", fallbacks=["logged: another"]) == {"failed"}


@pytest.mark.parametrize("path", sorted(loader.shipped().glob("*.yaml")), ids=lambda path: path.stem)
def test_nothing_is_expected_of_a_vllm_ascend_whose_source_was_not_read(path):
    on_ascend = [case for case in cases(path.stem) if case.device == "npu" and not case.settings().contract]
    assert [case.id for case in on_ascend if case.rule(installed("0.36.0", "0.26.0rc1"))] == []
