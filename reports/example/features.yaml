description: >-
  An example, on vLLM's CPU backend and on a simulated accelerator. Its three nights are real runs, made minutes apart.
  Before the last one, a fault was planted in simchip on purpose.

axes:
  device: [cpu, simchip]
  workload: [text, sampling, lora, sleep]
  cudagraph_mode: [NONE, FULL]
  compilation_mode: NONE

engine: {dtype: float32, enable_prefix_caching: true}

expect:
  - when: {device: cpu, workload: sleep}
    status: rejected
    error: {match: Sleep mode is not supported}
    reason: The CPU has no device memory to give back
  - when: {device: cpu, workload: lora}
    status: wrong_output
    reason: With every slot taken, the CPU's kernels give a request for the base model the last adapter
