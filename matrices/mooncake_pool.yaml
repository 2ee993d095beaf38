description: SGLang's custom memory pool for Mooncake, with stub allocators and on a GPU
contract: true
requires: {packages: {sglang: ">=0.5.9"}}
env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: null}

# `said` is what the check says: [on, type]. `result` is what initialisation gives: [on, pool, type].
prepare:
  said: {target: sglang.srt.disaggregation.mooncake.utils:check_mooncake_custom_mem_pool_enabled}
call: {target: sglang.srt.disaggregation.mooncake.utils:init_mooncake_custom_mem_pool, args: ["cuda:1"]}
fallback_logs: Falling back to default memory pool

axes:
  device: [cuda]
  pool:
    nvlink:
      late: &nvlink
        env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: NVLINK}
        stubs: &stubs
          mooncake.allocator:
            has:
              NVLinkAllocator: {has: {get_allocator: {makes: {has: {allocator: {returns: nvlink}}}}}}
              BarexAllocator: {has: {get_allocator: {makes: {has: {allocator: {returns: barex}}}}}}
          torch.cuda:MemPool: {makes: {}}
      check: &gives_nvlink
        values:
          said: [true, NVLINK]
          result: [true, "<stub torch.cuda:MemPool()>", NVLINK]
          calls:
            - mooncake.allocator:NVLinkAllocator.get_allocator('cuda:1')
            - mooncake.allocator:NVLinkAllocator.get_allocator().allocator()
            - torch.cuda:MemPool('nvlink')
        logs: {level: debug, match: "^Initialized custom memory pool: NVLINK on device cuda:1$"}
        no_logs: &anything {match: .}
    barex:
      late: &barex {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: BAREX}, stubs: *stubs}
      check: &gives_barex
        values:
          said: [true, BAREX]
          result: [true, "<stub torch.cuda:MemPool()>", BAREX]
          calls:
            - mooncake.allocator:BarexAllocator.get_allocator('cuda:1')
            - mooncake.allocator:BarexAllocator.get_allocator().allocator()
            - torch.cuda:MemPool('barex')
        logs: {level: debug, match: "^Initialized custom memory pool: BAREX on device cuda:1$"}
        no_logs: *anything
    true_lower: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "true"}, stubs: *stubs}, check: *gives_nvlink}
    true_title: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "True"}, stubs: *stubs}, check: *gives_nvlink}
    true_upper: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "TRUE"}, stubs: *stubs}, check: *gives_nvlink}
    true_mixed: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "tRuE"}, stubs: *stubs}, check: *gives_nvlink}
    nvlink_needs_no_barex:
      late: {<<: *nvlink, stubs: &no_barex {<<: *stubs, mooncake.allocator:BarexAllocator: {missing: true}}}
      check: *gives_nvlink
    barex_needs_no_nvlink:
      late: {<<: *barex, stubs: &no_nvlink {<<: *stubs, mooncake.allocator:NVLinkAllocator: {missing: true}}}
      check: *gives_barex

    # The check says on, and initialisation gives no pool: this transport uses ordinary device memory.
    intra_node_nvlink:
      late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: INTRA_NODE_NVLINK}, stubs: *stubs}
      check:
        values: {<<: &no_pool {result: [false, null, null], calls: []}, said: [true, INTRA_NODE_NVLINK]}
        no_logs: *anything

    # Off, without a word.
    unset:
      late: {stubs: *stubs}
      check: {values: {<<: *no_pool, said: [false, null]}, no_logs: *anything}
    empty:
      late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: ""}, stubs: *stubs}
      check: &off  # The check hands back the text as it was typed.
        values: {<<: *no_pool, said: [false, $os:environ.SGLANG_MOONCAKE_CUSTOM_MEM_POOL]}
        no_logs: *anything
    off_false: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "false"}, stubs: *stubs}, check: *off}
    off_0: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "0"}, stubs: *stubs}, check: *off}
    off_1: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "1"}, stubs: *stubs}, check: *off}
    off_yes: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "yes"}, stubs: *stubs}, check: *off}
    off_on: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: "on"}, stubs: *stubs}, check: *off}
    off_padded_true: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: " true "}, stubs: *stubs}, check: *off}
    off_lower_nvlink: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: nvlink}, stubs: *stubs}, check: *off}
    off_lower_barex: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: barex}, stubs: *stubs}, check: *off}
    off_unknown: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: RDMA}, stubs: *stubs}, check: *off}
    off_intra_nvlink: {late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: INTRA_NVLINK}, stubs: *stubs}, check: *off}

    supported_types:
      late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: NVLINK}, stubs: &no_mooncake {mooncake: {missing: true}}}
      call: {target: sglang.srt.disaggregation.mooncake.utils:check_mooncake_custom_mem_pool_enabled, args: []}
      then:
        types:
          target: builtins:sorted
          args: [$sglang.srt.disaggregation.mooncake.utils:SUPPORTED_MOONCAKE_CUSTOM_MEM_POOL_TYPES]
      check: {values: {result: [true, NVLINK], types: [BAREX, INTRA_NODE_NVLINK, NVLINK]}, no_logs: *anything}

    # An allocator that cannot be imported is a warning.
    nvlink_without_mooncake:
      late: {<<: *nvlink, stubs: *no_mooncake}
      check: &nvlink_not_imported
        values: &nvlink_fell_back {said: [true, NVLINK], result: [false, null, null]}
        logs:
          level: warning
          match: '^Failed to import mooncake allocator for NVLINK: .*mooncake.*\. Falling back to default memory pool\.$'
        no_logs: *anything
    nvlink_class_missing: {late: {<<: *nvlink, stubs: *no_nvlink}, check: *nvlink_not_imported}
    nvlink_library_missing:
      late:
        <<: *nvlink
        stubs:
          <<: *stubs
          mooncake.allocator:NVLinkAllocator.get_allocator:
            raises:
              type: ImportError
              message: SGLANG_MOONCAKE_CUSTOM_MEM_POOL require mooncake-transfer-engine >= 0.3.3.post2.
      check:
        values: *nvlink_fell_back
        logs:
          level: warning
          match: >-
            ^Failed to import mooncake allocator for NVLINK: SGLANG_MOONCAKE_CUSTOM_MEM_POOL require
            mooncake-transfer-engine .*\. Falling back to default memory pool\.$
        no_logs: *anything
    barex_without_mooncake:
      late: {<<: *barex, stubs: *no_mooncake}
      check: &barex_not_imported
        values: &barex_fell_back {said: [true, BAREX], result: [false, null, null]}
        logs:
          level: warning
          match: '^Failed to import mooncake allocator for BAREX: .*mooncake.*\. Falling back to default memory pool\.$'
        no_logs: *anything
    barex_class_missing: {late: {<<: *barex, stubs: *no_barex}, check: *barex_not_imported}
    barex_library_missing:  # Mooncake's wheels do not include this library.
      late:
        <<: *barex
        stubs:
          <<: *stubs
          mooncake.allocator:BarexAllocator.get_allocator:
            raises: {type: ImportError, message: BarexAllocator requires libaccl_barex.so to be installed.}
      check:
        values: *barex_fell_back
        logs:
          level: warning
          match: >-
            ^Failed to import mooncake allocator for BAREX: BarexAllocator requires libaccl_barex\.so
            .*\. Falling back to default memory pool\.$
        no_logs: *anything

    # Any other failure is an error. An allocator fails in this way on a machine without NVIDIA's driver.
    nvlink_allocator_fails:
      late:
        <<: *nvlink
        stubs:
          <<: *stubs
          mooncake.allocator:NVLinkAllocator.get_allocator: &no_driver
            raises: {type: OSError, message: "libcuda.so.1: cannot open shared object file: No such file or directory"}
      check:
        values: *nvlink_fell_back
        logs:
          level: error
          match: >-
            ^Failed to initialize custom memory pool NVLINK: libcuda\.so\.1: cannot open
            .*\. Falling back to default memory pool\.$
        no_logs: *anything
    barex_allocator_fails:
      late: {<<: *barex, stubs: {<<: *stubs, mooncake.allocator:BarexAllocator.get_allocator: *no_driver}}
      check:
        values: *barex_fell_back
        logs:
          level: error
          match: >-
            ^Failed to initialize custom memory pool BAREX: libcuda\.so\.1: cannot open
            .*\. Falling back to default memory pool\.$
        no_logs: *anything
    torch_pool_fails:
      late: {<<: *nvlink, stubs: {<<: *stubs, torch.cuda:MemPool: {raises: {type: Exception, message: planted}}}}
      check:
        values: *nvlink_fell_back
        logs:
          level: error
          match: '^Failed to initialize custom memory pool NVLINK: planted\. Falling back to default memory pool\.$'
        no_logs: *anything
    listed_without_allocator:
      late:
        env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: ACME}
        stubs:
          <<: *stubs
          sglang.srt.disaggregation.mooncake.utils:SUPPORTED_MOONCAKE_CUSTOM_MEM_POOL_TYPES: {value: [ACME]}
      check:
        values: {<<: *no_pool, said: [true, ACME]}
        logs:
          level: error
          match: >-
            ^Failed to initialize custom memory pool ACME: Unsupported custom mem pool type: ACME\.
            Falling back to default memory pool\.$
        no_logs: *anything

    # On a GPU, with Mooncake's own allocator: a tensor is made in the pool and read back.
    real_nvlink: &real
      contract: false
      requires: {packages: [mooncake]}
      late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: NVLINK}}
      call: {args: [cuda]}
      then:
        pool: {target: torch.cuda:use_mem_pool, args: [$result.1], unless_fallback: true}
        ones: {target: torch:ones, args: [1048576], kwargs: {device: cuda}, within: $pool, unless_fallback: true}
        sum: {target: $ones.sum, unless_fallback: true}
        total: {target: $sum.item, unless_fallback: true}
        segments: {target: $result.1.snapshot, unless_fallback: true}
        # A pool without Mooncake's allocator would hold the tensor too. So ask the driver for the memory's handle.
        # Only memory from `cuMemCreate` has one: the NVLink allocator calls that, and torch's own calls `cudaMalloc`.
        address: {target: $ones.data_ptr, unless_fallback: true}
        pointer: {target: ctypes:c_void_p, args: [$address], unless_fallback: true}
        handle: {target: ctypes:create_string_buffer, args: [8], unless_fallback: true}
        driver: {target: ctypes:CDLL, args: [libcuda.so.1], unless_fallback: true}
        cuda_error_for_handle:
          {target: $driver.cuMemRetainAllocationHandle, args: [$handle, $pointer], unless_fallback: true}
      check:
        values:
          <<: &allocated {said.0: true, total: 1048576, segments.0.requested_size: 4194304}
          cuda_error_for_handle: 0
    # The Barex library is no part of Mooncake, and its memory need not have a handle.
    real_barex: {<<: *real, late: {env: {SGLANG_MOONCAKE_CUSTOM_MEM_POOL: BAREX}}, check: {values: *allocated}}

