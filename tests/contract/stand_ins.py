"""Stand-in packages, written into a folder that goes on the engine's `PYTHONPATH`."""

import textwrap
from pathlib import Path

PLATFORMS, GENERAL = "vllm.platform_plugins", "vllm.general_plugins"
VLLM = Path(__file__).with_name("stand_in_vllm")


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return folder


def distribution(name, version="1.0", **groups):
    """The metadata files of a distribution. `platforms` and `general` map entry points' names to their values."""
    sections = {PLATFORMS: groups.get("platforms", {}), GENERAL: groups.get("general", {})}
    points = "".join(
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
        for group, entries in sections.items()
    )
    return {
        f"{name}-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{name}-{version}.dist-info/entry_points.txt": points,
    }


def around_vacc_platform(folder, source):
    """A package around VACC's platform file. Its names say nothing of VACC, since the real ones are not public."""
    return write(
        folder,
        {
            **distribution("stand_in_vendor", platforms={"stand_in": "stand_in_vendor:register"}),
            "stand_in_vendor/__init__.py": 'def register():\n    return "stand_in_vendor.platform.VaccPlatform"\n',
            "stand_in_vendor/platform.py": source,
            "torch_vacc.py": 'import torch\n\ntorch.utils.rename_privateuse1_backend("vacc")\n',
        },
    )


def platform_plugin(name="acme", device_type="cpu", **replaced):
    """The files of a platform plugin for the stand-in vLLM. `replaced` gives a module of it other text."""
    modules = {
        "__init__": f"def register():\n    return '{name}.platform.AcmePlatform'\n\ndef patch():\n    pass\n",
        "platform": f"""
            import logging
            from vllm.platforms import Platform

            class AcmePlatform(Platform):
                device_type = "{device_type}"

                def check_and_update_config(self, config):
                    config.parallel_config.worker_cls = "{name}.worker.Acme" + "Worker"
                    if config.cache_config.block_size == 3:
                        raise RuntimeError("no odd blocks")
                    if config.cache_config.block_size is None:
                        logging.getLogger("acme").warning("choosing a block size")
                        config.cache_config.block_size = 64

                def get_attn_backend_cls(self, selected_backend, use_mla):
                    return "{name}.mla.MLABackend" if use_mla else "{name}.attention.AcmeBackend"
            """,
        "worker": "class AcmeWorker: ...",
        "attention": "class AcmeBackend: ...",
        "mla": "class MLABackend: ...",
    }
    return {
        **distribution(name, "2.5", platforms={name: f"{name}:register"}, general={f"{name}_patch": f"{name}:patch"}),
        **{f"{name}/{module}.py": text for module, text in (modules | replaced).items()},
    }


def site(folder, *packages):
    """A `PYTHONPATH` with the stand-in vLLM, an empty torch and these packages."""
    for files in ({"torch.py": "float16 = 'float16'"}, *packages):
        write(folder, files)
    return f"{folder}:{VLLM}"


def torch_npu(folder):
    """Ascend's torch extension, as far as vllm-ascend's platform and attention modules need it to be imported."""
    source = """
        import sys
        from unittest.mock import MagicMock

        import torch

        torch.utils.rename_privateuse1_backend("npu")
        for name in "torch_npu torch_npu.npu torch_npu.npu.streams torchair torchair.scope torchair.ops".split():
            sys.modules[name] = MagicMock(__spec__=__spec__)
        torch.npu = MagicMock(is_available=lambda: False)
        """
    return write(folder, {"torch_npu.py": source})
