import dataclasses
from types import SimpleNamespace as Namespace

from vllm import platforms


@dataclasses.dataclass
class CompilationConfig:
    mode: int = 0
    cudagraph_mode: object = None
    cudagraph_capture_sizes: list = None


class VllmConfig:
    def __init__(self, block_size=None, **_):
        kind = {"runner_type": "generate", "is_encoder_decoder": False, "is_multimodal_model": False}
        files = {"model": "m", "tokenizer": "m", "trust_remote_code": False, "architectures": []}
        sizes = {"max_model_len": 8, "max_logprobs": 20, "get_vocab_size": lambda: 16}
        self.model_config = Namespace(dtype="float32", **kind, **files, **sizes)
        self.lora_config = None
        self.cache_config = Namespace(cache_dtype="auto", block_size=block_size, enable_prefix_caching=True)
        self.parallel_config = Namespace(worker_cls="auto")
        self.scheduler_config = Namespace(
            enable_chunked_prefill=True,
            max_num_batched_tokens=8,
            max_num_seqs=1,
            policy="fcfs",
            scheduler_cls="StandIn",
        )
        self.compilation_config = CompilationConfig()
        self.speculative_config = None
        platforms.current_platform.check_and_update_config(self)