expect:
  - when:
      pool:
        [nvlink_without_mooncake, nvlink_class_missing, nvlink_library_missing, barex_without_mooncake,
         barex_class_missing, barex_library_missing, nvlink_allocator_fails, barex_allocator_fails, torch_pool_fails,
         listed_without_allocator]
    status: fallback
    fallbacks: Falling back to default memory pool
    reason: Without a working allocator, SGLang uses the default memory pool
  - when: {pool: off_intra_nvlink}
    versions: {sglang: 0.5.9}
    status: wrong_output
    error: {match: '^said is \[true, "INTRA_NVLINK"\].*Unsupported custom mem pool type: INTRA_NVLINK'}
    reason: SGLang 0.5.9 lists INTRA_NVLINK as supported, and then fails to start it as unsupported
  - when: {pool: intra_node_nvlink}
    versions: {sglang: 0.5.9}
    status: wrong_output
    error: {match: '^said is \[false, "INTRA_NODE_NVLINK"\], and should be [^;]*$'}
    reason: SGLang 0.5.9 lists INTRA_NVLINK in place of INTRA_NODE_NVLINK
  - when: {pool: supported_types}
    versions: {sglang: 0.5.9}
    status: wrong_output
    error: {match: '^types is \["BAREX", "INTRA_NVLINK", "NVLINK"\]'}
    reason: SGLang 0.5.9 lists INTRA_NVLINK in place of INTRA_NODE_NVLINK
