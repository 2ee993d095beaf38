description: Each feature of a support table, by graph mode

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  cudagraph_mode: [NONE, PIECEWISE, FULL_DECODE_ONLY]
  entrypoint: [offline, server]
  workload:
    [text, traffic, sampling, structured_output, tools, reasoning, prompt_embeds, lora, sleep, pooling, image, audio]

# Compiling takes minutes on the host.
devices:
  cpu:
    engine: {compilation_config: {mode: NONE}}

exclude:
  # Neither has graphs, and these rows would only make it compile. VACC's vendor requires eager mode.
  - {device: [cpu, vacc], cudagraph_mode: [PIECEWISE, FULL_DECODE_ONLY]}
  # The server drives the same engine, so one mode shows what it adds.
  - {entrypoint: server, cudagraph_mode: [PIECEWISE, FULL_DECODE_ONLY]}
  - {entrypoint: server, workload: audio}
  # Only the server has parsers. `reasoning` comes back below, with the version that it needs.
  - {entrypoint: offline, workload: tools}
  - {workload: reasoning}
  # A pooling model never decodes, and vLLM gives an encoder-decoder model graphs only for its decodes.
  - {workload: pooling, cudagraph_mode: FULL_DECODE_ONLY}
  - {workload: audio, cudagraph_mode: PIECEWISE}

include:
  # It gives class scores and the scores of pairs, where the default model gives embeddings.
  - device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
    cudagraph_mode: NONE
    entrypoint: [offline, server]
    workload: pooling
    model: miniature:BertForSequenceClassification
  - device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
    cudagraph_mode: NONE
    entrypoint: server
    workload: reasoning
    requires: {packages: {vllm: ">=0.12"}}  # vLLM 0.11.0 cannot apply a grammar to the reasoning.

expect:
  - when: {device: cpu, workload: sleep}
    status: rejected
    error: {match: Sleep mode is not supported}
    reason: The CPU has no device memory to give back
  - when: {device: cpu, workload: lora}
    versions: {vllm: "<0.33"}
    status: wrong_output
    reason: With every slot taken, the CPU's kernels give a request for the base model the last adapter
  - when: {device: cpu, workload: sampling}
    versions: {vllm: "<0.11.1"}
    status: wrong_output
    error: {match: repeated under their seeds}
    reason: The CPU's sampler ignores every seed in a batch that also has a request without one
  - when: {device: vacc, workload: sleep}
    versions: {vllm: "<0.11.2"}  # The vendor's build of 0.11.0 calls itself 0.11.1.dev0.
    status: rejected
    error: {match: Sleep mode is not supported}
    reason: The VACC platform declares no sleep mode
    basis: source
  - when: {device: vacc, workload: sampling}
    versions: {vllm: "<0.11.2"}
    status: crashed
    reason: Vastai's table of sampling parameters says that min_p fails with an error at run time
    basis: source
