import dataclasses

from vllm.config import VllmConfig


@dataclasses.dataclass
class EngineArgs:
    given: dict

    def create_engine_config(self):
        return VllmConfig(**self.given)
