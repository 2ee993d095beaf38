"""The vendors' real packages, each in a small environment that borrows the rest from a test engine."""

from scripts import engines

LAYERS = {
    # vLLM 0.9.1 cannot be imported with a later Transformers.
    "ascend": {"bare": ["vllm==0.9.1", "vllm-ascend==0.9.1", "transformers==4.52.4", "tokenizers==0.21.4"]},
    "ascend-0.11": {"bare": ["vllm-ascend==0.11.0"]},
    # This build of Mooncake is for CUDA 12, as the engine's torch is. The one without CUDA has no `mooncake.allocator`.
    "sglang": {"bare": ["sglang==0.5.10", "mooncake-transfer-engine==0.3.13.post1"], "whole": ["IPython", "orjson"]},
    "sglang-0.5.9": {"bare": ["sglang==0.5.9"], "whole": ["IPython", "orjson"]},
}


def interpreter(name):
    """`bare` packages come without their dependencies."""
    layer = LAYERS[name]
    installs = [["--no-deps", *layer["bare"]], *([layer["whole"]] if "whole" in layer else [])]
    return engines.layer(name, engines.engine("oldest"), *installs)
