"""A stand-in for an engine and its reference: a toy language model, with a sampler that does what vLLM documents.

The real workloads run on it in milliseconds. It proves nothing about engines: tests/engine does that on real vLLM.
"""

import functools
import importlib
import itertools
import math
import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

from harness.child.drivers.protocol import Driver
from harness.child.protocol.reference import REFERENCE_TOP_LOGPROBS, Position, Score
from harness.child.protocol.requests import Completion, Output
from harness.child.workload_api import Engine
from harness.judging.reference import ReferenceScores
from harness.matrix.schema.settings import Settings
from tests.unit.builders import configuration, model_info, trial

VOCABULARY = 48


class Tokenizer:
    def encode(self, text, **_):
        words = text.split()
        return [int(word[1:]) if re.fullmatch(r"w\d+", word) else sum(word.encode()) % VOCABULARY for word in words]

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
        scores = [Score("p", list(self._positions(each)), Tokenizer().decode(each.tokens)) for each in questions]
        return ReferenceScores("the toy model", scores)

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


def no_fault(request):
    return request


class ToyDriver(Driver):
    """`fault` turns each request into the one that is really served. Each step finishes the newest request."""

    # The toy engine does nothing but generate.
    pool = sleep = wake = reset_prefix_cache = call_workers = close = None

    def __init__(self, model, seed=0, fault=no_fault):
        self._model = model
        self._chance = random.Random(f"engine {seed}")
        self._fault = fault
        self._ids = map(str, itertools.count())
        self._running = {}

    def submit(self, requests, logprobs):
        outputs = {next(self._ids): self._output(self._fault(request), logprobs) for request in requests}
        self._running |= outputs
        return list(outputs)

    def step(self):
        return dict([self._running.popitem()])

    def abort(self, request_id):
        del self._running[request_id]

    def is_busy(self):
        return bool(self._running)

    def refusal(self, request):
        return None

    def metrics(self):
        return {}

    def _output(self, request, logprobs):
        settings = request.parameters(logprobs)
        prompt = request.prompt or Tokenizer().encode(request.chat)
        chance = self._chance if settings.get("seed") is None else random.Random(settings["seed"])
        completions = [self._complete(request, prompt, settings, chance) for _ in range(settings.get("n", 1))]
        pairs = itertools.pairwise(prompt) if "prompt_logprobs" in settings else ()
        return Output(
            prompt, None, completions, [[(now, self._model.row(last, request)[1][now])] for last, now in pairs]
        )

    def _complete(self, request, prompt, settings, chance):
        tokens, rows = [], []
        if grammar := settings.get("structured_outputs"):
            return Completion([1], [], grammar["choice"][0], "stop")
        for _ in range(request.new_tokens):
            logits, logprobs = self._model.row((tokens or prompt)[-1], request)
            tokens.append(_draw(_adjusted(logits, settings, prompt, tokens), settings, chance))
            if (count := settings["logprobs"]) is not None:
                rows.append([(each, logprobs[each]) for each in {tokens[-1], *list(logprobs)[:count]}])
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
    if allowed := settings.get("allowed_token_ids"):
        logits = {token: logits[token] for token in allowed}
    for *start, last in map(Tokenizer().encode, settings.get("bad_words", ())):
        if tokens[len(tokens) - len(start) :] == start:
            logits[last] = -math.inf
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
    """The real `Engine` with the toy tokenizer. `actions` has what it has recorded."""

    def __init__(self, driver, logprobs=2, **config):
        self.actions = []
        supervisor = SimpleNamespace(record=self.actions.append, begin_step=lambda name: None)
        super().__init__(driver, configuration(**config), model_info(logprobs, VOCABULARY), supervisor)

    def tokenizer(self):
        return Tokenizer()


def run(workload, engine, seed=0):
    requests = importlib.import_module(f"{type(workload).__module__}.requests")
    return requests.run(engine, workload.options(Settings(workload={"seed": seed})))


def toy_trial(model, logprobs=2, **config):
    """The reference is the same model without its rounding."""
    return trial(config=config, reference=replace(model, noise=0).score, logprobs=logprobs, vocabulary=VOCABULARY)


def judged(workload, fault=no_fault, seed=0, model=None, **config):
    """Run a workload's requests on the toy engine, and judge their output."""
    model = model or Model()
    output = run(workload, ToyEngine(ToyDriver(model, seed, fault), **config), seed)
    return workload.judge(output, toy_trial(model, **config))
