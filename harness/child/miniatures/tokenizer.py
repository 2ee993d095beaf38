"""Generates a miniature's tokenizer: a byte-level BPE whose longer tokens are pairs of letters, and a chat template."""

from __future__ import annotations

from string import ascii_lowercase
from typing import Any

VOCABULARY_SIZE = 1024
_SPACE = "\u0120"
"""How a byte-level tokenizer spells a space."""
# The tokens of the chat template come first. The others are those that processors of images and sounds look for.
_SPECIAL = (
    *("<|pad|>", "<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|unknown|>"),
    *("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"),
    *("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"),
)
# vLLM's parsers for reasoning and for tool calls look for these as whole tokens.
_WORDS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "Here")
SPECIAL_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% elif message.content %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def make_tokenizer() -> Any:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    merges = [(first, second) for first in _SPACE + ascii_lowercase for second in ascii_lowercase]
    merges += [(first, second) for first in "TAWIS" for second in ascii_lowercase]
    tokens = [*_SPECIAL, *_WORDS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    merges = merges[: VOCABULARY_SIZE - len(tokens)]
    tokens += map("".join, merges)
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(_SPECIAL))
    tokenizer.add_tokens(list(_WORDS))
    names = {name.removesuffix("_id"): _SPECIAL[number] for name, number in SPECIAL_IDS.items()}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=CHAT_TEMPLATE, **names)


def special_id(token: str) -> int:
    return _SPECIAL.index(token)


def unprintable_ids(tokenizer: Any) -> list[int]:
    """The special tokens, the control characters, and the bytes that are only a part of a character."""
    texts = tokenizer.batch_decode([[number] for number in range(VOCABULARY_SIZE)], skip_special_tokens=True)
    return [number for number, text in enumerate(texts) if not (text and text.isascii() and text.isprintable())]
