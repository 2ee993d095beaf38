"""Claims that the simulated accelerator cannot keep, for the tests of `init --discover`.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin.
"""

import copy
import os


def register():
    from vllm.v1.attention.backend import AttentionCGSupport

    from simchip.attention import SIM_NEVER
    from simchip.platform import SimchipPlatform

    def build(self, common_prefix_len, common_attn_metadata, fast_build=False):
        """Right at every eager step. A graph keeps the copy that it was captured with."""
        metadata = copy.copy(common_attn_metadata)
        metadata.seq_lens = metadata.seq_lens.clone()
        return metadata

    builder = SIM_NEVER.get_builder_cls()
    builder._cudagraph_support = AttentionCGSupport.ALWAYS
    # Without the fault the claim stays, and is true. Without the claim, vLLM would refuse to build the engine.
    if not os.environ.get("PLANTED_FAULTS_OFF"):
        builder.build = build
    SimchipPlatform.supported_quantization = ["sim_w8"]
