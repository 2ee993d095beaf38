name: simchip/smoke
description: A first check of the simulated accelerator, with and without graphs

axes:
  device: simchip
  cudagraph_mode: [NONE, PIECEWISE, FULL]
  compilation_mode: NONE

expect:
  - when: {cudagraph_mode: PIECEWISE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: Piecewise graphs need compilation
