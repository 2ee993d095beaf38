"""The stand-in's platform, its attention backends, and as much of torch as the read-back looks at.

Options: `backends` (those that the platform offers, the default first), `compiled` and `replays` (whatever was asked).
With the variable STAND_IN_PLUGIN, the platform is a plugin's that keeps its tensors on the host.
"""

import collections
import enum
import os
import sys
import types
from types import SimpleNamespace as Namespace


class FlashBackend:
    name = "FLASH_ATTN"


class TritonBackend:
    name = "TRITON_ATTN"


class AttentionBackendEnum(enum.Enum):
    FLASH_ATTN = "FlashBackend"
    TRITON_ATTN = "TritonBackend"

    def get_path(self):
        return f"{__name__}.{self.value}"


class StandInPlatform:
    __module__ = "stand_in"  # The harness would expect one of vLLM's own platforms to keep vLLM's counters.
    device_type = "cpu"
    backends = ()

    def is_rocm(self):
        return False

    def is_cpu(self):
        return "STAND_IN_PLUGIN" not in os.environ

    def get_attn_backend_cls(self, selected_backend):
        name = selected_backend.name if selected_backend else self.backends[0]
        if name not in self.backends:
            raise ValueError(f"the stand-in has no {name}")
        return AttentionBackendEnum[name].get_path()


class Graph:
    def replay(self):
        pass


def module(name, **members):
    sys.modules[name] = made = types.ModuleType(name)
    vars(made).update(members)


def start(options):
    """Without these options there is no torch, as with a vendor's worker of which little can be read."""
    platform.backends = options.get("backends", ())
    if options.keys() & {"backends", "compiled", "replays"}:
        module("torch", float16="float16", cuda=Namespace(CUDAGraph=Graph))
        module("torch._dynamo.eval_frame", OptimizedModule=type("OptimizedModule", (), {}))
        module("torch._dynamo.utils", counters=collections.defaultdict(collections.Counter))


def requested_backend(arguments):
    name = arguments.get("attention_config", {}).get("backend")
    return AttentionBackendEnum.__members__.get(name)


def backend_of(config):
    """None if the platform offers none."""
    chosen = platform.backends and platform.get_attn_backend_cls(config.attention_config.backend)
    return globals()[chosen.rpartition(".")[2]] if chosen else None


def prefill_of(tokens):
    """What the scheduler hands a worker for one new request."""
    return Namespace(
        scheduled_new_reqs=[Namespace(req_id="0", num_computed_tokens=0, prompt_token_ids=tokens)],
        scheduled_cached_reqs=Namespace(req_ids=[], num_computed_tokens=[]),
        num_scheduled_tokens={"0": len(tokens)},
        scheduled_spec_decode_tokens={},
    )


platform = StandInPlatform()
