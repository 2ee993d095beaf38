"""Makes real vLLM ignore an engine argument without a word, as a vendor's platform might.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. The variable `IGNORED_ARGUMENTS` switches it on.
"""

import os


def register():
    if not os.environ.get("IGNORED_ARGUMENTS"):
        return
    from vllm.model_executor.model_loader import utils
    from vllm.model_executor.models.llama import LlamaForCausalLM
    from vllm.platforms.cpu import CpuPlatform

    check_and_update_config = CpuPlatform.check_and_update_config

    def without_kv_transfer(config):
        config.kv_transfer_config = None
        check_and_update_config(config)

    CpuPlatform.check_and_update_config = staticmethod(without_kv_transfer)
    # The configuration keeps `model_impl`, and the worker builds vLLM's own class whatever it says.
    utils._get_model_architecture = lambda model_config: (LlamaForCausalLM, "LlamaForCausalLM")
