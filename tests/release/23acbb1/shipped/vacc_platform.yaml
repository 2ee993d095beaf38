description: The rules of VACC's platform class, without its hardware
contract: true
requires:
  platform_plugin: vacc
  packages: {vllm: ">=0.11.0.dev0,<0.11.2"}  # The vendor's build of 0.11.0 calls itself 0.11.1.dev0.
model: data/tiny_llama  # A configuration without weights, so nothing is downloaded.
engine: {max_model_len: 1024, skip_tokenizer_init: true}
env: {VLLM_USE_V1: null, VLLM_WORKER_MULTIPROC_METHOD: null, VLLM_ATTENTION_BACKEND: null}
check:
  no_logs: {level: [warning, error, critical], match: "(?i)vacc"}

axes:
  device: [vacc]
  rule:
    identity:
      call: {target: $platform.is_out_of_tree}
      check:
        values:
          result: true
          platform.is_vacc: true
          platform.device_name: vacc
          platform.device_type: vacc
          platform.dispatch_key: PrivateUse1
          platform.ray_device_key: GPU
          platform.device_control_env_var: VACC_VISIBLE_MODULES
          platform.simple_compile_backend: eager
    torch_vacc_missing:
      late: {stubs: {torch_vacc: {missing: true}}}
      prepare: {module: {target: inspect:getmodule, args: [$platform.__class__]}}
      call: {target: importlib:reload, args: [$module]}

    # What vLLM resolves with no arguments.
    defaults:
      check:
        values:
          config.parallel_config.worker_cls: &v1_worker vllm_vacc.vllm.v1.worker.vacc_worker.VACCWorker
          config.parallel_config.sd_worker_cls: auto
          config.cache_config.block_size: 16
          config.cache_config.cache_dtype: auto
          config.cache_config.gpu_memory_utilization: 0.9
          config.cache_config.enable_prefix_caching: true
          config.scheduler_config.chunked_prefill_enabled: true
        env: {VLLM_WORKER_MULTIPROC_METHOD: null}
        logs: &memory_warning {level: warning, match: ^WARNING gpu_memory_utilization is not supported on VACC$}
    priority_kept:
      engine: {scheduling_policy: priority}
      check: {values: {config.scheduler_config.policy: priority}, logs: *memory_warning}
    graphs_turned_off:
      engine: {compilation_config: {cudagraph_mode: FULL}}
      check: &warns {logs: *memory_warning}
    memory_share_small:
      engine: {gpu_memory_utilization: 0.01}
      check: *warns
    memory_share_whole:
      engine: {gpu_memory_utilization: 1.0}
      check: *warns
    memory_share_zero:
      call: &update {target: $platform.check_and_update_config, args: [$config]}
      assign: {config.cache_config.gpu_memory_utilization: 0, config.cache_config.block_size: null}
      check: {values: {result: null, config.cache_config.block_size: 16}}

    kv_transfer_both:
      engine: {kv_transfer_config: &transfer {kv_connector: SharedStorageConnector, kv_role: kv_both}}
    kv_transfer_producer:
      engine: {kv_transfer_config: {<<: *transfer, kv_role: kv_producer}}
    kv_transfer_consumer_v0:
      late: &v0 {env: {VLLM_USE_V1: "0"}}
      engine: {kv_transfer_config: {<<: *transfer, kv_role: kv_consumer}}
    kv_transfer_without_connector:
      engine: {kv_transfer_config: {kv_rank: 0}}
    kv_transfer_before_fp8:
      prepare: {transfer: {target: vllm.config:KVTransferConfig, kwargs: *transfer}}
      assign: {config.kv_transfer_config: $transfer, config.cache_config.cache_dtype: fp8}
      call: *update

    # vLLM's V1 engine forces chunked prefill on, so most of these hand the platform a changed configuration.
    fp8_by_argument:
      engine: {kv_cache_dtype: fp8}
      check: {values: {error.__class__: builtins.RuntimeError}}  # Its subclass NotImplementedError would not do.
    fp8_chunked:
      call: *update
      assign: &chunked
        config.cache_config.cache_dtype: fp8
        config.cache_config.enable_prefix_caching: false
    fp8_prefix:
      call: *update
      assign: &prefix
        config.cache_config.cache_dtype: fp8
        config.scheduler_config.enable_chunked_prefill: false
        config.scheduler_config.chunked_prefill_enabled: false
    fp8_e4m3_chunked: {call: *update, assign: {<<: *chunked, config.cache_config.cache_dtype: fp8_e4m3}}
    fp8_e5m2_prefix: {call: *update, assign: {<<: *prefix, config.cache_config.cache_dtype: fp8_e5m2}}
    bfloat16_chunked: {call: *update, assign: {<<: *chunked, config.cache_config.cache_dtype: bfloat16}}
    fp8_prefix_v0: {late: *v0, call: *update, assign: {<<: *prefix, config.cache_config.enable_prefix_caching: true}}
    fp8_alone:
      call: *update
      assign: &neither {<<: [*chunked, *prefix]}
      check: {values: {config.cache_config.cache_dtype: fp8}, logs: *memory_warning}
    fp8_e5m2_alone:
      call: *update
      assign: {<<: *neither, config.cache_config.cache_dtype: fp8_e5m2}
      check: {values: {config.cache_config.cache_dtype: fp8_e5m2}, logs: *memory_warning}
    auto_chunked: {call: *update, assign: {<<: *chunked, config.cache_config.cache_dtype: auto}, check: *warns}
    auto_prefix: {call: *update, assign: {<<: *prefix, config.cache_config.cache_dtype: auto}, check: *warns}
    auto_alone: {call: *update, assign: {<<: *neither, config.cache_config.cache_dtype: auto}, check: *warns}

    worker_v1:
      late: &v1 {env: {VLLM_USE_V1: "1"}}
      check: &picks_v1
        values: {config.parallel_config.worker_cls: *v1_worker, config.parallel_config.sd_worker_cls: auto}
        logs: *memory_warning
    worker_v1_speculative:
      late: *v1
      engine: &ngram {speculative_config: {method: ngram, num_speculative_tokens: 1, prompt_lookup_max: 2}}
      check: *picks_v1
    worker_v0:
      late: *v0
      check:
        values:
          config.parallel_config.worker_cls: &v0_worker vllm_vacc.vllm.worker.vacc_worker.VACCWorker
          config.parallel_config.sd_worker_cls: auto
          config.cache_config.block_size: 16
        logs: *memory_warning
    worker_v0_speculative:
      late: *v0
      engine: *ngram
      check:
        values:
          config.parallel_config.worker_cls: vllm.spec_decode.spec_decode_worker.create_spec_worker
          config.parallel_config.sd_worker_cls: *v0_worker
        logs: *memory_warning
    worker_given:
      engine: &own_worker {worker_cls: acme.Worker}
      check: &keeps_worker
        values:
          config.parallel_config.worker_cls: acme.Worker
          config.parallel_config.sd_worker_cls: auto
          config.cache_config.block_size: 16
        logs: *memory_warning
    worker_given_v0_speculative: {late: *v0, engine: {<<: [*own_worker, *ngram]}, check: *keeps_worker}

    block_size_8:
      engine: {block_size: 8}
      check: {values: {config.cache_config.block_size: 8}, logs: *memory_warning}
    block_size_32:
      engine: {block_size: 32}
      check: {values: {config.cache_config.block_size: 32}, logs: *memory_warning}

    mp_turned_to_spawn:
      engine: &mp {distributed_executor_backend: mp}
      check:
        env: {VLLM_WORKER_MULTIPROC_METHOD: spawn}
        logs:
          - *memory_warning
          - level: warning
            match: >-
              ^On VACC, VLLM_WORKER_MULTIPROC_METHOD=fork might cause application hangs on exit\.
              Setting VLLM_WORKER_MULTIPROC_METHOD to 'spawn'\. To override that behavior,
              please set VLLM_WORKER_MULTIPROC_METHOD=fork explicitly\.$
    mp_fork_asked_for:
      engine: *mp
      late: {env: &fork {VLLM_WORKER_MULTIPROC_METHOD: fork}}
      check:
        env: *fork
        logs:
          - *memory_warning
          - level: warning
            match: >-
              ^On VACC, VLLM_WORKER_MULTIPROC_METHOD=fork might cause application hangs on exit\.
              Using VLLM_WORKER_MULTIPROC_METHOD=fork anyway, as it was explicitly requested\.$
    mp_spawn_asked_for:
      engine: *mp
      late: {env: &spawn {VLLM_WORKER_MULTIPROC_METHOD: spawn}}
      check: {env: *spawn, logs: *memory_warning}
    uni_fork_asked_for:
      engine: {distributed_executor_backend: uni}
      late: {env: *fork}
      check: {env: *fork, logs: *memory_warning}
    ray_left_alone:
      call: *update
      assign: {config.parallel_config.distributed_executor_backend: ray}
      check: &left_alone {env: {VLLM_WORKER_MULTIPROC_METHOD: null}, logs: *memory_warning}
    no_executor_left_alone:
      call: *update
      assign: {config.parallel_config.distributed_executor_backend: null}
      check: *left_alone

    # In order: backend asked for, head size, dtype, KV cache dtype, block size, V1, MLA, sinks, sparse.
    attention_v1:
      call: &select
        target: $platform.get_attn_backend_cls
        args: [null, 128, $torch:float16, auto, 16, true, false, false, false]
      check: &v1_attention
        values: {result: vllm_vacc.vllm.v1.attention.backends.vacc_attn.VACCAttentionBackend}
        no_logs: &anything {level: [info, warning, error, critical]}
    attention_v0:
      call: {<<: *select, args: [null, 128, $torch:float16, auto, 16, false, false, false, false]}
      check:
        values: {result: vllm_vacc.vllm.attention.backends.vacc_attn.VACCAttentionBackend}
        logs: {level: info, match: ^Using VACCAttention backend\.$}
        no_logs: *anything
    attention_mla_v1:
      call: {<<: *select, args: [null, 576, $torch:float16, auto, 16, true, true, false, false]}
      check: &v1_mla
        values: {result: vllm_vacc.vllm.v1.attention.backends.vacc_mla.VACCMLABackend}
        logs: {level: info, match: ^Using VACCMLA backend\.$}
        no_logs: *anything
    attention_mla_v0:
      call: {<<: *select, args: [null, 576, $torch:float16, auto, 16, false, true, false, false]}
      check: {<<: *v1_mla, values: {result: vllm_vacc.vllm.attention.backends.vacc_mla.VACCMLABackend}}
    attention_request_ignored:
      call:
        <<: *select
        args: [$vllm.platforms.interface:_Backend.FLASH_ATTN, 64, $torch:bfloat16, fp8, 32, true, false, true, true]
      check: *v1_attention
    attention_mla_request_ignored:
      call:
        <<: *select
        args: [$vllm.platforms.interface:_Backend.FLASHMLA, 64, $torch:bfloat16, fp8, 32, true, true, true, true]
      check: *v1_mla

    pinned_memory:
      call: {target: $platform.is_pin_memory_available}
      check: {values: {result: false}, logs: {level: warning, match: ^Pin memory is not supported on VACC\.$}}
    all_gather_v1: {late: *v1, call: &gather {target: $platform.use_all_gather}, check: &is_true {values: {result: true}}}
    all_gather_v0: {late: *v0, call: *gather, check: *is_true}
    lora_wrapper:
      call: {target: $platform.get_punica_wrapper}
      check: {values: {result: vllm_vacc.vllm.lora.punica_wrapper.punica_vacc.PunicaWrapperVACC}}
    supports_v1_unset: {call: &supports {target: $platform.supports_v1, args: [null]}, check: *is_true}
    supports_v1_on: {late: *v1, call: *supports, check: *is_true}
    supports_v1_off: {late: *v0, call: *supports, check: {values: {result: false}}}
    supports_v1_other_text: {late: {env: {VLLM_USE_V1: ""}}, call: *supports, check: *is_true}
    async_output_eager: {call: &async {target: $platform.is_async_output_supported, args: [true]}, check: *is_true}
    async_output_graphs: {call: {<<: *async, args: [false]}, check: *is_true}
    async_output_undecided: {call: {<<: *async, args: [null]}, check: *is_true}
    inference_mode:
      call: {target: $platform.inference_mode}
      then:
        gradients: {target: torch:is_grad_enabled, within: $result}
        inference: {target: torch:is_inference_mode_enabled, within: $result}
      check: {values: {gradients: false, inference: false}}
    memory_usage:
      late: &counters
        stubs:
          torch:vacc: {has: {reset_peak_memory_stats: {}, max_memory_allocated: {returns: 4096}}}
      call: {target: $platform.get_current_memory_usage, args: [1]}
      check:
        values: {result: 4096, calls: ["torch:vacc.reset_peak_memory_stats(1)", "torch:vacc.max_memory_allocated(1)"]}
    memory_usage_default_device:
      late: *counters
      call: {target: $platform.get_current_memory_usage}
      check:
        values: {calls: ["torch:vacc.reset_peak_memory_stats(None)", "torch:vacc.max_memory_allocated(None)"]}

expect:
  - when: {rule: torch_vacc_missing}
    status: rejected
    error: {type: AssertionError, match: "^error import torch_vacc: .*torch_vacc"}
    reason: The class cannot be defined without the vendor's torch extension
  - when: {rule: graphs_turned_off}
    status: fallback
    effective: {cudagraph_mode: NONE}
    reason: The platform declares no graph support
  - when:
      rule:
        [kv_transfer_both, kv_transfer_producer, kv_transfer_consumer_v0, kv_transfer_without_connector,
         kv_transfer_before_fp8]
    status: rejected
    error: {type: NotImplementedError, match: ^kv-transfer-config is not implemented for VACC$}
    reason: VACC has no KV transfer
  - when:
      rule:
        [fp8_by_argument, fp8_chunked, fp8_prefix, fp8_e4m3_chunked, fp8_e5m2_prefix, bfloat16_chunked, fp8_prefix_v0]
    status: rejected
    error:
      type: RuntimeError
      match: ^Chunked-prefill and prefix-cache on the Vacc backend is not compatible with FP8 KV cache\.$
    reason: Any KV cache dtype but auto needs chunked prefill and prefix caching off
