"""The default reference: Transformers in float32 on the host. It stays loaded and scores the engine's own tokens."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from ..channel import Channel
from ..protocol.helpers import Position, Question, Questions, ReferenceJob, ReferenceReady, Score, Scores

REMEMBERED_TOKENS = 4096
"""Most cases send the same prompts, so the attention state of this many prompt tokens is kept."""


def run(job: ReferenceJob, channel: Channel) -> None:
    from transformers import AutoConfig

    path, trust = job.model, job.trust_remote_code
    try:
        config = AutoConfig.from_pretrained(path, trust_remote_code=trust, **job.hf_overrides)
        cannot = _why_not(path, config)
    except ValueError as error:  # What Transformers raises for an architecture that it does not know.
        cannot = str(error).splitlines()[0]
    if cannot:
        channel.send(ReferenceReady(cannot))
        return
    scorer = _Scorer(path, job.tokenizer, config, trust)
    channel.send(ReferenceReady(cannot=None))
    while True:
        questions = channel.receive(Questions).questions
        channel.send(Scores([scorer.score(question) for question in questions]))


def _why_not(path: str, config: Any) -> str | None:
    import psutil
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    if getattr(config, "quantization_config", None):
        return "the checkpoint is quantised"
    brings_its_own = "AutoModelForCausalLM" in getattr(config, "auto_map", ())
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and not brings_its_own:
        return f"Transformers has no causal language model for {config.model_type}"
    files = list(Path(path).glob("*.safetensors")) or list(Path(path).glob("*.bin"))
    needed = 2 * sum(file.stat().st_size for file in files)
    if needed > 0.8 * psutil.virtual_memory().total:
        return f"the model needs {needed / 2**30:.0f} GiB of host memory in float32"
    return None


class _Scorer:
    def __init__(self, path: str, tokenizer: str, config: Any, trust: bool) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        torch.set_grad_enabled(False)
        self._model = AutoModelForCausalLM.from_pretrained(path, config=config, trust_remote_code=trust).float().eval()
        self._decode = AutoTokenizer.from_pretrained(tokenizer, trust_remote_code=trust).decode
        self._states: dict[tuple[int, ...], Any] = {}

    def score(self, question: Question) -> Score:
        """At each position, the best logprob and those of the `asked` tokens."""
        import torch

        prompt, tokens = question.prompt, question.tokens
        state = self._state(tuple(prompt[:-1]))
        inputs = prompt + tokens[:-1] if state is None else prompt[-1:] + tokens[:-1]
        logits = self._model(torch.tensor([inputs]), past_key_values=state, use_cache=True).logits
        positions = []
        logits = logits[0, -len(tokens) :]
        for token, ids, row in zip(tokens, question.asked, logits.log_softmax(-1)):
            best = int(row.argmax())
            logprobs = list(zip(ids, row[ids].tolist()))
            positions.append(Position(float(row[best]), logprobs, self._decode([token]), self._decode([best])))
        size = float(logits.max(-1).values.abs().mean())
        return Score(self._decode(prompt[-24:]), positions, size)

    def _state(self, prefix: tuple[int, ...]) -> Any:
        """The attention state after a long prefix. Recurrent layers cannot resume with several tokens at once."""
        import torch

        if len(prefix) < 64 or getattr(self._model, "_is_stateful", False):
            return None
        if prefix not in self._states:
            while self._states and sum(map(len, self._states)) + len(prefix) > REMEMBERED_TOKENS:
                del self._states[next(iter(self._states))]
            self._states[prefix] = self._model.base_model(torch.tensor([prefix]), use_cache=True).past_key_values
        return copy.deepcopy(self._states[prefix])
