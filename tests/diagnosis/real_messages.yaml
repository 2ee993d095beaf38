# Messages of real runtimes, each with where it was read. The statuses are model-labelled.
#
# `raises` is an exception's text, of the class `type`. `prints` comes just before the process aborts.
# `made: true` marks one that is filled in from a format string in that source. Long ones are cut at a line's end.
# `near` says what a near miss must not be taken for.

NVIDIA:
  no_gpu:
    raises: "No CUDA GPUs are available"
    is: unavailable
    source: the error strings of torch 2.13.0
  no_driver:
    raises: "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
    is: unavailable
    source: the error strings of torch 2.13.0
  toolchain:
    raises: "CUDA error: the provided PTX was compiled with an unsupported toolchain."
    is: unavailable
    made: true
    source: the error strings of libcudart 13
  no_kernel:
    raises: "CUDA error: no kernel image is available for execution on the device"
    is: crashed
    near: unavailable
    made: true
    source: the error strings of libcudart 13
  ecc:
    raises: |-
      CUDA error: uncorrectable ECC error encountered
      CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
    is: hardware_fault
    source: https://github.com/zai-org/ChatGLM3/issues/681
  ecc_at_start:
    prints: "F tensorflow/stream_executor/lib/statusor.cc:34] Attempting to fetch value instead of handling error Internal: failed initializing StreamExecutor for CUDA device ordinal 0: Internal: failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_ECC_UNCORRECTABLE: uncorrectable ECC error encountered"
    is: hardware_fault
    source: https://github.com/nagadit/DeepFaceLab_Linux/issues/89
  nvlink:
    raises: "CUDA error: uncorrectable NVLink error detected during the execution"
    is: hardware_fault
    source: https://github.com/MIC-DKFZ/nnUNet/issues/1519
  peer_access:
    raises: "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"
    is: crashed
    near: hardware_fault
    made: true
    source: the error strings of libcudart 13
  busy:
    raises: "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    is: unavailable
    made: true
    source: the error strings of libcudart 13
  driver:
    raises: "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions before calling NumCudaDevices() that might have already set an error? Error 803: system has unsupported display driver / cuda driver combination"
    is: unavailable
    source: https://github.com/vllm-project/vllm/issues/15335
  cublas_memory:
    raises: "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
    is: out_of_memory
    source: https://github.com/vllm-project/vllm/issues/8180
  cublas_internal:
    raises: "CUDA error: CUBLAS_STATUS_INTERNAL_ERROR when calling `cublasCreate(handle)`"
    is: crashed
    near: out_of_memory
    source: https://github.com/vllm-project/vllm/issues/18335
  memory:
    raises: "CUDA error: out of memory"
    is: out_of_memory
    source: https://github.com/nunchux-ai/nunchaku/issues/144
  illegal_access:
    raises: "Triton Error [CUDA]: an illegal memory access was encountered"
    is: crashed
    near: out_of_memory
    source: https://github.com/vllm-project/vllm/issues/17098
  watchdog:
    prints: |-
      ERROR 06-26 23:10:17 [dump_input.py:69] Dumping input data
        what():  [PG ID 2 PG GUID 3 Rank 2] Process group watchdog thread terminated with exception: CUDA error: an illegal memory access was encountered
      CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
      For debugging consider passing CUDA_LAUNCH_BLOCKING=1
      Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.

      Exception raised from c10_cuda_check_implementation at /pytorch/c10/cuda/CUDAException.cpp:43 (most recent call first):
    is: crashed
    cause: "[PG ID 2 PG GUID 3 Rank 2] Process group watchdog"
    source: https://github.com/vllm-project/vllm/issues/20170

