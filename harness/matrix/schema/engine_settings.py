"""The keys `model` and `engine`, which both a case's settings and a device's declaration have.

A *case* is one test, and a *declaration* describes a kind of hardware. Both are written in a YAML file, and a `Mistake`
is an error in that file.
"""

from __future__ import annotations

import contextlib
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, model_validator

from harness.matrix.schema.arguments import is_vllm_option, plain_arguments
from harness.matrix.schema.block import Block, as_text
from harness.matrix.schema.command_line import read_command
from harness.matrix.yaml_file.key_paths import option_name
from harness.matrix.yaml_file.source import Mistake


def as_options(engine: Any) -> Any:
    """Return the options of a pasted command or of a list of flags as a mapping, and any other value unchanged."""
    return read_command(engine).options if isinstance(engine, str | list) else engine


Arguments = Annotated[dict[str, Any], BeforeValidator(as_options), AfterValidator(plain_arguments)]


class EngineSettings(Block):
    model: str | None = None
    """The model's name on the Hugging Face Hub, or its folder. Each device has a default."""
    engine: Arguments = {}
    """Keyword arguments of `vllm.LLM`. A command, a list of flags or a configuration file of `vllm serve` will do."""

    @classmethod
    def _unknown(cls, key: str) -> Mistake:
        """Return the error for a key that is not a field of this class."""
        name = option_name(key).partition(".")[0]
        if is_vllm_option(name) or is_vllm_option(name.removeprefix("no_")):
            return Mistake(f"unknown key {key!r}; it is an option of vLLM, so it goes under 'engine'")
        return super()._unknown(key)

    @model_validator(mode="before")
    @classmethod
    def _move_variables_out_of_engine(cls, data: Any) -> Any:
        """Treat each `NAME=value` in front of a pasted command as an entry of `env`, which each subclass has."""
        if not isinstance(data, dict):
            return data
        spelling = {key.lower(): key for key in data}
        engine, env_key = data.get(spelling.get("engine")), spelling.get("env", "env")
        env, variables = data.get(env_key) or {}, {}
        if isinstance(engine, str | list) and isinstance(env, dict):
            with contextlib.suppress(Mistake):  # The field `engine` reports it, beside the block's other mistakes.
                variables = read_command(engine).variables
        for name, value in variables.items():
            if as_text(env.get(name, value)) != value:
                raise Mistake(f"{name!r} has one value in the command under 'engine', and another here", env_key, name)
        return {**data, env_key: env | variables} if variables else data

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
