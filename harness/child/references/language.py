"""Computes, in Transformers, the logprobs of the tokens that an engine generated from text, an image or a sound.

A `Question` has a prompt and those tokens, and its `Score` has the logprobs. A question may also have a LoRA `adapter`,
a `medium` (the image or sound), and a `rounding`: the engine's dtypes, whose rounding errors the model then imitates.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from ..protocol.reference import REFERENCE_TOP_LOGPROBS, Position, Question, ReferenceJob, Rounding, Score, SpoiltPart
from ..protocol.requests import Adapter, Medium
from .rounding import emulate_rounding

MAX_CACHED_PROMPT_TOKENS = 4096
"""Most tests send the same prompts, so the KV caches of earlier prompts are kept, up to this many tokens in all."""
SHORT_TOKENS = 64
"""A sequence of up to this many tokens takes about as long as reading the weights does. So these are batched."""
BATCH_SIZE = 12
_IMAGE_MASKS = ("token_type_ids", "mm_token_type_ids")
"""The names under which some processors return a mask of the image's tokens."""


def model_class(config: Any) -> Any:
    """The Transformers auto class that generates text with this model, or None if there is none."""
    import transformers

    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq
    if hasattr(config, "vision_config") and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    has_remote_code = "AutoModelForCausalLM" in getattr(config, "auto_map", ())
    is_causal = has_remote_code or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal else None


def load_config(job: ReferenceJob) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(job.weights(), trust_remote_code=job.trust_remote_code, **job.hf_overrides)


