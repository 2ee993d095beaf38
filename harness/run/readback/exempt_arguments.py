"""The engine arguments that a test case may set without proving that they did something.

Any argument that is missing here must be seen at work, so a new argument of vLLM is reported as unverified at first.
Add a name only if a pass would still be true on an engine that ignored the argument, or the case would fail there.
The names are those of vLLM 0.11.0, 0.32.0 and 0.35.0. A name with a dot is a key of a mapping.

A case is a fallback if vLLM's workers report that they ran something other than what was requested.
"""

from __future__ import annotations

# A limit or a size claims no feature. Where the workers report another value, the case is a fallback.
_LIMITS = """
    max_model_len max_num_seqs max_num_batched_tokens max_num_scheduled_tokens max_num_active_seqs max_num_queued_reqs
    max_num_queued_tokens max_num_partial_prefills max_long_partial_prefills long_prefill_token_threshold max_logprobs
    max_tokenize_tokens num_lookahead_slots gpu_memory_utilization kv_cache_memory_bytes num_gpu_blocks_override
    swap_space watermark encoder_cache_size limit_mm_per_prompt mm_processor_cache_gb mm_shm_cache_max_object_size_mb
    max_loras max_cpu_loras max_lora_rank max_expert_lora_rank max_lora_cls_labels lora_extra_vocab_size
    max_parallel_loading_workers renderer_num_workers stream_interval
    speculative_config.max_model_len attention_config.flash_attn_max_num_splits_for_cuda_graph
"""

# These tune a feature that another argument switches on. That other argument is the one that needs the proof.
_TUNING = """
    async_scheduling_depth dbo_decode_token_threshold dbo_prefill_token_threshold dp_sync_interval eplb_config
    eplb_step_interval eplb_window_size num_redundant_experts elastic_ep_max_dp_size pp_microbatch_min_tokens
    cp_kv_cache_interleave_size dcp_kv_cache_interleave_size offload_num_in_group offload_prefetch_step
    max_num_inflight_kv_loads max_async_kv_loads_per_step kv_offloading_backend cache_aware_admission_threshold
    replayssm_buffer_len mamba_cache_philox_rounds video_pruning_method mm_encoder_fp8_scale_save_margin
    prefix_caching_hash_algo mm_hasher_algorithm
    speculative_config.prompt_lookup_min speculative_config.prompt_lookup_max
"""

# The module `comparison` checks these under another name: the backend, the two modes, the version of
# FlashAttention, and `speculation`, for which draft tokens must have been counted.
_COMPARED_UNDER_ANOTHER_NAME = """
    attention_backend attention_config.backend attention_config.flash_attn_version
    compilation_config.mode compilation_config.level compilation_config.cudagraph_mode
    speculative_config.method speculative_config.model speculative_config.num_speculative_tokens
"""

# Each forward pass is checked against the graph sizes that the workers resolved. The last two only choose
# defaults for the graph mode, the compile mode and the sizes, and the result shows the modes that ran.
_GRAPH_SIZES = """
    cuda_graph_sizes cudagraph_capture_sizes max_cudagraph_capture_size
    compilation_config.cudagraph_capture_sizes compilation_config.max_cudagraph_capture_size
    compilation_config.prefill_cudagraph_capture_token_sizes compilation_config.max_prefill_cudagraph_capture_tokens
    compilation_config.decode_cudagraph_capture_request_sizes compilation_config.max_decode_cudagraph_capture_requests
    compilation_config.max_decode_cudagraph_capture_tokens compilation_config.cudagraph_num_of_warmups
    optimization_level performance_mode
"""

# These say which model to load, and how to read its files. With the wrong model or none, the output is not right.
_MODEL_AND_FILES = """
    model model_weights revision code_revision hf_config_path hf_overrides hf_token config_format trust_remote_code
    tokenizer tokenizer_mode tokenizer_revision runner convert task seed download_dir load_format ignore_patterns
    model_loader_extra_config pt_load_map_location safetensors_load_strategy safetensors_prefetch_block_size
    safetensors_prefetch_num_threads shuffle_safetensors_files allow_deprecated_quantization
    speculative_config.revision speculative_config.code_revision speculative_config.subfolder
    speculative_config.draft_load_config compilation_config.cache_dir
"""

# A true value switches something off, so there is no feature to see. Graphs that are replayed in spite of
# `enforce_eager` make the case a fallback.
_SWITCHES_OFF = """
    enforce_eager disable_cascade_attn disable_chunked_mm_input disable_custom_all_reduce disable_sliding_window
    disable_hybrid_kv_cache_manager disable_mm_preprocessor_cache disable_nccl_for_dp_synchronization
    disable_frontend_multiprocessing guided_decoding_disable_additional_properties guided_decoding_disable_fallback
    guided_decoding_disable_any_whitespace language_model_only skip_mm_profiling skip_tokenizer_init
    speculative_config.enforce_eager
"""

