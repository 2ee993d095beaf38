description: Graph mode and compile mode on Vastai, Cambricon, Ascend, Intel and your own devices

# No row here has been run on its hardware. Where the source leaves the result open there is no rule, so the row
# passes if its output is right. `vllm-matrix accept` turns what your machine does into rules.
axes:
  device: [vacc, mlu, npu, xpu, custom]
  cudagraph_mode: [NONE, PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE]
  compilation_mode: [NONE, VLLM_COMPILE]

# The vendor requires eager mode, so here it stays on whatever a row asks for.
devices:
  vacc:
    engine: {enforce_eager: true}

expect:
  - when: {device: vacc, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The VACC platform declares no graph support
    basis: source
  - when: {device: vacc, cudagraph_mode: [PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE], compilation_mode: VLLM_COMPILE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The VACC platform declares no graph support. Eager mode leaves a requested compilation on.
    basis: source
  - when: {device: vacc, compilation_mode: VLLM_COMPILE}
    versions: {vllm: ">=0.17"}
    status: fallback
    effective: {cudagraph_mode: NONE, compilation_mode: NONE}
    reason: From vLLM 0.17, eager mode turns compilation off too
    basis: source
  - when: {device: vacc, cudagraph_mode: NONE, compilation_mode: NONE}
    status: supported
    basis: source

  - when: {device: mlu, cudagraph_mode: [PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE]}
    status: fallback
    effective: {cudagraph_mode: FULL_DECODE_ONLY, compilation_mode: NONE}
    reason: vllm-mlu always selects decode graphs and no compilation
    basis: source
  - when: {device: mlu, cudagraph_mode: NONE, compilation_mode: VLLM_COMPILE}
    status: fallback
    effective: {compilation_mode: NONE}
    reason: vllm-mlu never compiles
    basis: source
  - when: {device: mlu, cudagraph_mode: FULL_DECODE_ONLY, compilation_mode: NONE}
    status: supported
    basis: source

  # The newest vllm-ascend whose source was read is 0.25.1rc1. Later ones have no rules.
  - when: {device: npu, cudagraph_mode: NONE, compilation_mode: NONE}
    versions: {vllm-ascend: "<0.26"}
    status: supported
    basis: source
  - when: {device: npu, cudagraph_mode: [PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE], compilation_mode: VLLM_COMPILE}
    versions: {vllm-ascend: ">=0.11,<0.26"}
    status: supported
    basis: source
  - when: {device: npu, cudagraph_mode: FULL_AND_PIECEWISE, compilation_mode: VLLM_COMPILE}
    versions: {vllm-ascend: ">=0.11,<0.21"}
    status: fallback
    effective: {cudagraph_mode: PIECEWISE}
    reason: Before 0.21 vllm-ascend keeps only the piecewise half
    basis: source
  - when: {device: npu, cudagraph_mode: FULL}
    versions: {vllm-ascend: ">=0.11.0rc1,<0.12"}
    status: fallback
    effective: {cudagraph_mode: NONE, compilation_mode: NONE}
    reason: vllm-ascend 0.11 turns graphs and compilation off for FULL
    basis: source
  - when: {device: npu, cudagraph_mode: NONE, compilation_mode: VLLM_COMPILE}
    versions: {vllm-ascend: ">=0.11.0rc1,<0.26"}
    status: fallback
    effective: {compilation_mode: NONE}
    reason: Without graphs vllm-ascend does not compile
    basis: source
  - when: {device: npu, cudagraph_mode: [PIECEWISE, FULL_AND_PIECEWISE], compilation_mode: NONE}
    versions: {vllm-ascend: ">=0.12.0rc1,<0.26"}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: Piecewise graphs need compilation
    basis: source
  - when: {device: npu, cudagraph_mode: [PIECEWISE, FULL_AND_PIECEWISE], compilation_mode: NONE}
    versions: {vllm-ascend: ">=0.11.0rc1,<0.12"}
    status: rejected
    error: {match: When enabling piecewise aclgraph}
    reason: vllm-ascend 0.11 refuses piecewise graphs without compilation
    basis: source

  - when: {device: xpu}
    versions: {vllm: ">=0.35"}
    status: supported
    basis: source
  - when: {device: xpu, cudagraph_mode: PIECEWISE, compilation_mode: NONE}
    versions: {vllm: ">=0.35"}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: Piecewise graphs need compilation
    basis: source
  - when: {device: xpu, cudagraph_mode: FULL_AND_PIECEWISE, compilation_mode: NONE}
    versions: {vllm: ">=0.35"}
    status: fallback
    effective: {cudagraph_mode: FULL_DECODE_ONLY}
    reason: Piecewise graphs need compilation
    basis: source
