"""A stand-in for an engine and its reference: a toy language model, with a sampler that does what vLLM documents.

The real workloads run on it in milliseconds. It proves nothing about engines: tests/engine does that on real vLLM.
"""

import functools
import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

from harness.child.workloads.engine import Engine
from harness.run.references.protocol import Scored

from harness.child.protocol.engine import Counts
from harness.child.protocol.reference import REFERENCE_TOP_LOGPROBS, Position, Score
from harness.child.protocol.requests import Completion, Output
from tests.unit.builders import configuration, trial

VOCABULARY = 48


class Tokenizer:
    def encode(self, text, **_):
        return [sum(word.encode()) % VOCABULARY for word in text.split()]

    def decode(self, tokens):
        return "".join(f" w{token}" for token in tokens)

    def convert_tokens_to_ids(self, tokens):
        return self.encode(" ".join(tokens))


@dataclass(frozen=True)
class Model:
    """Its logits depend on the last token, the adapter and the medium alone."""

    spread: float = 2
    """Of its logits."""
    noise: float = 0
    """How far rounding moves each of them."""
    heeds_inputs: bool = True

    def row(self, previous, asked):
        """Logits and logprobs by token, the best first. `asked` is a request or a question."""
        inputs = (asked.adapter, asked.medium) if self.heeds_inputs else (None, None)
        return _row(self.spread, self.noise, previous, *inputs)

    def score(self, questions):
        return Scored("the toy model", [Score("p", list(self._positions(question))) for question in questions])

    def _positions(self, question):
        for previous, asked in zip([question.prompt[-1], *question.tokens], question.asked, strict=False):
            logits, logprobs = self.row(previous, question)
            best = list(logprobs)[:REFERENCE_TOP_LOGPROBS]
            given = [(token, logprobs[token]) for token in sorted({*best, *asked})]
            yield Position(logprobs[best[0]], given, "a", "b", logits[0] - logprobs[0])


@functools.cache
def _row(spread, noise, previous, adapter, medium):
    chance = random.Random(repr((previous, adapter, medium)))
    drawn = {token: chance.gauss(0, spread) + noise * chance.uniform(-1, 1) for token in range(VOCABULARY)}
    logits = dict(sorted(drawn.items(), key=lambda pair: -pair[1]))
    total = math.log(sum(map(math.exp, drawn.values())))
    return logits, {token: logit - total for token, logit in logits.items()}


class Driver:
    """`fault` turns each request into the one that is really served."""

    can_be_asked = True

    def __init__(self, model, seed, fault):
        self._model = model
        self._chance = random.Random(f"engine {seed}")
        self._fault = fault

    def counts(self):
        return Counts()

    def generate(self, requests, logprobs):
        return list(requests), [self._output(self._fault(request), logprobs) for request in requests]

    def _output(self, request, logprobs):
        settings = request.parameters(logprobs)
        prompt = request.prompt or Tokenizer().encode(request.chat)
        chance = self._chance if settings.get("seed") is None else random.Random(settings["seed"])
        completions = [self._complete(request, prompt, settings, chance) for _ in range(settings.get("n", 1))]
        pairs = itertools.pairwise(prompt) if "prompt_logprobs" in settings else ()
        return Output(prompt, 0, completions, [[(now, self._model.row(last, request)[1][now])] for last, now in pairs])

    def _complete(self, request, prompt, settings, chance):
        tokens, rows = [], []
        for _ in range(request.new_tokens):
            logits, logprobs = self._model.row((tokens or prompt)[-1], request)
            tokens.append(_draw(_adjusted(logits, settings, prompt, tokens), settings, chance))
            rows.append([(each, logprobs[each]) for each in {tokens[-1], *list(logprobs)[: settings["logprobs"]]}])
            if tokens[-1] in settings.get("stop_token_ids", ()):
                return Completion(tokens, rows, Tokenizer().decode(tokens[:-1]), "stop")
            for stop in settings.get("stop", ()):
                if stop in (text := Tokenizer().decode(tokens)):
                    return Completion(tokens, rows, text.partition(stop)[0], "stop")
        return Completion(tokens, rows, Tokenizer().decode(tokens), "length")


def _adjusted(logits, settings, prompt, tokens):
    logits = dict(logits)
    for token, bias in settings.get("logit_bias", {}).items():
        logits[int(token)] += bias
    if len(tokens) < settings.get("min_tokens", 0):
        logits.update(dict.fromkeys(settings["stop_token_ids"], -math.inf))
    if (penalty := settings["repetition_penalty"]) != 1:
        for token in {*prompt, *tokens}:
            logits[token] *= 1 / penalty if logits[token] > 0 else penalty
    if settings.keys() & {"frequency_penalty", "presence_penalty"}:
        for token, count in Counter(tokens).items():
            logits[token] -= count * settings.get("frequency_penalty", 0) + settings.get("presence_penalty", 0)
    return logits


def _draw(logits, settings, chance):
    ranked = sorted(logits, key=logits.get, reverse=True)[: settings["top_k"] or None]
    if not settings["temperature"]:
        return ranked[0]
    weights = [math.exp((logits[token] - logits[ranked[0]]) / settings["temperature"]) for token in ranked]
    weights = [weight for weight in weights if weight >= settings["min_p"]]
    total, before = sum(weights), 0
    for kept, weight in enumerate(weights, 1):
        before += weight
        if before >= settings["top_p"] * total or kept == len(weights):
            return chance.choices(ranked[:kept], weights[:kept])[0]


class ToyEngine(Engine):
    def __init__(self, model, seed, fault, config):
        model_config = SimpleNamespace(model="toy", max_logprobs=2, get_vocab_size=lambda: VOCABULARY)
        super().__init__(Driver(model, seed, fault), config, model_config, SimpleNamespace(send=lambda message: None))

    def tokenizer(self):
        return Tokenizer()


def judged(requests, judge, fault=lambda request: request, seed=0, model=None, **config):
    """Run a workload's module and judge its output. The reference is the same model without its rounding."""
    model = model or Model()
    output = requests.run(ToyEngine(model, seed, fault, configuration(**config)), seed)
    return judge.judge(output, trial(config=config, reference=replace(model, noise=0).score))
