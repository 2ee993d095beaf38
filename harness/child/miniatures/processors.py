"""Generates the processor of a miniature that takes images or sounds, which turns them into the model's input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .tokenizer import CHAT_TEMPLATE


def _llava(config: Any, tokenizer: Any) -> Any:
    from transformers import CLIPImageProcessor, LlavaProcessor

    side = config.vision_config.image_size
    images = CLIPImageProcessor(size={"shortest_edge": side}, crop_size={"height": side, "width": side})
    return LlavaProcessor(
        images,
        tokenizer,
        patch_size=config.vision_config.patch_size,
        vision_feature_select_strategy=config.vision_feature_select_strategy,
        num_additional_image_tokens=1,  # CLIP puts a class token before the patches.
        image_token="<|image_pad|>",
        chat_template=CHAT_TEMPLATE,
    )


def _qwen_vl(config: Any, tokenizer: Any) -> Any:
    import transformers

    vision = config.vision_config
    # These are the least and the most pixels of an image. vLLM tries the largest image as it starts.
    shape = {"patch_size": vision.patch_size, "size": {"shortest_edge": 64 * 64, "longest_edge": 256 * 256}}
    family = type(config).__name__.removesuffix("Config").removesuffix("Moe")
    videos = getattr(transformers, f"{family.replace('2_5_', '2')}VideoProcessor")(**shape)
    processor_class = getattr(transformers, f"{family}Processor")
    return processor_class(transformers.Qwen2VLImageProcessor(**shape), tokenizer, videos, chat_template=CHAT_TEMPLATE)


def _whisper(config: Any, tokenizer: Any) -> Any:
    from transformers import WhisperFeatureExtractor

    return WhisperFeatureExtractor(feature_size=config.num_mel_bins)


PROCESSORS: dict[str, Callable[[Any, Any], Any]] = {
    "LlavaForConditionalGeneration": _llava,
    "Qwen2_5_VLForConditionalGeneration": _qwen_vl,
    "Qwen3VLForConditionalGeneration": _qwen_vl,
    "WhisperForConditionalGeneration": _whisper,
}
"""By the name of the architecture, a function from its configuration and its tokenizer to its processor."""
