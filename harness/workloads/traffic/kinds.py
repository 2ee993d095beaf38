"""Sends each kind of request alone in a batch, all kinds side by side, and a random mix of kinds, sizes and aborts.

vLLM picks its kernels by what the whole batch asks for. One seeded request, for example, turns a fused sampler off for
all the others. The names of the kinds are those that the workers report.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness import Adapter, CannotExercise, Request, RequestRefused

from .sender import Sender, seen_in

# The names of the steps of the workload.
ALONE = "each kind alone"
SIDE_BY_SIDE = "kinds side by side"
RANDOM = "random traffic"

TOP_K = 4
"""A random draw without logprobs can still be judged, because it must be one of the reference's best few tokens."""
CHOICES = ["Quito?", "Xi'an;"]
GRAMMAR_TOKENS = 12
SHORT_MIX, LONG_MIX = 12, 96
"""The number of requests in the random mix."""
LONGEST_MIXED_PROMPT = 600
LATEST_ABORT = 4


class Kinds:
    def __init__(self, sender: Sender, with_grammar: bool, adapter_seeds: list[int]) -> None:
        self._sender = sender
        self._fields: dict[str, dict[str, Any]] = {}
        """For each kind, the sampling parameters that make a request one of that kind."""
        self._adapters = [Adapter(sender.engine.model.folder, seed) for seed in adapter_seeds]
        self._add("greedy")
        self._add("greedy", logprobs=None)
        # Under speculation, random draws go through the rejection sampler, which only the long form tries.
        if not (sender.is_short and sender.sizes.configuration.drafts):
            self._add("unseeded", temperature=1, top_k=TOP_K, top_p=0.95, logprobs=None)
            self._add("unseeded", temperature=1, top_k=TOP_K)
            self._add("seeded", temperature=1, top_k=TOP_K, seed=sender.seed)
        if not sender.is_short:  # Like a grammar, a mask is a feature that a case must ask for.
            self._add("masked", allowed_token_ids=sorted(set(sender.request(8, 1).prompt)), logprobs=None)
        if with_grammar and sender.sizes.longest >= 4 * GRAMMAR_TOKENS:
            self._add("grammar", structured_outputs={"choice": CHOICES}, ignore_eos=False, logprobs=None)
        if sender.sizes.configuration.scalars.get("enable_lora"):
            self._add("adapter")

    def send_each_alone(self, attempt: int) -> dict[str, str]:
        """A kind that the platform refuses is one that the engine does not have, and is left out from here on."""
        sender, missed = self._sender, {}
        for number, kind in enumerate(list(self._fields)):
            try:
                sender.send(ALONE, [self._request(kind, number, 3)])
                if not sender.is_short:
                    sender.send(ALONE, [self._request(kind, number + offset, 3) for offset in range(3)])
            except CannotExercise as why:  # No adapter can be made for this model.
                missed[f"{kind} alone"] = str(why)
                del self._fields[kind]
            except RequestRefused as refused:
                if number == 0:  # The engine takes no request at all.
                    raise
                sender.engine.transcript.evidence.setdefault("kinds_refused", {})[kind] = str(
                    refused.__cause__ or refused
                )
                del self._fields[kind]
        alone = {each.kinds[0] for each in seen_in(sender.steps) if len(each.kinds) == 1}
        return missed | {f"{kind} alone": "the workers saw no such batch" for kind in self._fields if kind not in alone}

    def send_side_by_side(self, attempt: int) -> dict[str, str]:
        sender, kinds = self._sender, list(self._fields)
        sender.random.shuffle(kinds)
        # A grammar ends its request early, so that request comes last.
        kinds.sort(key=lambda kind: kind == "grammar")
        new_tokens = (3 + sender.sizes.steps_to_admit(len(kinds), 5)) * 6**attempt * sender.sizes.decode_tokens
        sender.send(SIDE_BY_SIDE, [self._request(kind, number, new_tokens) for number, kind in enumerate(kinds)])
        most = max((len(each.kinds) for each in seen_in(sender.last_steps)), default=0)
        goal = min(len(kinds), sender.sizes.batch) // max(sender.sizes.setting("pipeline_parallel_size"), 1)
        return {} if most >= goal else {SIDE_BY_SIDE: f"at most {most} of {goal} kinds of request were in one batch"}

    def send_random_mix(self, attempt: int) -> dict[str, str]:
        """This step aims at no state. Each seed gives other arrivals, overlaps, shared prefixes and aborts."""
        sender, sizes, chance = self._sender, self._sender.sizes, self._sender.random
        # A seeded request crashes vLLM 0.32 on the CPU if it is preempted and its prefill is then split.
        kinds = [kind for kind in self._fields if not kind.startswith("seeded")]
        lengths = [sizes.block + 1, sizes.step_tokens + 1, chance.randint(8, 64)]
        lengths += [] if sender.is_short else [chance.randint(8, LONGEST_MIXED_PROMPT) for _ in range(3)]
        requests: list[Request] = []
        arrives = 0
        for number in range(SHORT_MIX if sender.is_short else LONG_MIX):
            arrives += chance.choice((0, 0, 1, 2))
            request = self._request(chance.choice(kinds), number, chance.randint(1, 8))
            if chance.random() < 0.3:
                length = min(chance.choice(lengths), LONGEST_MIXED_PROMPT)
                # Half of the long prompts may find an earlier one in the prefix cache, whole or in part.
                salt: dict[str, Any] = {"cache_salt": f"{sender.seed}-shared"} if chance.random() < 0.5 else {}
                request = sender.request(length, chance.randint(1, 8), **salt)
            abort_after = chance.randint(0, LATEST_ABORT) if chance.random() < 0.2 else None
            requests.append(replace(request, arrives=arrives, abort_after=abort_after))
        # A worker hears of an abort only with its next step, so a request comes after the last one.
        sender.send(RANDOM, [*requests, replace(sender.short_request(0, 1), arrives=arrives + LATEST_ABORT)])
        return {}

    def _add(self, kind: str, **sampling: Any) -> None:
        has_logprobs = sampling.get("logprobs", self._sender.engine.model.logprobs) is not None
        self._fields.setdefault(f"{kind} with logprobs" if has_logprobs else kind, sampling)

    def _request(self, kind: str, number: int, new_tokens: int) -> Request:
        sender, sampling = self._sender, self._fields[kind]
        if "seed" in sampling:
            # A prompt of one token cannot be split, which would crash a seeded request on the CPU in vLLM 0.32.
            return sender.request(1, new_tokens, **sampling)
        request = sender.short_request(number, GRAMMAR_TOKENS if kind == "grammar" else new_tokens, **sampling)
        adapter = self._adapters[number % len(self._adapters)] if kind.startswith("adapter") else None
        if adapter:
            adapter.lora_path()  # If this raises, the request has not been recorded for a script yet.
        return replace(request, adapter=adapter)
