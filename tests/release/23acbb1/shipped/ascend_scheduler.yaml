description: The rules of vllm-ascend's scheduler configuration, without its hardware
contract: true
requires:
  # The releases that have all six refusals. Later ones drop some, and 0.12 drops the class.
  packages: {vllm: "*", vllm_ascend: ">=0.9.1rc3,!=0.9.2rc1,!=0.10.0rc1,<0.10.2rc1"}
env: {VLLM_PLUGINS: ""}  # The platform needs torch_npu, and this class does not need the platform.

# `vllm` is what vLLM resolved, and `ascend` is `additional_config["ascend_scheduler_config"]`.
prepare:
  vllm:
    target: vllm.config:SchedulerConfig
    kwargs: {max_model_len: 1024, max_num_batched_tokens: 2048, max_num_seqs: 8}
  ascend: {target: types:SimpleNamespace, kwargs: {enabled: true}}
call:
  target: vllm_ascend.core.schedule_config:AscendSchedulerConfig.initialize_from_config
  args: [$vllm, $ascend]
check:
  values:
    result.__class__: vllm_ascend.core.schedule_config.AscendSchedulerConfig
    result.enable_chunked_prefill: false
    result.chunked_prefill_enabled: false
    result.policy: fcfs
    result.num_scheduler_steps: 1
    result.scheduler_cls: vllm_ascend.core.scheduler.AscendScheduler
    result.max_num_encoder_input_tokens: $result.max_num_batched_tokens
    result.encoder_cache_size: $result.max_num_batched_tokens

axes:
  device: [npu]
  rule:
    class_defaults:
      call:
        target: vllm_ascend.core.schedule_config:AscendSchedulerConfig
        args: []
        kwargs: {max_model_len: 1024, max_num_batched_tokens: 2048, max_num_seqs: 8}
      then: {inherits: {target: builtins:isinstance, args: [$result, $vllm.config:SchedulerConfig]}}
      check: {values: {inherits: true, result.encoder_cache_size: 2048}}
    vllm_values_kept:
      prepare:
        vllm:
          kwargs:
            {num_lookahead_slots: 3, preemption_mode: swap, long_prefill_token_threshold: 7, cuda_graph_sizes: [4]}
      check:
        values:
          result.max_model_len: 1024
          result.max_num_batched_tokens: 2048
          result.max_num_seqs: 8
          result.num_lookahead_slots: 3
          result.preemption_mode: swap
          result.long_prefill_token_threshold: 7
          result.cuda_graph_sizes: [4]

    # Set at vLLM's level, these four are reset without a word. vLLM's own object stays as it was.
    forces_chunked_prefill_off:
      prepare: {vllm: {kwargs: {enable_chunked_prefill: true}}}
      check: {values: {vllm.enable_chunked_prefill: true}}
    forces_fcfs:
      prepare: {vllm: {kwargs: {policy: priority}}}
      check: {values: {vllm.policy: priority}}
    forces_one_step:
      prepare: {vllm: {kwargs: {num_scheduler_steps: 4}}}
    forces_scheduler:
      prepare: {vllm: {kwargs: {scheduler_cls: acme.Scheduler}}}

    # Set in the Ascend configuration, a value wins over vLLM's and over the forced ones.
    override_chunked_prefill:
      prepare: {ascend: {kwargs: {enable_chunked_prefill: true}}}
      check: &chunked {values: {result.enable_chunked_prefill: true, result.chunked_prefill_enabled: true}}
    override_scheduler:
      prepare: {ascend: {kwargs: {scheduler_cls: acme.Scheduler}}}
      check: {values: {result.scheduler_cls: acme.Scheduler}}
    override_limits:
      prepare: {ascend: {kwargs: {max_model_len: 512, max_num_batched_tokens: 4096, max_num_seqs: 16}}}
      check:
        values: {result.max_model_len: 512, result.max_num_batched_tokens: 4096, result.max_num_seqs: 16}
    override_with_false_zero_and_null:
      prepare:
        vllm: {kwargs: {send_delta_data: true, is_multimodal_model: true, delay_factor: 0.5, preemption_mode: swap}}
        ascend: {kwargs: {send_delta_data: false, is_multimodal_model: false, delay_factor: 0, preemption_mode: null}}
      check:
        values:
          result.send_delta_data: false
          result.is_multimodal_model: false
          result.delay_factor: 0
          result.preemption_mode: null
    override_of_derived_and_unknown_ignored:
      prepare:
        ascend: {kwargs: {encoder_cache_size: 1, max_num_encoder_input_tokens: 1, chunked_prefill_enabled: true, acme: 1}}
      then: {taken: {target: builtins:hasattr, args: [$result, acme]}}
      check: {values: {taken: false}}
    override_through_additional_config:
      prepare:
        parsed: {target: vllm_ascend.ascend_config:AscendSchedulerConfig, args: [{enabled: true, max_num_seqs: 2}]}
      call: {args: [$vllm, $parsed]}
      check: {values: {result.max_num_seqs: 2}}

    budget_above_length:
      prepare: {vllm: {kwargs: {max_num_batched_tokens: 1025}}}
      check: {values: {result.max_num_batched_tokens: 1025}}
    budget_at_length:
      prepare: {vllm: {kwargs: {max_num_batched_tokens: 1024}}}
      check: {values: {result.max_num_batched_tokens: 1024}}
    budget_below_length:
      prepare: {ascend: {kwargs: &small {max_num_batched_tokens: 1023}}}
    budget_below_length_once_chunking_is_reset:
      prepare: {vllm: {kwargs: {<<: *small, enable_chunked_prefill: true}}}
    budget_below_length_chunked:
      prepare: {ascend: {kwargs: {<<: *small, enable_chunked_prefill: true}}}
      check: *chunked

    policy_priority: {prepare: {ascend: {kwargs: {policy: priority}}}}
    policy_priority_chunked: {prepare: {ascend: {kwargs: {policy: priority, enable_chunked_prefill: true}}}}
    policy_unknown: {prepare: {ascend: {kwargs: {policy: FCFS}}}}
    policy_fcfs: {prepare: {ascend: {kwargs: {policy: fcfs}}}}
    multimodal: {prepare: {vllm: {kwargs: {is_multimodal_model: true}}}}
    two_steps: {prepare: {ascend: {kwargs: {num_scheduler_steps: 2}}}}
    many_steps: {prepare: {ascend: {kwargs: {num_scheduler_steps: 8}}}}
    one_step: {prepare: {ascend: {kwargs: {num_scheduler_steps: 1}}}}
    zero_steps:
      prepare: {ascend: {kwargs: {num_scheduler_steps: 0}}}
      check: {values: {result.num_scheduler_steps: 0}}
    delta_data: {prepare: {vllm: {kwargs: {send_delta_data: true}}}}
    delay_tiny: {prepare: {vllm: {kwargs: {delay_factor: 1e-9}}}}
    delay_large: {prepare: {ascend: {kwargs: {delay_factor: 2.0}}}}
    delay_zero:
      prepare: {ascend: {kwargs: {delay_factor: 0.0}}}
      check: {values: {result.delay_factor: 0}}
    delay_negative:
      prepare: {ascend: {kwargs: {delay_factor: -1.0}}}
      check: {values: {result.delay_factor: -1}}

    # With several faults, the refusals come in this order.
    delta_data_before_delay: {prepare: {ascend: {kwargs: &two {send_delta_data: true, delay_factor: 1.0}}}}
    steps_before_later_faults: {prepare: {ascend: {kwargs: &three {<<: *two, num_scheduler_steps: 2}}}}
    multimodal_before_later_faults: {prepare: {ascend: {kwargs: &four {<<: *three, is_multimodal_model: true}}}}
    policy_before_later_faults: {prepare: {ascend: {kwargs: &five {<<: *four, policy: priority}}}}
    budget_before_later_faults: {prepare: {ascend: {kwargs: {<<: [*five, *small]}}}}

