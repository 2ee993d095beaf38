"""A stand-in for vLLM that only finds a platform, resolves a configuration and loads a worker, as vLLM does."""

from vllm.engine.arg_utils import EngineArgs
from vllm.utils import resolve_obj_by_qualname


class LLM:
    def __init__(self, **kwargs):
        resolve_obj_by_qualname(EngineArgs(kwargs).create_engine_config().parallel_config.worker_cls)


class Worker:
    pass