AMD:
  no_gpu:
    raises: "No HIP GPUs are available"
    is: unavailable
    source: https://github.com/vllm-project/vllm/issues/34573
  access_fault:
    prints: "Memory access fault by GPU node-2 (Agent handle: 0x55fea5592860) on address 0x7fc133800000. Reason: Page not present or supervisor privilege."
    is: crashed
    near: out_of_memory
    source: https://github.com/ROCm/legacy-rocm-build/issues/1535
  access_fault_among_workers:
    prints: |-
      Memory access fault by GPU node-5 (Agent handle: 0x460e3a50) on address 0x7ec4dfe0e000. Reason: Write access to a read-only page.
      Capturing CUDA graphs (decode, FULL):  88%|███████████████████████████████████████▋     | 45/51 [00:05<00:00,  9.32it/s](Worker_TP0 pid=3098) DEBUG 02-24 02:39:34 [v1/worker/gpu_model_runner.py:4758] ubatch_slices: None, ubatch_slices_padded: None
    is: crashed
    source: https://github.com/vllm-project/vllm/issues/35169
  sram_ecc:
    prints: "Memory access fault by GPU node-2 (Agent handle: 0x55fea5592860) on address 0x7fc133800000. Reason: SRAM ECC failure."
    is: hardware_fault
    made: true
    source: ROCm/ROCR-Runtime c7785a6d, core/runtime/runtime.cpp
  ecc:
    prints: "HW Exception by GPU node-1 (Agent handle: 0x3508fba0) reason :ECC"
    is: hardware_fault
    made: true
    source: ROCm/ROCR-Runtime c7785a6d, core/runtime/runtime.cpp
  hang:
    prints: |-
      (pid=63079) :  25%|████████████████████████████████▊          | 5.00/20.0 [1:04:24<3:07:19, 749s/it]HW Exception by GPU node-1 (Agent handle: 0x3508fba0) reason :GPU Hang
      *** SIGABRT received at time=1786031662 on cpu 10 ***
      PC: @     0x7f8c85aaf0ab  (unknown)  pthread_kill
    is: crashed
    near: hardware_fault
    cause: HW Exception by GPU node-1
    source: https://github.com/komikndr/raylight/issues/102
  queue:
    prints: ":0:rocdevice.cpp:3586: Callback: Queue 0x7f78cb400000 aborting with error : HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation resulted in a hardware exception. code: 0x1016"
    is: crashed
    near: hardware_fault
    source: https://github.com/ROCm/legacy-rocm-build/issues/6023
  resources:
    raises: "HSA Error 4104: HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed to allocate the necessary resources. This error may also occur when the core runtime library needs to spawn threads or create internal OS-specific events."
    is: out_of_memory
    source: https://github.com/tinygrad/tinygrad/issues/3608
  memory:
    raises: HIP out of memory. Tried to allocate 500.00 MiB. GPU 0 has a total capacity of 31.98 GiB of which 136.00 MiB is free.
    type: OutOfMemoryError
    is: out_of_memory
    source: https://github.com/nlzy/vllm-gfx906/issues/12
  shared_memory:
    raises: "out of resource: shared memory, Required: 66560, Hardware limit: 65536. Reducing block sizes or `num_stages` may help."
    type: OutOfResources
    is: crashed
    near: out_of_memory
    source: https://github.com/vllm-project/vllm/issues/12498

Intel:
  no_gpu:
    raises: "No XPU devices are available."
    is: unavailable
    source: pytorch/pytorch 00af30df, c10/xpu/XPUFunctions.cpp
  memory:
    raises: XPU out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity of 16.50 GiB.
    type: OutOfMemoryError
    is: out_of_memory
    source: https://github.com/intel/torch-xpu-ops/issues/1324
  resources:
    raises: UR backend failed. UR backend returns:40 (UR_RESULT_ERROR_OUT_OF_RESOURCES)
    is: out_of_memory
    source: https://github.com/intel/llm-scaler/issues/304
  device_lost:
    raises: "Native API failed. Native API returns: 20 (UR_RESULT_ERROR_DEVICE_LOST)"
    is: crashed
    near: hardware_fault
    source: https://github.com/intel/llm-scaler/issues/152
  unknown:
    raises: "level_zero backend failed with error: 2147483646 (UR_RESULT_ERROR_UNKNOWN)"
    is: crashed
    source: https://github.com/pytorch/pytorch/issues/190972

