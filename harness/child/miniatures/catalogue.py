"""Finds the Transformers class of an architecture, and lists the architectures of which a miniature can be made."""

from __future__ import annotations

import difflib
from typing import Any

from ..exceptions import NoMiniature
from .processors import PROCESSORS
from .special_cases import CANNOT_BE_MADE

# These are the endings of the classes that give embeddings or class scores for a text.
_POOLING_ENDINGS = ("Model", "ForSequenceClassification")


def class_of(architecture: str) -> Any:
    """The Transformers class with this name, in any letter case. Raises `NoMiniature` if it cannot be a miniature."""
    import transformers

    names = {name.lower(): name for name in dir(transformers) if name.endswith(("LM", "Generation", *_POOLING_ENDINGS))}
    if architecture.lower() not in names:
        similar = [names[each] for each in difflib.get_close_matches(architecture.lower(), names, n=1, cutoff=0.9)]
        hint = f"Did you mean {similar[0]}?" if similar else "`vllm-matrix miniature --list` shows those that it has."
        raise NoMiniature(f"Transformers {transformers.__version__} has no architecture {architecture}. {hint}")
    model_class = getattr(transformers, names[architecture.lower()])
    if reason := CANNOT_BE_MADE.get(model_class.__name__):
        raise NoMiniature(reason)
    if not _takes_only_text(model_class) and model_class.__name__ not in PROCESSORS:
        raise NoMiniature(
            f"{model_class.__name__} needs a processor for its images or sounds, "
            f"and one can be generated only for {', '.join(PROCESSORS)}"
        )
    return model_class


def architectures() -> list[str]:
    """The architectures that both vLLM's registry and Transformers have, under vLLM's names."""
    from vllm import ModelRegistry
    from vllm.plugins import load_general_plugins

    load_general_plugins()  # A plugin may register more architectures.
    return sorted(filter(can_be_made, ModelRegistry.get_supported_archs()), key=str.lower)


def can_be_made(architecture: str) -> bool:
    try:
        class_of(architecture)
    except (NoMiniature, ImportError):
        return False
    return True


def _takes_only_text(model_class: Any) -> bool:
    parts = getattr(getattr(model_class, "config_class", None), "sub_configs", {})
    has_other_input = any(name.startswith(("vision", "audio", "text")) for name in parts)
    return getattr(model_class, "main_input_name", None) == "input_ids" and not has_other_input
