name: simchip/graph_modes
description: Graph mode and compile mode on the simulated accelerator

axes:
  device: simchip
  cudagraph_mode: [NONE, PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE]
  compilation_mode: [NONE, VLLM_COMPILE]

# Without compilation, `VllmConfig.__post_init__` turns piecewise graphs off.
expect:
  - status: supported
  - when: {cudagraph_mode: PIECEWISE, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: Piecewise graphs need compilation
  - when: {cudagraph_mode: FULL_AND_PIECEWISE, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: FULL_DECODE_ONLY}
    reason: Piecewise graphs need compilation