expect:
  - when: {rule: [budget_below_length, budget_below_length_once_chunking_is_reset, budget_before_later_faults]}
    status: rejected
    error:
      type: ValueError
      match: >-
        ^Ascend scheduler is enabled without chunked prefill feature\. Argument max_num_batched_tokens \(1023\) is
        smaller than max_model_len \(1024\)\. This effectively limits the maximum sequence length to
        max_num_batched_tokens and makes vLLM reject longer sequences\. Please increase max_num_batched_tokens or
        decrease max_model_len\.$
    reason: Without chunked prefill, a whole prompt must fit in one step
  - when: {rule: [policy_priority, policy_priority_chunked, policy_before_later_faults]}
    status: rejected
    error: {type: NotImplementedError, match: "^currently AscendScheduler only supports fcfs policy, got priority$"}
    reason: Only first come, first served
  - when: {rule: policy_unknown}
    status: rejected
    error: {type: NotImplementedError, match: "^currently AscendScheduler only supports fcfs policy, got FCFS$"}
    reason: Only first come, first served, in lower case
  - when: {rule: [multimodal, multimodal_before_later_faults]}
    status: rejected
    error: {type: NotImplementedError, match: ^currently AscendScheduler only supports LLM models\.$}
    reason: Only text models
  - when: {rule: [two_steps, many_steps, steps_before_later_faults]}
    status: rejected
    error: {type: NotImplementedError, match: ^currently AscendScheduler doesn't support multi-step\.$}
    reason: No multi-step scheduling
  - when: {rule: [delta_data, delta_data_before_delay]}
    status: rejected
    error: {type: NotImplementedError, match: ^currently AscendScheduler doesn't support send_delta_data\.$}
    reason: No delta data
  - when: {rule: [delay_tiny, delay_large]}
    status: rejected
    error: {type: NotImplementedError, match: ^currently AscendScheduler doesn't support scheduler_delay_factor\.$}
    reason: No scheduling delay
