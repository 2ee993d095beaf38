description: A first check of any device, with and without graphs

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  cudagraph_mode: [NONE, PIECEWISE, FULL]
  compilation_mode: NONE

# The vendor requires eager mode, so here it stays on whatever a row asks for.
devices:
  vacc:
    engine: {enforce_eager: true}

expect:
  - when: {cudagraph_mode: [PIECEWISE, FULL], device: vacc}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The VACC platform declares no graph support
    basis: source
  - when: {cudagraph_mode: PIECEWISE, device: [cuda, rocm]}
    versions: {vllm: "<0.12"}
    status: rejected
    error: {match: Compilation (level|mode) should be}
    reason: vLLM 0.11 refuses piecewise graphs without compilation, where later ones turn them off
    basis: source
  - when: {cudagraph_mode: PIECEWISE, device: npu}
    versions: {vllm-ascend: ">=0.11.0rc1,<0.12"}
    status: rejected
    error: {match: When enabling piecewise aclgraph}
    reason: vllm-ascend 0.11 refuses piecewise graphs without compilation
    basis: source
  - when: {cudagraph_mode: [PIECEWISE, FULL], device: cpu}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The CPU has no graphs, and vLLM turns them off without a word
