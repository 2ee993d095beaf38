"""The keys `model` and `engine`, which both a case's settings and a device's declaration have.

A *case* is one test, and a *declaration* describes a kind of hardware. Both are written in a YAML file, and a `Mistake`
is an error in that file.
"""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from harness.matrix.schema.arguments import is_vllm_option, plain_arguments
from harness.matrix.schema.block import Block
from harness.matrix.yaml_file.key_paths import option_name
from harness.matrix.yaml_file.source import Mistake

Arguments = Annotated[dict[str, Any], AfterValidator(plain_arguments)]


class EngineSettings(Block):
    model: str | None = None
    """The model's name on the Hugging Face Hub, or its folder. Each device has a default."""
    engine: Arguments = {}
    """Keyword arguments of `vllm.LLM`. They may also be spelt as in a configuration file of `vllm serve`."""

    @classmethod
    def _unknown(cls, key: str) -> Mistake:
        """Return the error for a key that is not a field of this class."""
        name = option_name(key).partition(".")[0]
        if is_vllm_option(name) or is_vllm_option(name.removeprefix("no_")):
            return Mistake(f"unknown key {key!r}; it is an option of vLLM, so it goes under 'engine'")
        return super()._unknown(key)

    @model_validator(mode="after")
    def _move_model_out_of_engine(self) -> EngineSettings:
        """Treat `engine.model` as the `model` setting, since a pasted file of `vllm serve` has it among the options."""
        if "model" not in self.engine:
            return self
        engine = dict(self.engine)
        if not isinstance(model := engine.pop("model") or self.model, str | None):
            raise Mistake("'model' takes one name; to try several, make it an axis", "engine", "model")
        if self.model not in (None, model):
            raise Mistake("'model' is given both under 'engine' and beside it", "engine", "model")
        return self.model_copy(update={"model": model, "engine": engine})
