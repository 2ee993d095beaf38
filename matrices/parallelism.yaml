description: Tensor, pipeline, data and expert parallelism, alone and in pairs

axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc, custom]
  cudagraph_mode: [NONE, FULL_DECODE_ONLY]
  compilation_mode: NONE
  model:
    dense: {model: "miniature:LlamaForCausalLM"}
    experts: {model: "miniature:Qwen3MoeForCausalLM"}
  split:
    tensor: {engine: {tensor_parallel_size: 2}}
    pipeline: {engine: {pipeline_parallel_size: 2}}
    data: {engine: {data_parallel_size: 2}}
    tensor_pipeline: {engine: {tensor_parallel_size: 2, pipeline_parallel_size: 2}}
    tensor_data: {engine: {tensor_parallel_size: 2, data_parallel_size: 2}}
    pipeline_data: {engine: {pipeline_parallel_size: 2, data_parallel_size: 2}}
    # vLLM spreads the experts over the tensor-parallel and the data-parallel ranks, so it needs one of those.
    tensor_expert: {engine: {tensor_parallel_size: 2, enable_expert_parallel: true}}
    data_expert: {engine: {data_parallel_size: 2, enable_expert_parallel: true}}
    tensor_pipeline_expert: {engine: {tensor_parallel_size: 2, pipeline_parallel_size: 2, enable_expert_parallel: true}}

workload: {run: text}

# On the host the ranks share its cores. Compiling the sampler there would take half a minute in each of them.
devices:
  cpu:
    env:
      VLLM_ENABLE_V1_MULTIPROCESSING: 1
      VLLM_CPU_OMP_THREADS_BIND: nobind
      OMP_NUM_THREADS: 1
      TORCHDYNAMO_DISABLE: 1

exclude:
  - {model: dense, split: [tensor_expert, data_expert, tensor_pipeline_expert]}
  # Neither has graphs.
  - {device: [cpu, vacc], cudagraph_mode: FULL_DECODE_ONLY}

include:
  # With its default compile mode the CPU warms the model up, which a pipeline needs. See the first rule below.
  - device: cpu
    cudagraph_mode: NONE
    compilation_mode: auto
    model: dense
    split: pipeline
    env: {TORCHDYNAMO_DISABLE: 0}

expect:
  - when:
      device: cpu
      compilation_mode: NONE
      split: [pipeline, tensor_pipeline, pipeline_data, tensor_pipeline_expert]
    versions: {vllm: "0.32"}
    status: crashed
    reason: Without compilation the CPU skips the warm-up that makes the buffers in which a later stage gets its input
  - when: {device: cpu, model: experts, split: [data, tensor_data, data_expert]}
    versions: {vllm: "0.32"}
    status: crashed
    error: {type: NotImplementedError, match: all_gatherv}
    reason: The CPU cannot gather the tokens of data-parallel ranks for their experts
  - when: {device: cpu, split: tensor_expert}
    versions: {vllm: "0.32"}
    status: crashed
    error: {type: SIGSEGV}
    reason: The CPU's kernel for experts ignores which of them a rank holds