# Logs, metrics, traces and vLLM's own checks only watch the engine. They do not change what the device computes.
_LOGGING = """
    aggregate_engine_logging collect_detailed_traces cudagraph_metrics custom_histogram_buckets disable_log_requests
    disable_log_stats disable_access_log_for_endpoints disable_uvicorn_access_log enable_layerwise_nvtx_tracing
    enable_log_deltas enable_log_outputs enable_log_requests enable_logging_iteration_details enable_mfu_metrics
    enable_mm_processor_stats enable_per_request_metrics enable_server_load_tracking eplb_log_balancedness
    fail_on_environ_validation jit_monitor_mode jit_monitor_verbose kv_cache_metrics kv_cache_metrics_sample
    log_config_file log_error_stack log_level logging_config max_log_len otlp_traces_endpoint
    per_request_spec_decode_metrics profiler_config ray_workers_use_nsight show_hidden_metrics_for_version
    use_tqdm_on_load uvicorn_log_level watchdog_config compilation_config.debug_dump_path
"""

# These say where the engine's processes run, how they find one another, and how long they wait. The number of workers
# is counted. The harness's worker extension inherits from `worker_extension_cls`, so no worker reports without it.
_PROCESSES = """
    master_addr master_port node_rank device_ids numa_bind numa_bind_cpus numa_bind_nodes data_parallel_address
    data_parallel_rpc_port data_parallel_rank data_parallel_start_rank data_parallel_size_local
    data_parallel_supervisor_port data_parallel_coordinator_startup_timeout_seconds distributed_timeout_seconds
    cpu_distributed_timeout_seconds shutdown_timeout dp_supervisor_probe_failure_threshold
    dp_supervisor_probe_interval_s dp_supervisor_probe_timeout_s headless_client_handshake_address
    mm_shm_cache_buffer_name worker_extension_cls
"""

# The HTTP server's address, its access rules, and the form of its prompts and answers. No platform has a part in them.
# TLS, `grpc`, `headless` and several API servers are not here: the harness starts the server without them.
_HTTP_SERVER = """
    host port uds root_path grpc_port api_key ssl_ca_certs ssl_cert_reqs ssl_ciphers enable_ssl_refresh
    allow_credentials allowed_headers allowed_methods allowed_origins middleware
    allowed_local_media_path allowed_media_domains logits_processor_pattern trust_request_chat_template
    trust_request_mm_kwargs h11_max_header_count h11_max_incomplete_event_size sse_keep_alive_interval
    served_model_name response_role chat_template chat_template_content_format default_chat_template_kwargs
    return_tokens_as_token_ids fingerprint_mode fingerprint_value disable_fastapi_docs enable_offline_docs
    enable_force_include_usage enable_prompt_tokens_details enable_request_id_headers enable_tokenizer_info_endpoint
    anthropic_disabled_thinking_effort cohere_format cohere_is_reasoning_model reasoning_effort_map
    exclude_tools_when_tool_choice_none
"""

_GROUPS = (
    _LIMITS,
    _TUNING,
    _COMPARED_UNDER_ANOTHER_NAME,
    _GRAPH_SIZES,
    _MODEL_AND_FILES,
    _SWITCHES_OFF,
    _LOGGING,
    _PROCESSES,
    _HTTP_SERVER,
)
EXEMPT = frozenset(name for group in _GROUPS for name in group.split())
"""These need no proof, whatever their value."""

DEFAULTS: dict[str, object] = {
    "api_server_count": 1,
    "data_parallel_backend": "mp",
    "data_parallel_size": 1,
    "decode_context_parallel_size": 1,
    "enable_chunked_prefill": True,
    "enable_flash_late_interaction": True,
    "enable_prefix_caching": True,
    "expert_placement_strategy": "linear",
    "generation_config": "vllm",
    "logprobs_mode": "raw_logprobs",
    "lora_split_k_reduction": "atomic",
    "mamba_backend": "triton",
    "mamba_cache_mode": "none",
    "mamba_prefill_backend": "triton",
    "mm_device_do_normalize": True,
    "mm_encoder_tp_mode": "weights",
    "mm_processor_cache_type": "lru",
    "mm_tensor_ipc": "direct_rpc",
    "nnodes": 1,
    "pipeline_parallel_size": 1,
    "prefill_context_parallel_size": 1,
    "prefill_schedule_interval": 1,
    "scheduler_reserve_full_isl": True,
    "scheduling_policy": "fcfs",
    "sleep_mode_backend": "cumem",
    "swa_bounded_replay": True,
    "tensor_parallel_size": 1,
    "speculative_config.draft_sample_method": "greedy",
    "speculative_config.draft_tensor_parallel_size": 1,
    "speculative_config.rejection_sample_method": "standard",
}
"""These need no proof with this value, which spells out what vLLM does when it is asked for nothing.

A platform that changes such a value still makes the case a fallback, and so does a prefix cache that is never hit by a
repeated prompt.
"""
