name: simchip/backends
description: Each lesser level of graph support that a backend can declare, on the simulated accelerator

# The default backend, SIM_ALWAYS, has its row in graph_modes.yaml.
axes:
  device: simchip
  backend: [SIM_UNIFORM_BATCH, SIM_SINGLE_TOKEN, SIM_NEVER]
  cudagraph_mode: [PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE]
  compilation_mode: VLLM_COMPILE

# These rules follow vLLM's `CompilationConfig.resolve_cudagraph_mode_and_sizes`.
expect:
  - status: supported
  - when: {backend: [SIM_UNIFORM_BATCH, SIM_SINGLE_TOKEN], cudagraph_mode: FULL}
    status: fallback
    effective: {cudagraph_mode: FULL_AND_PIECEWISE}
    reason: These backends can capture only batches of decodes
  - when: {backend: SIM_NEVER, cudagraph_mode: [FULL_DECODE_ONLY, FULL_AND_PIECEWISE]}
    status: fallback
    effective: {cudagraph_mode: PIECEWISE}
    reason: This backend cannot be captured, so it runs between the graphs
  - when: {backend: SIM_NEVER, cudagraph_mode: FULL}
    status: rejected
    error: {type: ValueError, match: FULL is not supported with SIM_NEVER}
    reason: vLLM refuses full graphs for every batch with a backend that cannot be captured