Ascend:
  no_npu:
    raises: "No NPUs are available"
    is: unavailable
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUFunctions.cpp
  unavailable:
    raises: |-
      NPU function error: aclrtSetDevice, error code is 207004
      [Error]: The device is unavailable.
    is: unavailable
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  streams_as_memory:
    raises: |-
      capture_begin:build/CMakeFiles/torch_npu.dir/compiler_depend.ts:214 NPU function error: c10_npu::acl::AclmdlRICaptureBegin(capture_stream_, capture_mode), error code is 207005
      [Error]: Failed to apply for memory.
      EE9999[PID: 1802934] 2026-04-17-09:16:39.992.922 (EE9999):  [SqCqManage]Alloc sq cq fail, stream_id=1984, retCode=0x7020023.
    is: crashed
    near: out_of_memory
    source: https://github.com/vllm-project/vllm-ascend/issues/8393
  streams_as_memory_at_an_abort:
    prints: |-
      [Error]: Failed to apply for memory.
      EE9999[PID: 1802934] 2026-04-17-09:16:39.992.922 (EE9999):  [SqCqManage]Alloc sq cq fail, stream_id=1984, retCode=0x7020023.
    is: crashed
    near: out_of_memory
    cause: EE9999
    source: https://github.com/vllm-project/vllm-ascend/issues/8393
  memory:
    raises: NPU out of memory. Tried to allocate 3.47 GiB (NPU 0; 60.97 GiB total capacity; 58.92 GiB already allocated; 58.92 GiB current active; 1.66 GiB free; 58.95 GiB reserved in total by PyTorch)
    is: out_of_memory
    source: https://github.com/vllm-project/vllm-ascend/issues/1987
  apply_for_memory:
    raises: |-
      NPU function error: aclrtMalloc, error code is 207001
      [Error]: Failed to apply for memory.
    is: out_of_memory
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  allocation:
    raises: Memory_Allocation_Failure(EL0004)
    is: out_of_memory
    source: vllm-project/vllm-ascend 182b75ea84, docs/source/user_guide/feature_guide/kv_pool.md
  streams:
    raises: |-
      capture_begin:../torch_npu/csrc/core/npu/NPUGraph.cpp:230 NPU function error: c10_npu::acl::AclmdlRICaptureBegin(capture_stream_, capture_mode), error code is 207008
      [Error]: Stream resources are insufficient.
    is: crashed
    near: out_of_memory
    source: vllm-project/vllm-ascend 182b75ea84, docs/source/faqs.md
  vector_core:
    raises: ACL stream synchronize failed, error code:507035
    is: crashed
    source: https://github.com/vllm-project/vllm-ascend/issues/2763
  ecc:
    raises: "NPU function error: HBM MULTI BIT ECC ERROR."
    is: hardware_fault
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUException.cpp
  uce:
    raises: "NPU function error: UCE ERROR"
    is: hardware_fault
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUException.cpp
  heartbeat:
    raises: |-
      NPU function error: aclrtSynchronizeStream, error code is 507010
      [Error]: The task scheduler loses the heartbeat.
    is: hardware_fault
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  does_not_start:
    raises: |-
      NPU function error: aclrtSetDevice, error code is 507033
      [Error]: Failed to start the device.
    is: unavailable
    made: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h

Cambricon:
  memory:
    raises: MLU out of memory. Tried to allocate more than 1EB memory.
    type: OutOfMemoryError
    is: out_of_memory
    source: Cambricon/torch_mlu d578002, torch_mlu/csrc/framework/core/caching_allocator.cpp
  no_device:
    raises: No MLU devices are available
    is: unavailable
    source: Cambricon/torch_mlu d578002, torch_mlu/csrc/framework/core/device.cpp
  not_supported:
    raises: "CNNL error: CNNL_STATUS_NOT_SUPPORTED"
    is: crashed
    near: rejected
    source: Cambricon/torch_mlu d578002, test/torch_ops/test_cdist.py
  bad_parameter:
    raises: "CNNL error: CNNL_STATUS_BAD_PARAM"
    is: crashed
    source: Cambricon/torch_mlu d578002, test/torch_ops/test_bmm.py

Vastai:
  refusal:
    raises: kv-transfer-config is not implemented for VACC
    type: NotImplementedError
    is: rejected
    source: VaccPlatform.check_and_update_config in vllm_vacc 0.11.0
  firmware:
    raises: "run err, err code: 803012, vafwER_MCU_ERROR_LMCU0"
    type: Exception
    is: crashed
    near: hardware_fault
    source: Vastai/VastModelZOO 43aff36, cv/face_detection/centerface/source_code/star_clouds_deploy.md

Gaudi:
  memory:
    raises: "[Rank:0] FATAL ERROR :: MODULE:PT_DEVMEM Allocation failed for size::939524096 (896)MB"
    is: out_of_memory
    source: vllm-project/vllm-gaudi 091bbadd, docs/configuration/calibration/calibration.md
  acquire:
    raises: "[Device not found] Device acquire failed."
    is: unavailable
    source: vllm-project/vllm-gaudi 091bbadd, docs/dev_guide/ci-failures.md
  compile:
    raises: Graph compile failed. synStatus=synStatus 26 [Generic failure].
    is: crashed
    made: true
    source: HabanaAI/gaudi-pytorch-bridge 5a56187, backend/synapse_helpers/graph.cpp

