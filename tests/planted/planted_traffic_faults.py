"""Faults that only production's states bring out. `planted_faults` loads them, and they are chosen like its own."""

import copy
import importlib
import time
from types import SimpleNamespace

import torch
from planted_faults import active, state, wrap

seen = SimpleNamespace(requests={}, aborted=[], step=None, leaked=[], count=0)


def register(runner_class):
    # These are in the server's own process, which has no model runner.
    for plant in (streamed_arguments_lose_a_digit, reasoning_stays_in_the_content):
        if active(plant.__name__):
            plant()

    @wrap(runner_class, "execute_model")
    def execute_model(original, runner, step, *args, **kwargs):
        follow(step)
        for _ in step.scheduled_new_reqs:
            seen.count += 1
            if active("leak_per_request"):
                seen.leaked.append(b"\1" * 2**20)
            if active("slower_with_each_request"):
                time.sleep(seen.count * 3e-6)
        return original(runner, step, *args, **kwargs)

    @wrap(runner_class, "initialize_kv_cache")
    def initialize_kv_cache(original, runner, *args, **kwargs):
        original(runner, *args, **kwargs)
        for plant in ON_THE_ENGINE:
            if active(plant.__name__):
                plant(runner)
        for victims in SPOILT_REQUESTS:
            if active(victims.__name__):
                spoil(runner, victims)


def follow(step):
    """Note which requests hit the cache, came back from a preemption, or ended before their time."""
    for name in step.finished_req_ids:
        request = seen.requests.pop(name, None)
        if request is None:
            seen.aborted.append("queued")
        elif request.computed < request.prompt:
            seen.aborted.append("prefill")
        elif request.runs_to_its_end and request.computed < request.prompt + request.new_tokens - 1:
            seen.aborted.append("decode")
    for new in step.scheduled_new_reqs:
        params = new.sampling_params
        seen.requests[new.req_id] = SimpleNamespace(
            prompt=len(new.prompt_token_ids or ()),
            new_tokens=params and params.max_tokens,
            runs_to_its_end=params and params.ignore_eos,
            computed=new.num_computed_tokens,
            hit=new.num_computed_tokens > 0,
            resumed=False,
        )
    running = step.scheduled_cached_reqs
    for name, computed in zip(running.req_ids, running.num_computed_tokens, strict=True):
        seen.requests[name].computed = computed
        seen.requests[name].resumed |= name in getattr(running, "resumed_req_ids", ())
    for name, tokens in step.num_scheduled_tokens.items():
        seen.requests[name].computed += tokens
    seen.step = step


def spoil(runner, victims):
    """The requests that `victims` names get their logits one token id out of place."""

    @wrap(runner.get_model(), "compute_logits")
    def compute_logits(original, *args, **kwargs):
        logits = original(*args, **kwargs)
        for name in victims(runner.input_batch.req_ids) if seen.step else ():
            row = runner.input_batch.req_id_to_index[name]
            logits[row] = logits[row].roll(1)
        seen.aborted.clear()
        return logits


def last_row_of_a_full_batch(rows):
    return rows[state.runner.max_num_reqs - 1 :]


def batch_just_over_a_power_of_two(rows):
    return rows[-1:] if len(rows) == seen.step.total_num_scheduled_tokens == 5 else []


def last_row_of_a_full_step(rows):
    return rows[-1:] if seen.step.total_num_scheduled_tokens == state.runner.max_num_tokens else []


def decode_just_over_a_power_of_two(rows):
    return [name for name in rows if seen.requests[name].prompt < seen.requests[name].computed == 513]


def end_of_the_context(rows):
    return [name for name in rows if seen.requests[name].computed == state.runner.max_model_len - 1]


def crowd_on_one_prefix(rows):
    """As if cascade attention were wrong, which vLLM uses only for several requests."""
    sharing = [name for name in rows if seen.requests[name].hit]
    return sharing if len(sharing) >= 4 else []


def resumed_request(rows):
    return [name for name in rows if seen.requests[name].resumed]


def after_an_abort_in_the_queue(rows):
    return rows if "queued" in seen.aborted else []


def after_an_abort_in_prefill(rows):
    return rows if "prefill" in seen.aborted else []


def after_an_abort_in_decode(rows):
    return rows if "decode" in seen.aborted else []


def batch_of_only_unseeded_requests(rows):
    batch = state.runner.input_batch
    return rows if batch.all_random and not batch.generators and batch.max_num_logprobs is None else []


def beside_a_masked_request(rows):
    masked = state.runner.input_batch.has_allowed_token_ids
    return [name for name in rows if name not in masked] if masked else []


def decode_past_2048(runner):
    """A decode attends only to the first 2,048 positions."""

    @wrap(importlib.import_module("vllm.v1.attention.backends.cpu_attn").CPUAttentionMetadataBuilder, "build")
    def build(original, builder, common_prefix_len, common_attn_metadata, **kwargs):
        cut = copy.copy(common_attn_metadata)
        is_decode = cut.query_start_loc.diff() == 1
        cut.seq_lens = torch.where(is_decode, cut.seq_lens.clamp(max=2048), cut.seq_lens)
        return original(builder, common_prefix_len, cut, **kwargs)


