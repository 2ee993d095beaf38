"""The names of the arguments and attention backends in vLLM 0.11.0, 0.32.0, 0.35.0 and 0.36.0.

pytest's process never imports vLLM, so it needs these lists to report a misspelt name or a value of the wrong type with
its file and line. They do not limit what a test's YAML file may use: a name that is close to none of them is passed to
the installed vLLM, because vendors' builds and later releases have more.

Each engine argument is listed once, under the type that `vllm serve` parses it as.
"""

_FLAGS = """
    aggregate_engine_logging allow_deprecated_quantization async_scheduling calculate_kv_scales
    checkpoint_prepare_on_startup cudagraph_metrics data_parallel_external_lb data_parallel_hybrid_lb
    data_parallel_multi_port_external_lb dcp_q_replicate disable_cascade_attn disable_chunked_mm_input
    disable_custom_all_reduce disable_hybrid_kv_cache_manager disable_log_stats disable_mm_preprocessor_cache
    disable_nccl_for_dp_synchronization disable_sliding_window enable_batch_sharded_sampling enable_chunked_prefill
    enable_cumem_allocator enable_dbo enable_elastic_ep enable_ep_weight_filter enable_eplb enable_expert_parallel
    enable_extensible_kv_cache enable_fault_tolerance enable_flashinfer_autotune enable_hc_sp
    enable_layerwise_nvtx_tracing enable_log_requests enable_logging_iteration_details enable_lora enable_lora_bias
    enable_lora_embedding_modules enable_mamba_cache_stochastic_rounding enable_mamba_shared_prefix_checkpoint
    enable_mfu_metrics enable_mixed_moe_lora_format enable_mm_embeds enable_mm_processor_stats
    enable_moe_shared_loras enable_multimodal_encoder_data_parallel enable_nccl_comm_suspend enable_prefill_hold
    enable_prefix_caching enable_prompt_embeds enable_return_routed_experts enable_shm_tensor_arena
    enable_sleep_mode enable_tower_connector_lora enable_trace_replay enforce_eager eplb_log_balancedness
    fail_on_environ_validation fully_sharded_loras guided_decoding_disable_additional_properties
    guided_decoding_disable_any_whitespace guided_decoding_disable_fallback interleave_mm_strings
    jit_monitor_verbose kv_cache_metrics kv_sharing_fast_prefill language_model_only
    long_prefill_token_threshold_adaptive mm_device_do_normalize mm_encoder_fp8_scale_save_every_wrap
    mm_encoder_only monokernel numa_bind ray_workers_use_nsight release_weight_page_cache return_sampling_mask
    scheduler_reserve_full_isl shuffle_safetensors_files skip_mm_profiling skip_tokenizer_init
    sleep_mode_offload_cudagraph specialize_active_lora swa_bounded_replay tokens_only trust_remote_code
    use_fp64_gumbel use_replayssm use_tqdm_on_load
"""
_NUMBERS = """
    all2all_timeout_seconds async_scheduling_depth block_size cache_aware_admission_threshold
    cache_aware_admission_window cp_kv_cache_interleave_size cpu_distributed_timeout_seconds cpu_offload_gb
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
    pp_microbatch_min_tokens prefill_context_parallel_size prefill_hold_max_wait prefill_hold_ttft_weight
    prefill_schedule_interval prefix_cache_retention_interval prefix_match_unit renderer_num_workers
    replayssm_buffer_len rope_theta safetensors_prefetch_num_threads seed shutdown_timeout spec_tokens
    stream_interval swap_space tensor_parallel_size ubatch_size video_pruning_rate watermark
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
    media_io_kwargs mm_processor_kwargs model_class_overrides model_share_config override_generation_config
    override_pooler_config pooler_config profiler_config quantization_config reasoning_config rope_scaling
    speculative_config structured_outputs_config watchdog_config watermark_config weight_transfer_config
"""
_OTHER_ARGUMENTS = """
    additional_config all2all_backend allowed_local_media_path attention_backend chat_template code_revision
    config_format convert data_parallel_address data_parallel_backend dbo_schedule dcp_comm_backend device_ids
    distributed_executor_backend download_dir dtype expert_placement_strategy gdn_prefill_backend generation_config
    guided_decoding_backend hf_config_path hf_overrides hf_token io_processor_plugin jit_monitor_mode
    kda_decode_backend kda_prefill_backend kv_cache_dtype kv_offloading_backend linear_backend load_format
    log_config_file log_level logits_processor_pattern logprobs_mode lora_dtype lora_split_k_reduction mamba_backend
    mamba_cache_dtype mamba_cache_mode mamba_config mamba_prefill_backend mamba_ssm_cache_dtype mamba_ssu_algorithm
    master_addr mm_encoder_attn_backend mm_encoder_attn_dtype mm_encoder_fp8_scale_path
    mm_encoder_fp8_scale_save_path mm_encoder_tp_mode mm_hasher_algorithm mm_processor_cache_type
    mm_processor_device mm_shm_cache_buffer_name mm_tensor_ipc model model_impl model_loader_extra_config
    model_weights moe_backend offload_backend optimization_level otlp_traces_endpoint override_attention_dtype
    per_request_spec_decode_metrics performance_mode prefix_caching_hash_algo pt_load_map_location quantization
    reasoning_parser reasoning_parser_plugin revision runner safetensors_load_strategy scheduler_cls
    scheduling_policy served_model_name show_hidden_metrics_for_version sleep_mode_backend
    sparse_indexer_topk_backend spec_method spec_model task tokenizer tokenizer_mode tokenizer_revision
    video_pruning_method worker_cls worker_extension_cls
"""
_SERVER_OPTIONS = """
    allow_credentials allowed_headers allowed_methods allowed_origins anthropic_disabled_thinking_effort api_key
    api_server_count chat_template_content_format cohere_format cohere_is_reasoning_model config
    data_parallel_supervisor_port default_chat_template_kwargs disable_access_log_for_endpoints disable_fastapi_docs
    disable_frontend_multiprocessing disable_log_requests disable_uvicorn_access_log
    dp_supervisor_probe_failure_threshold dp_supervisor_probe_interval_s dp_supervisor_probe_timeout_s
    enable_auto_tool_choice enable_flash_late_interaction enable_force_include_usage enable_log_deltas
    enable_log_outputs enable_offline_docs enable_per_request_metrics enable_prompt_token_ids
    enable_prompt_tokens_details enable_request_id_headers enable_scale_out enable_server_load_tracking
    enable_ssl_refresh enable_tokenizer_info_endpoint endpoint_plugin_stop_timeout
    exclude_tools_when_tool_choice_none fingerprint_mode fingerprint_value grpc grpc_port h11_max_header_count
    h11_max_incomplete_event_size headless headless_client_handshake_address host log_error_stack lora_modules
    max_log_len max_tokenize_tokens middleware mm_tensor_refs_config port reasoning_effort_map response_role
    return_tokens_as_token_ids root_path sse_keep_alive_interval ssl_ca_certs ssl_cert_reqs ssl_certfile ssl_ciphers
    ssl_keyfile tool_call_parser tool_parser_plugin tool_server tool_strict_level trust_request_chat_template
    trust_request_mm_kwargs uds uvicorn_log_level
"""
_BACKENDS = """
    AMX_MLA B12X CAKE CPU_ATTN CPU_MLA CUSTOM CUTLASS_MLA CUTLASS_MSA DIFFERENTIAL_FLASH_ATTN DUAL_CHUNK_FLASH_ATTN
    FLASHINFER FLASHINFER_MLA FLASHINFER_MLA_SPARSE FLASHINFER_MLA_SPARSE_DSV4 FLASHINFER_MLA_SPARSE_DSV41
    FLASHINFER_MLA_SPARSE_SM120 FLASHINFER_MLA_SPARSE_SM90 FLASHINFER_TS FLASHMLA FLASHMLA_MEGA_ATTN_DSV41
    FLASHMLA_SPARSE FLASHMLA_SPARSE_DSV4 FLASHMLA_SPARSE_DSV41 FLASH_ATTN FLASH_ATTN_DIFFKV FLASH_ATTN_MLA
    FLASH_ATTN_MLA_SPARSE FLASH_ATTN_MLA_SPARSE_FA4 FLEX_ATTENTION HPC_ATTN IPEX KIMI_K3_KV_BALANCED_MLA
    MINIMAX_M3_SPARSE NEMOTRON_SHORTCUT_SDSA NO_ATTENTION PALLAS ROCM_AITER_FA ROCM_AITER_MLA ROCM_AITER_MLA_SPARSE
    ROCM_AITER_TRITON_MLA ROCM_AITER_UNIFIED_ATTN ROCM_ATTN ROCM_FLASH ROCM_FLASHMLA_SPARSE_DSV4
    ROCM_FLASHMLA_SPARSE_DSV41 ROCM_OCTAVE ROCM_RDNA_ATTN ROCM_SEGMENTED_ATTN STEP5_DSA TOKENSPEED_MLA TORCH_SDPA
    TREE_ATTN TRITON_ATTN TRITON_ATTN_DIFFKV TRITON_FLASHINFER TRITON_FLASH_ATTN TRITON_MLA TRITON_MSA TURBOQUANT
    ULTRAQUANT XFORMERS XPU_ATTN XPU_MLA_SPARSE
"""

FLAGS = frozenset(_FLAGS.split())
NUMBERS = frozenset(_NUMBERS.split())
SIZES = frozenset(_SIZES.split())
"""Whole numbers that may have a suffix, such as `16K`."""
LISTS = frozenset(_LISTS.split())
MAPPINGS = frozenset(_MAPPINGS.split())
ENGINE_ARGUMENTS = FLAGS | NUMBERS | SIZES | LISTS | MAPPINGS | frozenset(_OTHER_ARGUMENTS.split())
SERVER_OPTIONS = frozenset(_SERVER_OPTIONS.split())
"""Options that only `vllm serve` takes, and `vllm.LLM` does not."""
BACKENDS = frozenset(_BACKENDS.split())