TPU:
  in_use:
    raises: "ABORTED: The TPU is already in use by process with pid 4242."
    is: unavailable
    made: true
    source: https://github.com/jax-ml/jax/issues/13260
  buffer:
    raises: "RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate 196.00M. That was not possible. There are 60.94M free.; (0x0x0_HBM0)"
    type: ValueError
    is: out_of_memory
    near: rejected
    source: https://github.com/huggingface/diffusers/issues/8358
  program:
    raises: "RESOURCE_EXHAUSTED: Error loading program 'jit__multi_slice': Attempting to reserve 6.14G at the bottom of memory. That was not possible."
    is: out_of_memory
    source: https://github.com/AI-Hypercomputer/tpu-recipes/issues/151
  compile:
    raises: "Bad StatusOr access: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space smem. Used 1.00M of 1.00M smem. Exceeded smem capacity by 1.7K."
    is: out_of_memory
    source: https://github.com/vllm-project/vllm/issues/8318
  busy:
    raises: "Unable to initialize backend 'tpu': FAILED_PRECONDITION: TPU initialization failed: open(/dev/vfio/0): Device or resource busy: Device or resource busy; Couldn't open iommu group /dev/vfio/0 (set JAX_PLATFORMS='' to automatically choose an available backend)"
    is: unavailable
    source: https://github.com/vllm-project/tpu-inference/pull/2257

Spyre:
  busy:
    raises: "{\"errno\":\"Device or resource busy\",\"name\":\"RAS::VFIO::DeviceOpenFail\"}"
    is: unavailable
    near: crashed
    made: true
    source: torch-spyre/spyre-inference 4744aed, tests/plugin/spyre_testing_plugin/vfio_reaper.py
  pcie:
    prints: 'ERRR 03.08.2026 22:12:26.750593 [ ras_base.hpp: 95] {"BAR":"PFBAR01","name":"RAS::PCI::PCIeFailure","severity":"ERROR"}'
    is: hardware_fault
    source: ibm-aiu/spyre-health-checker 3948026, internal/reporter/ras_test.go
  compute:
    prints: '[unspecified] ERRR ras_base.hpp:74 {"code":"0x7b1b", ... "name":"RAS::RUNTIMESCHEDULER::ComputeHardwareError", ...}'
    is: crashed
    near: hardware_fault
    source: tdoublep/spyre-inference 620c646, examples/experimental/spyre_gather_hw_error_repro.py
  uncaught:
    prints: |-
      Detected 1 bad response blocks in message stream
      terminate called after throwing an instance of 'std::runtime_error'
        what():  Bad responses and/or bad response blocks detected
    is: crashed
    cause: Bad responses and/or
    source: https://github.com/torch-spyre/torch-spyre/issues/537

vLLM:
  no_device:
    raises: "Failed to infer device type, please set"
    is: unavailable
    source: vllm-project/vllm 0.32.0, vllm/config/device.py
  cache:
    raises: No available memory for the cache blocks. Try increasing `gpu_memory_utilization` when initializing the engine
    type: ValueError
    is: out_of_memory
    near: rejected
    source: vllm-project/vllm 0.32.0, vllm/v1/core/kv_cache_utils.py
  taken:
    raises: Free memory on device cuda:0 (9.5/79.2 GiB) on startup is less than the engine's budget
    type: ValueError
    is: unavailable
    near: rejected
    made: true
    source: vllm-project/vllm 0.35.0, vllm/v1/worker/utils.py
  model_class_not_imported:
    raises: Model architectures ['LlamaForCausalLM'] failed to be inspected. Please check the logs for more details.
    type: ValueError
    is: crashed
    source: vllm-project/vllm 0.35.0, vllm/model_executor/models/registry.py
  heads:
    raises: Total number of attention heads (9) must be divisible by tensor parallel size (2).
    type: ValueError
    is: rejected
    made: true
    source: vllm-project/vllm 0.32.0, vllm/config/model.py

Linux:
  host_memory:
    raises: "[enforce fail at CPUAllocator.cpp:64] . DefaultCPUAllocator: can't allocate memory: you tried to allocate 6576668672 bytes. Error code 12 (Cannot allocate memory)"
    is: out_of_memory
    source: https://github.com/HaoMood/blinear-cnn-faster/issues/4
  disk:
    raises: "[Errno 28] No space left on device"
    type: OSError
    is: unavailable
    source: strerror(ENOSPC)
