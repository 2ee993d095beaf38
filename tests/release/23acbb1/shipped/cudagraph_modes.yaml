description: Attention backend, graph mode and compile mode on NVIDIA, ROCm and the CPU

# The rows of vLLM's tests/v1/cudagraph/test_cudagraph_mode.py, and the same ten graph x compile rows for the CPU.
axes:
  device: [cuda, rocm, cpu]
  backend: [auto, FA2, RocmAttn]
  cudagraph_mode: [NONE, PIECEWISE, FULL, FULL_DECODE_ONLY, FULL_AND_PIECEWISE]
  compilation_mode: [NONE, VLLM_COMPILE]

exclude:
  - {device: cuda, backend: [auto, RocmAttn]}
  - {device: rocm, backend: [auto, FA2]}
  - {device: cpu, backend: [FA2, RocmAttn]}

# FA3 needs capability 9.0 and FlashInfer its package: the presets say so.
include:
  - device: cuda
    backend: [FA3, FlashInfer]
    cudagraph_mode: [FULL, FULL_AND_PIECEWISE]
    compilation_mode: VLLM_COMPILE
  - device: rocm
    backend: TritonAttn
    cudagraph_mode: [FULL, FULL_AND_PIECEWISE]
    compilation_mode: VLLM_COMPILE

expect:
  - when: {device: [cuda, rocm]}
    status: supported
    basis: source
  - when: {backend: [FA2, FlashInfer], cudagraph_mode: FULL, compilation_mode: VLLM_COMPILE}
    status: fallback
    effective: {cudagraph_mode: FULL_AND_PIECEWISE}
    reason: These backends can capture only uniform batches
    basis: source
  - when: {backend: FA2, cudagraph_mode: FULL, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: FULL_DECODE_ONLY}
    reason: FA2 can capture only uniform batches, and piecewise graphs need compilation
    basis: source
  # What FULL_AND_PIECEWISE becomes depends on the release, so the first of these two leaves it open.
  - when: {device: [cuda, rocm], cudagraph_mode: FULL_AND_PIECEWISE, compilation_mode: NONE}
    status: fallback
    reason: Piecewise graphs need compilation
    basis: source
  - when: {device: [cuda, rocm], cudagraph_mode: FULL_AND_PIECEWISE, compilation_mode: NONE}
    versions: {vllm: ">=0.32"}
    status: fallback
    effective: {cudagraph_mode: FULL_DECODE_ONLY}
    reason: Piecewise graphs need compilation
    basis: source
  - when: {device: [cuda, rocm], cudagraph_mode: PIECEWISE, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: Piecewise graphs need compilation
    basis: source
  - when: {device: [cuda, rocm], cudagraph_mode: [PIECEWISE, FULL_AND_PIECEWISE], compilation_mode: NONE}
    versions: {vllm: "<0.11.1"}
    status: rejected
    error: {match: Compilation level should be}
    reason: vLLM 0.11.0 refuses piecewise graphs without compilation
    basis: source

  - when: {device: cpu, compilation_mode: NONE}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The CPU has no graphs
  - when: {device: cpu, compilation_mode: VLLM_COMPILE}
    status: fallback
    effective: {cudagraph_mode: NONE, compilation_mode: DYNAMO_TRACE_ONCE}
    reason: The CPU has no graphs, and compiles the model in one piece
  - when: {device: cpu, cudagraph_mode: NONE, compilation_mode: NONE}
    status: supported
