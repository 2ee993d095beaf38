description: One engine feature at a time

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  feature:
    bfloat16: {engine: {dtype: bfloat16}}
    float16: {engine: {dtype: float16}}
    float32: {engine: {dtype: float32}}
    fp8_kv_cache: {engine: {kv_cache_dtype: fp8}}
    prefix_caching: {engine: {enable_prefix_caching: true}}
    no_prefix_caching: {engine: {enable_prefix_caching: false}}
    chunked_prefill: {engine: {enable_chunked_prefill: true}}
    no_chunked_prefill: {engine: {enable_chunked_prefill: false}}
    tensor_parallel: {engine: {tensor_parallel_size: 2}}
    preemption:  # A context that 20 blocks of any size can hold, and requests that outgrow them.
      engine: {max_model_len: 288, num_gpu_blocks_override: 20}
      prove: {preemption: true}
    vllm_defaults:  # The model's own context length, and vLLM's own step budget, graph sizes and memory share.
      workload: {shrink: false}
      engine: {gpu_memory_utilization: null}
      timeouts: {generate: 900, score: 3600}  # The reference scores a prompt of that whole length.
    cold_compile_cache: {compile_cache: cold, engine: {compilation_config: {mode: VLLM_COMPILE}}}
    warm_compile_cache: {compile_cache: warm, engine: {compilation_config: {mode: VLLM_COMPILE}}}

# The host compiles only where that is the feature, since it takes minutes there.
devices:
  cpu:
    engine: {compilation_config: {mode: NONE}}

exclude:
  - {device: [npu, mlu, vacc], feature: float32}
  - {device: [npu, mlu, xpu], feature: fp8_kv_cache}
  - {device: [mlu, vacc], feature: [cold_compile_cache, warm_compile_cache]}
  - {device: cpu, feature: tensor_parallel}

include:
  # The default model's three KV heads split three ways, not two.
  - device: cpu
    feature: tensor_parallel
    engine: {tensor_parallel_size: 3}
    env: {VLLM_ENABLE_V1_MULTIPROCESSING: 1, VLLM_CPU_OMP_THREADS_BIND: nobind, OMP_NUM_THREADS: 1}

expect:
  - when: {device: vacc, feature: fp8_kv_cache}
    status: rejected
    error: {type: RuntimeError, match: FP8 KV cache}
    reason: VACC refuses a quantised cache beside chunked prefill or prefix caching
    basis: source
  - when: {device: cpu, feature: fp8_kv_cache}
    versions: {vllm: "<0.11.1"}
    status: rejected
    error: {type: RuntimeError, match: FP8 KV cache}
    reason: The CPU platform of vLLM 0.11.0 refuses a quantised cache beside chunked prefill or prefix caching
  - when: {device: cpu, feature: [cold_compile_cache, warm_compile_cache]}
    status: fallback
    effective: {compilation_mode: DYNAMO_TRACE_ONCE}
    reason: The CPU compiles the model in one piece
  - when: {device: cpu, feature: warm_compile_cache}
    versions: {vllm: "0.32"}
    status: fallback
    effective: {compilation_mode: DYNAMO_TRACE_ONCE, compile_cache: cold}
    reason: The CPU compiles the model in one piece, and vLLM 0.32 cannot load what it saved