def score_with_texts(tokenizer: Any, question: Question, positions: list[Position]) -> Score:
    """Make a `Score`, with the end of the prompt and the generated tokens decoded as text."""
    text = tokenizer.decode(question.tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return Score(tokenizer.decode(question.prompt[-24:]), positions, text)


def _batches(questions: Sequence[Question]) -> Iterator[list[int]]:
    """Group the questions that can share one forward pass. Yields the indices of each group."""
    short: dict[object, list[int]] = {}
    lengths = [len(question.prompt) + len(question.tokens) for question in questions]
    for number in sorted(range(len(questions)), key=lengths.__getitem__):
        each = questions[number]
        if each.medium or lengths[number] > SHORT_TOKENS:
            yield [number]
        else:
            short.setdefault((each.adapter, each.rounding, each.spoilt), []).append(number)
    for numbers in short.values():
        yield from (numbers[start : start + BATCH_SIZE] for start in range(0, len(numbers), BATCH_SIZE))


class Scorer:
    """Holds a language model in float32, and answers questions with it."""

    def __init__(self, job: ReferenceJob) -> None:
        from transformers import AutoTokenizer

        config, trust = load_config(job), job.trust_remote_code
        self._job = job
        config.update(getattr(config, "reference_overrides", {}))  # A miniature may have these.
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            config._attn_implementation = "eager"  # Transformers' default attention silently ignores this cap.
        self.model = model_class(config).from_pretrained(job.weights(), config=config, trust_remote_code=trust)
        self.model.float().eval().requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(job.tokenizer, trust_remote_code=trust)
        self._caches: dict[tuple[int, ...], Any] = {}

    def scores(self, questions: Sequence[Question]) -> list[Score]:
        """One score for each question, with the logprobs of the most likely tokens and of those in its `asked`."""
        scores = {}
        for numbers in _batches(questions):
            batch = [questions[number] for number in numbers]
            first = batch[0]
            with self.changed_by(first.adapter), self.changed_by(first.spoilt), self.rounded_like(first.rounding):
                logits = self._padded_logits(batch) if len(batch) > 1 or first.spoilt else self._logits(first)
            for number, question, rows in zip(numbers, batch, logits):
                scores[number] = self._score(question, rows[-len(question.tokens) :])
        return [scores[number] for number in range(len(questions))]

    def _score(self, question: Question, logits: Any) -> Score:
        totals = logits.logsumexp(-1)
        bests = logits.topk(REFERENCE_TOP_LOGPROBS).indices.tolist()
        positions = []
        for token, asked, best, row, total in zip(question.tokens, question.asked, bests, logits, totals):
            ids = sorted({*asked, *best})
            logprobs = list(zip(ids, (row[ids] - total).tolist()))
            texts = self.tokenizer.decode([token]), self.tokenizer.decode(best[:1])
            positions.append(Position(float(row[best[0]] - total), logprobs, *texts, float(total)))
        return score_with_texts(self.tokenizer, question, positions)

    def _logits(self, question: Question) -> Any:
        import torch

        prompt, tokens = question.prompt, question.tokens
        if question.medium:
            return self.model(**self._multimodal_inputs(torch.tensor([prompt + tokens[:-1]]), question.medium)).logits
        cache = None if question.adapter or question.rounding else self._cache_after(tuple(prompt[:-1]))
        inputs = prompt + tokens[:-1] if cache is None else prompt[-1:] + tokens[:-1]
        return self.model(torch.tensor([inputs]), past_key_values=cache, use_cache=cache is not None).logits

    def _padded_logits(self, batch: Sequence[Question]) -> list[Any]:
        """The logits of several sequences. Padding on the right needs no mask, because attention is causal."""
        import torch

        inputs = [torch.tensor(question.prompt + question.tokens[:-1]) for question in batch]
        logits = self.model(torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True), use_cache=False).logits
        return [rows[: len(ids)] for ids, rows in zip(inputs, logits)]

    def _multimodal_inputs(self, ids: Any, medium: Medium) -> dict[str, Any]:
        """The model's inputs for a prompt with an image or a sound.

        The token ids are the engine's, including the placeholders. The features come from Transformers' own processor.
        """
        processor = self._processor
        if medium.kind == "audio":
            samples, rate = medium.as_sound()
            sound = processor(samples, sampling_rate=rate, return_tensors="pt")
            return {"input_features": sound["input_features"], "decoder_input_ids": ids}
        text = processor.apply_chat_template([{"role": "user", "content": [{"type": "image"}]}], tokenize=False)
        processed = dict(processor(text=[text], images=[medium.as_image()], return_tensors="pt"))
        processed.pop("attention_mask", None)
        masks = {name: (ids == self.model.config.image_token_id).long() for name in _IMAGE_MASKS if name in processed}
        return {**processed, **masks, "input_ids": ids}

    @functools.cached_property
    def _processor(self) -> Any:
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(self._job.model, trust_remote_code=self._job.trust_remote_code)

    def changed_by(self, change: Adapter | SpoiltPart | None) -> Any:
        """A context within which the model has this LoRA adapter or this fault, if there is one."""
        return change.applied_to(self.model) if change else contextlib.nullcontext()

    def rounded_like(self, rounding: Rounding | None) -> Any:
        """A context within which the model rounds as the engine does. A quantised miniature rounds activations too."""
        activations = getattr(self.model.config, "quantised_activations", None)
        return emulate_rounding(rounding, activations) if rounding else contextlib.nullcontext()

    def _cache_after(self, prefix: tuple[int, ...]) -> Any:
        """A copy of the KV cache after `prefix`.

        None if the prefix is short, or the model cannot resume from a cache.
        """
        import torch

        # Recurrent layers cannot resume with several tokens at once. A vision model's cache lacks its positions.
        can_resume = not getattr(self.model, "_is_stateful", False) and not hasattr(self.model.config, "vision_config")
        if len(prefix) < SHORT_TOKENS or not can_resume:
            return None
        if prefix not in self._caches:
            while self._caches and sum(map(len, self._caches)) + len(prefix) > MAX_CACHED_PROMPT_TOKENS:
                del self._caches[next(iter(self._caches))]
            self._caches[prefix] = self.model.base_model(torch.tensor([prefix]), use_cache=True).past_key_values
        return copy.deepcopy(self._caches[prefix])
