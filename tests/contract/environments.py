"""The vendors' real packages, each in a small environment that borrows the rest from a test engine."""

from pathlib import Path

from tests import engines

LAYERS = {
    # vLLM 0.9.1 cannot be imported with a later Transformers.
    "ascend": {"bare": ["vllm==0.9.1", "vllm-ascend==0.9.1", "transformers==4.52.4", "tokenizers==0.21.4"]},
    "sglang": {"bare": ["sglang==0.5.10"], "whole": ["IPython", "orjson"]},
    "sglang-0.5.9": {"bare": ["sglang==0.5.9"], "whole": ["IPython", "orjson"]},
    # A CUDA build, which resolves a configuration here but cannot run it.
    "newest": {"bare": ["vllm==0.35.0"], "base": "current"},
}


def site_packages(python):
    return next(Path(python).parents[1].glob("lib/python*/site-packages"))


def interpreter(name):
    """`bare` packages come without their dependencies."""
    layer = LAYERS[name]
    base = engines.engine(layer.get("base", "oldest"))

    def make(folder):
        python = folder / "bin/python"
        engines.uv("venv", "--quiet", "--allow-existing", "--python", base, folder)
        (site_packages(python) / "base.pth").write_text(f"{site_packages(base)}\n")
        install = ["pip", "install", "--quiet", "--compile-bytecode", "--python", python]
        engines.uv(*install, "--no-deps", *layer["bare"])
        if "whole" in layer:
            engines.uv(*install, *layer["whole"])

    return engines.once(engines.CACHE / "engines" / name, (str(base), layer), make) / "bin/python"
