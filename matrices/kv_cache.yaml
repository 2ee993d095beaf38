description: The KV cache offloaded to the host, and moved from a prefill engine to a decode engine

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  cudagraph_mode: [NONE, FULL_DECODE_ONLY]
  compilation_mode: NONE
  model:
    dense: {model: "miniature:LlamaForCausalLM"}
    latent_attention: {model: "miniature:DeepseekV3ForCausalLM"}
    sliding_window: {model: "miniature:Gemma3ForCausalLM"}
  connector:
    offloading:
      engine: {kv_offloading_size: 0.25}
      workload: {run: kv_offload}
    nixl:
      roles:
        prefill: {engine: {kv_transfer_config: {kv_connector: NixlConnector, kv_role: kv_producer}}}
        decode: {engine: {kv_transfer_config: {kv_connector: NixlConnector, kv_role: kv_consumer}}}
      workload: {run: text}
    mooncake:
      # Both engines are on one machine, which may have no RDMA.
      engine: {kv_transfer_config: {kv_connector: MooncakeConnector, kv_connector_extra_config: {mooncake_protocol: tcp}}}
      roles:
        prefill: {engine: {kv_transfer_config: {kv_role: kv_producer}}}
        decode: {engine: {kv_transfer_config: {kv_role: kv_consumer}}}
      workload: {run: text}

# Asking for logprobs would make each engine compile a function of the sampler, which takes half a minute on the host.
devices:
  cpu:
    env: {TORCHDYNAMO_DISABLE: 1}

exclude:
  # Neither has graphs.
  - {device: [cpu, vacc], cudagraph_mode: FULL_DECODE_ONLY}

expect:
  - when: {device: cpu, connector: offloading}
    status: crashed
    error: {match: "CPU [Oo]ffloading is"}
    reason: The CPU has no device memory to offload from
