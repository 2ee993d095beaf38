"""The type that `vllm serve` parses each option as, in vLLM 0.11.0, 0.32.0 and 0.35.0. Most others are words."""

_NUMBERS = """
    async_scheduling_depth block_size cache_aware_admission_threshold cache_aware_admission_window
    cp_kv_cache_interleave_size cpu_distributed_timeout_seconds cpu_offload_gb
    data_parallel_coordinator_startup_timeout_seconds data_parallel_rank data_parallel_rpc_port data_parallel_size
    data_parallel_size_local data_parallel_start_rank dbo_decode_token_threshold dbo_prefill_token_threshold
    dcp_kv_cache_interleave_size decode_context_parallel_size distributed_timeout_seconds dp_sync_interval
    elastic_ep_max_dp_size encoder_cache_size eplb_step_interval eplb_window_size gpu_memory_utilization
    kv_cache_metrics_sample kv_offloading_size long_prefill_token_threshold lora_extra_vocab_size mamba_block_size
    mamba_cache_philox_rounds master_port max_async_kv_loads_per_step max_cpu_loras max_cudagraph_capture_size
    max_expert_lora_rank max_logprobs max_long_partial_prefills max_lora_cls_labels max_lora_rank max_loras
    max_num_active_seqs max_num_inflight_kv_loads max_num_partial_prefills max_num_queued_reqs max_num_seqs
    max_parallel_loading_workers mm_encoder_fp8_scale_save_margin mm_ipc_gpu_memory_gb mm_processor_cache_gb
    mm_shm_cache_max_object_size_mb nnodes node_rank num_gpu_blocks_override num_lookahead_slots
    num_redundant_experts offload_group_size offload_num_in_group offload_prefetch_step pipeline_parallel_size
    pp_microbatch_min_tokens prefill_context_parallel_size prefill_schedule_interval prefix_cache_retention_interval
    prefix_match_unit renderer_num_workers replayssm_buffer_len rope_theta safetensors_prefetch_num_threads seed
    shutdown_timeout spec_tokens stream_interval swap_space tensor_parallel_size ubatch_size video_pruning_rate
    watermark
"""
_SIZES = """
    kv_cache_memory_bytes max_model_len max_num_batched_tokens max_num_queued_tokens max_num_scheduled_tokens
    safetensors_prefetch_block_size
"""
_LISTS = """
    allowed_media_domains collect_detailed_traces cpu_offload_params cuda_graph_sizes cudagraph_capture_sizes
    ignore_patterns kv_cache_dtype_skip_layers logits_processors lora_target_modules masked_token_ids numa_bind_cpus
    numa_bind_nodes offload_params sleep_preserve_parameter_names
"""
_MAPPINGS = """
    attention_config aux_output_config compilation_config custom_histogram_buckets default_mm_loras diffusion_config
    ec_events_config ec_manager_config ec_transfer_config engram_config eplb_config fault_tolerance_config
    ir_op_priority kernel_config kv_events_config kv_transfer_config limit_mm_per_prompt logging_config
    media_io_kwargs mm_processor_kwargs model_class_overrides override_generation_config override_pooler_config
    pooler_config profiler_config quantization_config reasoning_config rope_scaling speculative_config
    structured_outputs_config watchdog_config watermark_config weight_transfer_config
"""
_SERVER_OPTIONS = """
    allow_credentials allowed_headers allowed_methods allowed_origins anthropic_disabled_thinking_effort api_key
    api_server_count chat_template_content_format cohere_format cohere_is_reasoning_model config
    data_parallel_supervisor_port default_chat_template_kwargs disable_access_log_for_endpoints disable_fastapi_docs
    disable_frontend_multiprocessing disable_log_requests disable_uvicorn_access_log
    dp_supervisor_probe_failure_threshold dp_supervisor_probe_interval_s dp_supervisor_probe_timeout_s
    enable_auto_tool_choice enable_flash_late_interaction enable_force_include_usage enable_log_deltas
    enable_log_outputs enable_offline_docs enable_per_request_metrics enable_prompt_tokens_details
    enable_request_id_headers enable_scale_out enable_server_load_tracking enable_ssl_refresh
    enable_tokenizer_info_endpoint exclude_tools_when_tool_choice_none fingerprint_mode fingerprint_value grpc
    grpc_port h11_max_header_count h11_max_incomplete_event_size headless headless_client_handshake_address host
    log_error_stack lora_modules max_log_len max_tokenize_tokens middleware mm_tensor_refs_config port
    reasoning_effort_map response_role return_tokens_as_token_ids root_path sse_keep_alive_interval ssl_ca_certs
    ssl_cert_reqs ssl_certfile ssl_ciphers ssl_keyfile tool_call_parser tool_parser_plugin tool_server
    tool_strict_level trust_request_chat_template trust_request_mm_kwargs uds uvicorn_log_level
"""

NUMBERS = frozenset(_NUMBERS.split())
SIZES = frozenset(_SIZES.split())
"""Whole numbers that may have a suffix, such as `16K`."""
LISTS = frozenset(_LISTS.split())
MAPPINGS = frozenset(_MAPPINGS.split())
KERNEL_NAMES = frozenset({"linear_backend", "moe_backend", "sparse_indexer_topk_backend"})
"""Words in any letter case, with dashes or underscores."""
TEXTS = frozenset({"model", "revision", "code_revision", "tokenizer", "tokenizer_revision", "served_model_name"})
"""Words that YAML may read as a number."""
SERVER_OPTIONS = frozenset(_SERVER_OPTIONS.split())
"""The server's own options, which are no arguments of an engine."""
