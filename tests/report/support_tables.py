"""Made-up results for the support tables, and a way to read those tables back from support.md."""

import re

from harness.report import markdown
from harness.report.content.report import Report
from tests.report.builders import MODES, RAN, case, run

SIZE = {"context": 8191, "batch": 128, "step_tokens": 2048}
FAMILIES = ("Dense", "Mixture of experts", "Latent attention", "Sliding window", "State space")
GRAPH_MODES = ("NONE", "PIECEWISE", "FULL_DECODE_ONLY")


def support(*nights):
    return markdown.support_table(Report(nights))


def section(title, *nights):
    """The text under the heading `TITLE by graph mode`, or an empty one."""
    found = re.search(rf"^### {title} by graph mode\n(.*?)^### ", support(*nights), re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def tables(title, *nights):
    """Each table of one topic by its device, as rows of cells."""
    found = re.findall(r"^#### (.*)\n\n(?:[^|].*\n\n)?((?:\|.*\n)+)", section(title, *nights), re.MULTILINE)
    return {
        heading: [line[2:-2].split(" | ") for line in lines.splitlines() if "---" not in line]
        for heading, lines in found
    }


def model_case(model, status="supported", mode="FULL", axes=None, asked=None, ran=None, matrix="m", **evidence):
    """A case of `text` on a model. One that did not work stopped before anything was read from its engine."""
    asked = {"cudagraph_mode": mode, **(asked or {})}
    fields = {"model": model, "requested": MODES | asked}
    if status in ("supported", "fallback"):
        effective = RAN | {"dtype": "bfloat16"} | asked | (ran or {})
        fallbacks = [f"{key}: {value} -> {effective[key]}" for key, value in asked.items() if effective[key] != value]
        evidence = {"reached": SIZE} | evidence
        fields |= {"effective": effective, "workloads": ["text"], "evidence": evidence, "fallbacks": fallbacks}
    return case(status, {"model": model, "cudagraph_mode": mode, **(axes or {})}, matrix, **fields)


def miniature(name, status="supported", family="Dense", **more):
    evidence = {"architecture": name.partition("+")[0], "family": family, "miniature": True}
    return model_case(f"miniature:{name}", status, **evidence | more)


def _vendor_cases(device):
    for mode in GRAPH_MODES:
        where = {"mode": mode, "axes": {"device": device}}
        for number in range(90):
            status = "crashed" if device == "npu" and number % 31 == 1 and mode != "NONE" else "supported"
            name = f"Architecture{number:02}ForConditionalGeneration" + ("+w8a8" if number == 5 else "")
            yield miniature(name, status, FAMILIES[number % 5], matrix="architectures", **where)
        for workload in ("text", "lora", "sleep"):
            for dtype in ("bfloat16", "float16"):
                status = "wrong_output" if (workload, dtype, device) == ("lora", "float16", "npu") else "supported"
                axes = {"device": device, "workload": workload, "dtype": dtype}
                facts = {"architecture": "Qwen3ForCausalLM", "family": "Dense"}
                facts |= {"reached": SIZE if workload == "text" else {"context": 90, "batch": 4, "step_tokens": 200}}
                one = model_case("Qwen/Qwen3-0.6B", status, mode, axes, {"dtype": dtype}, matrix="features", **facts)
                yield one.model_copy(update={"workloads": [workload]})
        transfer = {"connector": "NixlConnector", "roles": ["prefill", "decode"]}
        moved = {"kv_transfer": transfer, "kv_tokens": {"loaded": 64, "computed": 1}}
        yield miniature("LlamaForCausalLM", matrix="kv_cache", **moved, **where)
        split = {"tensor_parallel_size": 2, "enable_expert_parallel": True}
        yield miniature("Qwen3MoeForCausalLM", family=FAMILIES[1], asked=split, matrix="parallelism", **where)


def vendor():
    """Two devices with every support table. Three of 90 architectures crash with graphs on `npu`."""
    return run(*_vendor_cases("cuda"), *_vendor_cases("npu"))
