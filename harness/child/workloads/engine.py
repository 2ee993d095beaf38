"""The engine as a workload sees it. docs/api.md describes it for those who write one."""

from __future__ import annotations

from typing import Any

from ..channel import Channel
from ..drivers.protocol import Driver
from ..protocol.engine import Configuration, StepBegun


class Engine:
    def __init__(self, driver: Driver, configuration: Configuration, model_config: Any, channel: Channel) -> None:
        self.driver = driver
        self.llm = driver.llm
        self.configuration = configuration
        """As the workers have it, which may differ from what was first resolved."""
        self.model_config = model_config
        self._channel = channel

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        model = self.model_config
        return AutoTokenizer.from_pretrained(model.tokenizer, trust_remote_code=model.trust_remote_code)

    def step(self, name: str, detail: str = "") -> None:
        """Begin a step. A crash or a hang from here on is reported under its name."""
        print(f"vllm-matrix: {name}: {detail}" if detail else f"vllm-matrix: {name}")
        self._channel.send(StepBegun(name))
