"""A script's checks of features. The engine's own logprobs were found right, so these need no reference."""

from __future__ import annotations

import itertools
import json
import math
import random
import re
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from .tokens import sequences
from .verdict import at_most, expect


def check_temperature(results: list[Any], temperature: float, limit: float) -> None:
    likelier = 0.0
    for output in (each for each in results if each.request.sampling["temperature"] == temperature):
        for token, row in zip(*next(sequences(output))[1:]):
            best = sorted(row.values(), reverse=True)[: output.request.sampling["top_k"]]
            asked, ignored = (sum(math.exp((each - row[token]) / heat) for each in best) for heat in (temperature, 1))
            likelier += math.log(asked / ignored)
    at_most(f"by how many nats the draws are likelier at temperature 1 than at {temperature}", limit, likelier)


def check_draws(results: list[Any], temperature: float, limit: float) -> None:
    """Each draw becomes its quantile in its own distribution, best token first. Right draws are then uniform."""
    quantiles = []
    for output in (each for each in results if each.request.sampling["temperature"] == temperature):
        top_k = output.request.sampling["top_k"]
        for token, row in zip(*next(sequences(output))[1:]):
            ranked = sorted(row, key=row.__getitem__, reverse=True)[: top_k or 20]
            weights = [math.exp(row[each] / temperature) for each in ranked]
            total = sum(weights) if top_k else 1
            rank = ranked.index(token) if token in ranked else len(ranked)
            own = [*weights, total - sum(weights)][rank]
            quantiles.append((sum(weights[:rank]) + random.random() * own) / total)
    distance = max(abs(value - (rank + 0.5) / len(quantiles)) for rank, value in enumerate(sorted(quantiles)))
    at_most(f"Kolmogorov's distance of the draws at temperature {temperature}", limit, distance)


def check_cuts(results: list[Any]) -> None:
    for output in results:
        sampling, outside = output.request.sampling, []
        for token, row in zip(*next(sequences(output))[1:]):
            better = [logprob for logprob in row.values() if logprob > row[token] + 0.001]
            share = math.exp((row[token] - max(row.values())) / (sampling["temperature"] or 1))
            beyond_top_k = 0 < sampling["top_k"] <= len(better)
            beyond_top_p = sum(map(math.exp, better)) > sampling["top_p"] + 0.01
            if beyond_top_k or beyond_top_p or share < 0.99 * sampling["min_p"]:
                outside.append(token)
        cuts = {name: sampling[name] for name in ("top_k", "top_p", "min_p")}
        expect(f"tokens outside {cuts}", [], outside)


def check_choice(output: Any, seen: list[int]) -> None:
    """With its penalty or bias, the last of these tokens is far from the best after those before it."""
    tokens = list(output.outputs[0].token_ids)[: len(seen)]
    expect("the first tokens", f"any but {seen}", tokens, tokens != seen)


def check_seeds(results: list[Any]) -> None:
    """In another batch, rounding may tip a draw at a near-tie."""
    runs: dict[str, list[Any]] = {}
    for output in results:
        tokens = [tuple(each.token_ids) for each in output.outputs]
        if len(tokens) > 1:
            expect("different completions of one request", "more than 1", len(set(tokens)), len(set(tokens)) > 1)
        else:
            runs.setdefault(repr(output.request), []).append(tokens[0])
    at_most("seeded requests that did not repeat", len(runs) // 2, sum(len(set(each)) > 1 for each in runs.values()))


def check_ending(output: Any, length: int, text: str | None = None) -> None:
    completion = output.outputs[0]
    expect("new tokens, and why they ended", (length, "stop"), (len(completion.token_ids), completion.finish_reason))
    if text is not None:
        expect("the text", repr(text), completion.text, completion.text.lstrip() == text.lstrip())


def check_pattern(output: Any, pattern: str) -> None:
    text = output.outputs[0].text
    expect("the text", f"a match of {pattern!r}", text, bool(re.fullmatch(pattern, text)))


def check_json(output: Any, fields: dict[str, list[Any]]) -> None:
    """JSON allows any amount of white space, so a small model may run out of tokens in a right document."""
    completion = output.outputs[0]
    every_order = (itertools.permutations(zip(fields, values)) for values in itertools.product(*fields.values()))
    allowed = [json.dumps(dict(pairs), separators=(",", ":")) for orders in every_order for pairs in orders]
    text = "".join(completion.text.split())
    begun = completion.finish_reason == "length" and any(each.startswith(text) for each in allowed)
    expect("the text", f"an object with one value of each of {fields}", completion.text, text in allowed or begun)


def check_vector(vector: list[float], expected: list[float], limit: float) -> None:
    """The distance from what Transformers gives in float32, over that vector's length where it is more than 1."""
    distance = math.dist(vector, expected) if len(vector) == len(expected) else math.inf
    what = f"the distance of {[round(each, 4) for each in vector[:4]]}... from {expected[:4]}..."
    at_most(what, limit, distance / max(math.hypot(*expected), 1))


def check_streams(results: list[Any], tokenizer: str) -> None:
    from transformers import AutoTokenizer

    decode = AutoTokenizer.from_pretrained(tokenizer).decode
    for completion in (output.outputs[0] for output in results):
        spelt = decode(completion.token_ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        same = len({re.sub("[\\s\N{REPLACEMENT CHARACTER}]", "", text) for text in (spelt, completion.text)}) == 1
        expect("the text of the chunks", repr(spelt), completion.text, same)
    chunks = [output.chunks for output in results]
    expect("chunks in each stream", "more than 1 in some", chunks, max(chunks) > 1)


def drafts(engine: Any, read: Any) -> list[float]:
    return [read(engine, f"vllm:spec_decode_num_{kind}_tokens") for kind in ("accepted", "draft")]


def check_acceptance(totals: Any, earlier: Any, least: float) -> None:
    accepted, drafted = (now - then for now, then in zip(totals, earlier))
    expect("accepted drafts", f"{least:.0%} of {drafted}", accepted, bool(drafted) and accepted >= least * drafted)


def run_check(llm: Any, file: str, source: str, name: str) -> None:
    """A check of the matrix's own. Modules that it imports are looked for where its file was."""
    sys.path.append(str(Path(file).parent))
    module = sys.modules["check"] = types.ModuleType("check")
    module.__file__ = file
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    try:
        getattr(module, name)(llm)
    except AssertionError as error:
        traceback.print_exc()
        expect(name, "no failed assertion", str(error), right=False)
