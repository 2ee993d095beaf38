"""Faults that only a feature's own workload meets. `planted_faults` loads them, and they are chosen like its own."""

import copy
import importlib

from planted_faults import active, state, wrap

# A runner that loses one of a request's settings, and what it then works with.
LOST_SETTINGS = {
    "ignored_temperature": ("temperature", 1.0),
    "ignored_top_k": ("top_k", 0),
    "ignored_top_p": ("top_p", 1.0),
    "ignored_min_p": ("min_p", 0.0),
    "ignored_seed": ("seed", None),
    "ignored_presence_penalty": ("presence_penalty", 0.0),
    "ignored_frequency_penalty": ("frequency_penalty", 0.0),
    "ignored_repetition_penalty": ("repetition_penalty", 1.0),
    "ignored_logit_bias": ("logit_bias", None),
    "ignored_min_tokens": ("min_tokens", 0),
}
# A sampler that applies a stricter limit than the request has.
STRICTER_LIMITS = {
    "top_k_cuts_too_much": ("top_k", 4, 2),
    "top_p_cuts_too_much": ("top_p", 0.9, 0.45),
    "min_p_cuts_too_much": ("min_p", 0.05, 0.25),
}
seen = {}


def register(runner_class):
    @wrap(runner_class, "execute_model")
    def execute_model(original, runner, step, *args, **kwargs):
        for request in step.scheduled_new_reqs:
            lose_a_setting(request)
            tighten_a_limit(request)
            if request.lora_request and active("crashing_adapter"):
                raise RuntimeError("planted crash in the LoRA kernel")
        mix_up_adapters(step.scheduled_new_reqs)
        return original(runner, step, *args, **kwargs)

    @wrap(runner_class, "initialize_kv_cache")
    def initialize_kv_cache(original, runner, *args, **kwargs):
        """The model is loaded by now."""
        for name, plant in ON_THE_ENGINE.items():
            if active(name):
                plant(runner)
        return original(runner, *args, **kwargs)


def lose_a_setting(request):
    for fault, (name, value) in LOST_SETTINGS.items():
        params = request.sampling_params
        if active(fault) and (name != "temperature" or params.temperature):
            # A copy would keep the cached `sampling_type`.
            request.sampling_params = params = copy.copy(params)
            vars(params).pop("sampling_type", None)
            setattr(params, name, value)


def tighten_a_limit(request):
    for fault, (name, requested, applied) in STRICTER_LIMITS.items():
        if active(fault) and getattr(request.sampling_params, name) == requested:
            request.sampling_params = copy.copy(request.sampling_params)
            setattr(request.sampling_params, name, applied)


def mix_up_adapters(requests):
    adapted = [request for request in requests if request.lora_request]
    if active("swapped_adapters") and len(adapted) == 2:
        adapted[0].lora_request, adapted[1].lora_request = adapted[1].lora_request, adapted[0].lora_request
    if active("ignored_adapter"):
        for request in adapted:
            request.lora_request = None
    if active("adapter_spoils_the_model") and adapted and not seen:
        seen["adapter"] = True
        state.runner.get_model().model.norm.weight.data.mul_(0.5)


def ignored_grammar(runner):
    importlib.import_module("vllm.v1.worker.gpu_model_runner").apply_grammar_bitmask = lambda *args: None


def grammar_for_all(runner):
    """The first row's mask is laid over the whole batch."""

    @wrap(importlib.import_module("vllm.v1.worker.gpu_model_runner"), "apply_grammar_bitmask")
    def apply(original, *args):
        original(*args)
        logits = args[-1]
        masked = logits.isinf().any(-1)
        logits[~masked] = logits[~masked].masked_fill(logits[masked][0].isinf(), -1e4)


def mean_pool():
    return importlib.import_module("vllm.model_executor.layers.pooler.seqwise.methods").MeanPool


def first_token_for_the_mean(runner):
    @wrap(mean_pool(), "forward")
    def forward(original, pool, hidden_states, metadata):
        return hidden_states[metadata.pooling_cursor.first_token_indices_gpu]


def neighbours_in_the_mean(runner):
    """Each text's mean begins a token early, which only a batch shows."""

    @wrap(mean_pool(), "forward")
    def forward(original, pool, hidden_states, metadata):
        return original(pool, hidden_states.roll(1, 0), metadata)


def ignored_input(runner):
    """The encoder reads a buffer that the image or the sound never reached."""

    @wrap(runner.get_model(), "embed_multimodal")
    def embed(original, **inputs):
        # Not zeros, which Idefics takes for padding.
        blank = {name: value * 0 + 0.1 for name, value in inputs.items() if name in ("pixel_values", "input_features")}
        return original(**inputs | blank)


def stale_input(runner):
    """The encoder's first result serves every later input."""

    @wrap(runner.get_model(), "embed_multimodal")
    def embed(original, **inputs):
        results = original(**inputs)
        return [seen.setdefault(result.shape, result) for result in results]


def ignored_abort(runner):
    importlib.import_module("vllm.v1.engine.core").EngineCore.abort_requests = lambda core, ids: None


def one_attention(runner):
    """The last layer but one, or the last of two, does not scale its scores."""
    layers = runner.get_model().model.layers
    layers[max(len(layers) - 2, 1)].self_attn.attn.impl.scale = 1.0


def one_mlp(runner):
    """In the middle of the model, or the first of two layers, the gate and the value have changed places."""
    layers = runner.get_model().model.layers

    @wrap(layers[(len(layers) - 1) // 2].mlp.act_fn, "forward")
    def forward(original, both):
        return original(both.roll(both.shape[-1] // 2, -1))


def ignored_stop(runner):
    importlib.import_module("vllm.v1.engine.detokenizer").check_stop_strings = lambda *args, **kwargs: None


def prompt_logprobs_a_token_late(runner):
    @wrap(runner, "_get_prompt_logprobs_dict")
    def get(original, hidden_states, *args, **kwargs):
        return original(hidden_states.roll(1, 0), *args, **kwargs)


def too_few_logprobs(runner):
    """Each position has its own token's logprob, and lacks the last of the best tokens that were asked for."""

    @wrap(runner.sampler, "gather_logprobs")
    def gather(original, logprobs, count, token_ids):
        return original(logprobs, count - 1, token_ids=token_ids)


def one_seed_for_all_completions(runner):
    @wrap(importlib.import_module("vllm.v1.engine.parallel_sampling").ParentRequest, "_get_child_sampling_params")
    def get(original, parent, index):
        return original(parent, 0)


ON_THE_ENGINE = {
    fault.__name__: fault
    for fault in (
        ignored_grammar,
        grammar_for_all,
        first_token_for_the_mean,
        neighbours_in_the_mean,
        ignored_input,
        stale_input,
        ignored_abort,
        one_attention,
        one_mlp,
        ignored_stop,
        prompt_logprobs_a_token_late,
        one_seed_for_all_completions,
        too_few_logprobs,
    )
}