def last_block_is_not_there(runner):
    """What is written to the cache's last block is lost, as if its offset had overflowed."""
    last = runner.cache_config.num_gpu_blocks - 1

    @wrap(runner.get_model(), "compute_logits")
    def compute_logits(original, *args, **kwargs):
        for cache in runner.kv_caches:
            cache.select(list(cache.shape).index(last + 1), last).zero_()
        return original(*args, **kwargs)


def evicted_block_is_still_found(runner):
    @wrap(importlib.import_module("vllm.v1.core.block_pool").BlockPool, "_maybe_evict_cached_block")
    def evict(original, pool, block):
        old_hash, was_cached = block.block_hash, original(pool, block)
        if was_cached:
            pool.cached_block_hash_to_block.insert(old_hash, block)
        return was_cached


def newest_request_first(runner):
    queue = importlib.import_module("vllm.v1.core.sched.request_queue").FCFSRequestQueue
    queue.add_request = queue.appendleft


def fuse_the_sampler(runner, points):
    """Give the CPU a fused sampler for the batches that CUDA gives to FlashInfer. `points` makes its random numbers."""
    sampler = runner.sampler.topk_topp_sampler
    apply_top_k_top_p = importlib.import_module(type(sampler).__module__).apply_top_k_top_p

    @wrap(sampler, "forward")
    def forward(original, logits, generators, k, p):
        if generators or (k is None and p is None):
            return original(logits, generators, k, p)
        totals = apply_top_k_top_p(logits, k, p).double().softmax(-1).cumsum(-1)
        at = points(runner.input_batch.req_ids).double()[:, None] * totals[:, -1:]
        return torch.searchsorted(totals, at, right=True).squeeze(1), None


def healthy_fused_sampler(runner):
    fuse_the_sampler(runner, lambda rows: torch.rand(len(rows)))


def fused_with_one_random_number(runner):
    fuse_the_sampler(runner, lambda rows: torch.full([len(rows)], 0.37))


def fused_with_one_number_for_each_step(runner):
    fuse_the_sampler(runner, lambda rows: torch.rand(1).expand(len(rows)))


def fused_with_one_number_for_each_request(runner):
    numbers = {}
    fuse_the_sampler(runner, lambda rows: torch.stack([numbers.setdefault(name, torch.rand(())) for name in rows]))


def temperature_too_high(runner):
    @wrap(runner.sampler, "apply_temperature")
    def apply(original, logits, temperatures, *args):
        return original(logits, temperatures * 1.5, *args)


def ignored_bad_words(runner):
    importlib.import_module("vllm.v1.sample.sampler").apply_bad_words = lambda *args: None


def ignored_allowed_tokens(runner):
    @wrap(runner.sampler, "apply_logits_processors")
    def apply(original, logits, metadata, *args, **kwargs):
        unmasked = copy.copy(metadata)
        unmasked.allowed_token_ids_mask = None
        return original(logits, unmasked, *args, **kwargs)


def embeddings_of_a_later_chunk_start_again(runner):
    """Each chunk of a prompt reads the prompt's first embeddings."""

    @wrap(runner, "_prepare_inputs")
    def prepare(original, *args, **kwargs):
        embeddings, starts = runner.input_batch.req_prompt_embeds, runner.input_batch.num_computed_tokens_cpu
        right = dict(embeddings)
        embeddings.update({row: each.roll(int(starts[row]), 0) for row, each in right.items()})
        result = original(*args, **kwargs)
        embeddings.update(right)
        return result


def streamed_arguments_lose_a_digit():
    parser = importlib.import_module("vllm.tool_parsers.hermes_tool_parser").Hermes2ProToolParser

    @wrap(parser, "extract_tool_calls_streaming")
    def extract(original, *args, **kwargs):
        delta = original(*args, **kwargs)
        for call in delta.tool_calls if delta else ():
            call.function.arguments = call.function.arguments and call.function.arguments.replace("2", "")
        return delta


def reasoning_stays_in_the_content():
    parser = importlib.import_module("vllm.reasoning.granite_reasoning_parser").GraniteReasoningParser
    parser.extract_reasoning = lambda parser, model_output, request: (None, model_output)


SPOILT_REQUESTS = (
    last_row_of_a_full_batch,
    batch_just_over_a_power_of_two,
    last_row_of_a_full_step,
    decode_just_over_a_power_of_two,
    end_of_the_context,
    crowd_on_one_prefix,
    resumed_request,
    after_an_abort_in_the_queue,
    after_an_abort_in_prefill,
    after_an_abort_in_decode,
    batch_of_only_unseeded_requests,
    beside_a_masked_request,
)
ON_THE_ENGINE = (
    decode_past_2048,
    last_block_is_not_there,
    evicted_block_is_still_found,
    newest_request_first,
    healthy_fused_sampler,
    fused_with_one_random_number,
    fused_with_one_number_for_each_step,
    fused_with_one_number_for_each_request,
    temperature_too_high,
    ignored_bad_words,
    ignored_allowed_tokens,
    embeddings_of_a_later_chunk_start_again,
)
