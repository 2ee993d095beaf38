name: simchip/features
description: Speculation, two ranks, breakable graphs and a workload of the vendor's, on the simulated accelerator

axes:
  device: simchip
  cudagraph_mode: FULL
  compilation_mode: NONE
  feature:
    ngram:
      engine:
        speculative_config: {method: ngram, num_speculative_tokens: 3, prompt_lookup_min: 2, prompt_lookup_max: 4}
      prove: {repeat_acceptance_rate: 0.5}
      timeouts: {generate: 900}  # Drafts are verified in Triton's interpreter.
      # On vLLM's CPU builds there is no Triton, and so no kernel that verifies drafts.
      requires: {packages: {vllm: ">=0.35"}}
    breakable_graphs: {env: {VLLM_USE_BREAKABLE_CUDAGRAPH: 1}}

exclude:
  - {feature: breakable_graphs}

include:
  # Breakable graphs are piecewise without compilation.
  - {feature: breakable_graphs, cudagraph_mode: FULL_AND_PIECEWISE}
  # The default model has nine attention heads, which two ranks cannot share equally.
  - {model: openai-community/gpt2, tensor_parallel_size: 2}
  - {workload: repeatable}

expect:
  - status: supported
