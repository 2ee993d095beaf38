description: Drafters across graph modes, and speculation under data parallelism

# A broken drafter still gives right text, so each real one must also have some drafts accepted.
axes:
  device: [cuda, rocm, xpu, npu, mlu, cpu, custom]
  cudagraph_mode: [NONE, PIECEWISE, FULL_AND_PIECEWISE]
  drafter:
    none: {}
    ngram:
      engine: {speculative_config: {method: ngram, prompt_lookup_min: 2, prompt_lookup_max: 4}}
      # The V2 runner drafts at every step, with filler where nothing matches. So over the whole workload a healthy
      # drafter has few drafts accepted, and only repeated text tells it from a broken one.
      prove: {repeat_acceptance_rate: 0.5}
    draft_model:  # The model drafts for itself, so nearly every draft must be accepted.
      engine: {speculative_config: {method: draft_model, model: "{model}"}}
      requires: {packages: {vllm: ">=0.32"}}
      prove: {acceptance_rate: 0.7}
    eagle3:
      model: Qwen/Qwen3-8B
      requires: {memory: 22GB}  # 17GB of weights, a cache and the runtime must fit in the share below.
      engine:
        gpu_memory_utilization: 0.85
        speculative_config: {method: eagle3, model: AngelSlim/Qwen3-8B_eagle3}
      prove: {acceptance_rate: 0.05}
    random_eagle:  # A head with random weights has every draft rejected, and the output must still be right.
      model: HuggingFaceTB/SmolLM2-135M-Instruct  # The head has this model's shape.
      engine:
        speculative_config: {method: eagle, model: data/eagle_head, draft_load_config: {load_format: dummy}}
      requires: {packages: {vllm: ">=0.32"}}
    mlu_mtp:
      model: vllm/DeepSeek-V3-4layers-MTP-FP8  # The model of vLLM 0.35.0's own test of DeepSeek's MTP.
      engine: {enable_expert_parallel: true, speculative_config: {method: mtp}}
      # For most models vllm-mlu picks its plain proposer, and says nothing.
      prove: {effective: {proposer: DPMluEagleProposer}}
      fallback_logs: Full-MLUGraph mode with drafter
  drafts:
    "0": {}
    "1": {engine: {speculative_config: {num_speculative_tokens: 1}}}
    "3": {engine: {speculative_config: {num_speculative_tokens: 3}}}
  ranks:
    one: {}
    both_busy: &two_ranks
      engine: {data_parallel_size: 2}
      workload: {ranks: busy}
    one_idle: {<<: *two_ranks, workload: {ranks: idle}}
    uneven: {<<: *two_ranks, workload: {ranks: uneven}}
    above_largest_graph: {<<: *two_ranks, env: {MLU_GRAPH_CAPTURE_LIST: "1"}}

# Only the host's own rows are eager: compiling takes it minutes, and it has no graphs to test.
devices:
  cpu:
    engine: {compilation_config: {mode: NONE}}

exclude:
  - {drafter: none, drafts: [1, 3]}
  - {drafter: [ngram, draft_model, eagle3, random_eagle], drafts: 0}
  - {drafter: mlu_mtp}
  - {ranks: [both_busy, one_idle, uneven, above_largest_graph]}
  - {device: cpu, cudagraph_mode: [PIECEWISE, FULL_AND_PIECEWISE]}
  - {device: cpu, drafter: eagle3}
  - {device: [cuda, rocm, xpu, npu, mlu, custom], drafter: random_eagle}
  - {device: mlu, cudagraph_mode: [NONE, PIECEWISE]}

include:
  - device: mlu
    cudagraph_mode: FULL_DECODE_ONLY
    drafter: mlu_mtp
    drafts: [1, 3]
    ranks: [both_busy, one_idle, uneven, above_largest_graph]
    # Graphs for the workload's whole batch, so that only above_largest_graph goes past them.
    workload: {shrink: false}
    engine: {max_model_len: 1024, max_num_batched_tokens: 512, max_num_seqs: 16}
  - device: cpu
    cudagraph_mode: NONE
    drafter: random_eagle
    drafts: 3
    ranks: [both_busy, one_idle, uneven]
    env: {VLLM_ENABLE_V1_MULTIPROCESSING: 1, VLLM_CPU_OMP_THREADS_BIND: nobind, OMP_NUM_THREADS: 1}
  - {device: [cuda, rocm], cudagraph_mode: FULL_AND_PIECEWISE, drafter: eagle3, drafts: 3, ranks: [both_busy, one_idle, uneven]}

expect:
  - when: {device: cpu, drafter: ngram}
    versions: {vllm: "<0.11.1"}
    status: crashed
    error: {type: AssertionError, match: spec decode is not supported}
    reason: The CPU runner of vLLM 0.11.0 has no speculation
  - when: {device: mlu, ranks: above_largest_graph}
    status: fallback
    fallbacks: Full-MLUGraph mode with drafter.*captured_already=False
    reason: The drafter runs eagerly on a batch above its largest graph, and warns
    basis: source
