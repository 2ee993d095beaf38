# The error messages of vendors' runtimes, grouped by what they mean. The first pattern that is found in a message
# decides. Those marked `general` are tried after all others, because a runtime prints such a phrase for many different
# errors. Every pattern applies to every device, because a device that a matrix declares may use any of these runtimes.
#
# `match` is a regular expression, and `source` is where the message was read. tests/diagnosis/real_messages.yaml has a
# real message for each.

hardware_fault:
  - vendor: NVIDIA
    match: uncorrectable ECC error encountered
    source: https://github.com/vllm-project/vllm/issues/5222
  - vendor: NVIDIA
    match: uncorrectable NVLink error
    source: https://github.com/MIC-DKFZ/nnUNet/issues/1519
  - vendor: AMD
    match: 'HW Exception by GPU node-\d+ .{0,60}reason :ECC'
    source: ROCm/ROCR-Runtime c7785a6d, core/runtime/runtime.cpp
  - vendor: AMD
    match: 'Memory access fault by GPU .{0,200}RAM ECC failure'
    source: ROCm/ROCR-Runtime c7785a6d, core/runtime/runtime.cpp
  - vendor: Ascend
    match: HBM MULTI BIT ECC ERROR|hbm Multi-bit ECC error
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUException.cpp
  - vendor: Ascend
    match: '\b(UCE|HCCS LINK|UB LINK) ERROR\b'
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUException.cpp
  - vendor: Ascend
    match: The task scheduler loses the heartbeat
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  - vendor: Spyre
    match: RAS::PCI::PCIeFailure
    source: ibm-aiu/spyre-health-checker 3948026, internal/reporter/ras_test.go

unavailable:
  - vendor: vLLM
    # Profiling fails when another process frees memory on the device meanwhile.
    match: Free memory on device|Available memory on node .* on startup|Error in memory profiling
    source: vllm-project/vllm 0.35.0, vllm/v1/worker/
  - vendor: Linux
    match: No space left on device
    source: strerror(ENOSPC)
  - vendor: NVIDIA
    match: is/are busy or unavailable|no CUDA-capable device is detected|CUDA driver version is insufficient
    source: the error strings of libcudart 13
  - vendor: NVIDIA
    match: Unexpected error from cudaGetDeviceCount\(\).{0,200}Error 80[234]
    source: https://github.com/vllm-project/vllm/issues/15335
  - vendor: NVIDIA
    # The driver does not fit the toolkit. "No kernel image" is left out: it may concern the kernel of one feature.
    match: compiled with an unsupported toolchain|unsupported display driver / cuda driver combination|forward compatibility was attempted on non supported HW|system not yet initialized
    source: the error strings of libcudart 13
  - vendor: NVIDIA
    match: No CUDA GPUs are available|Found no NVIDIA driver|The NVIDIA driver on your system is too old
    source: the error strings of torch 2.13.0
  - vendor: AMD
    match: No HIP GPUs are available
    source: https://github.com/vllm-project/vllm/issues/34573
  - vendor: Intel
    match: No XPU devices are available|you might not have an XPU device
    source: pytorch/pytorch 00af30df, c10/xpu/XPUFunctions.cpp
  - vendor: Ascend
    match: error code is (507033|507008|207004)|Failed to start the device|Failed to obtain the SOC version|The device is unavailable
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  - vendor: Ascend
    match: No NPUs are available
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUFunctions.cpp
  - vendor: Cambricon
    match: No MLU devices are available|no MLUs found
    source: Cambricon/torch_mlu d578002, torch_mlu/csrc/framework/core/device.cpp
  - vendor: Gaudi
    match: Device acquire failed
    source: HabanaAI/gaudi-pytorch-bridge 5a56187, backend/synapse_helpers/device.cpp
  - vendor: TPU
    match: 'open\(/dev/(vfio|accel)[^)]*\): Device or resource busy'
    source: https://github.com/vllm-project/tpu-inference/pull/2257
  - vendor: TPU
    match: The TPU is already in use by
    source: https://github.com/jax-ml/jax/issues/13260
  - vendor: Spyre
    match: RAS::VFIO::DeviceOpenFail
    source: torch-spyre/spyre-inference 4744aed, tests/plugin/spyre_testing_plugin/vfio_reaper.py
  - vendor: vLLM
    match: Failed to infer device type
    source: vllm-project/vllm 0.32.0, vllm/config/device.py

out_of_memory:
  - vendor: vLLM
    match: No available memory for the cache blocks|To serve at least one request|tokens that can be stored in KV cache|less than requested memory
    source: vllm-project/vllm 0.32.0, vllm/v1/core/kv_cache_utils.py
  - vendor: NVIDIA
    match: (?i)ALLOC_FAILED
    source: https://github.com/vllm-project/vllm/issues/8180
  - vendor: Intel
    # Level Zero says this once its memory is full.
    match: UR_RESULT_ERROR_OUT_OF_RESOURCES
    source: https://github.com/intel/torch-xpu-ops/issues/1324
  - vendor: Ascend
    # torch_npu has this text for error 207005 too, which is a lack of any resource.
    match: Failed to apply for memory
    general: true
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  - vendor: Ascend
    match: The memory on the device is exhausted|\bEL0004\b
    source: Ascend/pytorch 9e73e708a, torch_npu/csrc/core/npu/NPUErrorCodes.h
  - vendor: Gaudi
    match: PT_DEVMEM Allocation failed
    source: HabanaAI/gaudi-pytorch-bridge 5a56187, backend/synapse_helpers/device_memory.cpp
  - vendor: TPU
    # gRPC has the same status for a message that is too long.
    match: 'RESOURCE_EXHAUSTED: .{0,200}Attempting to (allocate|reserve)'
    source: https://github.com/AI-Hypercomputer/tpu-recipes/issues/151
  - vendor: any
    match: (?i)out[ _]of[ _](device_|host_)?memory
    general: true
    source: https://github.com/vllm-project/vllm-ascend/issues/1987
  - vendor: any
    match: (?i)(can't|cannot|failed to|unable to) allocate|not enough memory|insufficient memory|bad_alloc
    general: true
    source: https://github.com/vllm-project/vllm/issues/2391

# Faults in a kernel. These are also looked for in the output of a process that died. An exception with such a message
# is always a crash, even if its type, such as ValueError, would otherwise mean that vLLM refused the configuration.
crash:
  - vendor: vLLM
    # vLLM imports the model's class in a subprocess, and raises this ValueError if that process fails.
    match: failed to be inspected
    source: vllm-project/vllm 0.35.0, vllm/model_executor/models/registry.py
  - vendor: NVIDIA
    match: 'CUDA error: |Triton Error \[CUDA\]'
    general: true
    source: https://github.com/vllm-project/vllm/issues/17098
  - vendor: AMD
    match: Memory access fault by GPU|HW Exception by GPU
    source: https://github.com/vllm-project/vllm/issues/35169
  - vendor: AMD
    match: HSA_STATUS_ERROR_
    general: true
    source: https://github.com/ROCm/legacy-rocm-build/issues/6023
  - vendor: Intel
    # This includes DEVICE_LOST, which is no hardware fault: it appears and disappears with software releases.
    match: UR_RESULT_ERROR_
    general: true
    source: https://github.com/intel/llm-scaler/issues/595
  - vendor: Ascend
    # Graph capture has used up the chip's streams. More memory would not help, and fewer capture sizes would.
    match: Alloc sq cq fail|CaptureBegin\(.{0,80}error code is 207005|Stream resources are insufficient
    source: https://github.com/vllm-project/vllm-ascend/issues/8393
  - vendor: Ascend
    match: NPU function error|ACL stream synchronize failed|\bEZ9999\b
    general: true
    source: https://github.com/vllm-project/vllm-ascend/issues/2763
  - vendor: Cambricon
    match: 'CN(RT|NL|DRV|CL) error'
    general: true
    source: Cambricon/torch_mlu d578002, torch_mlu/csrc/aten/utils/exceptions.h
  - vendor: Gaudi
    match: Graph compile failed|synStatus
    general: true
    source: HabanaAI/gaudi-pytorch-bridge 5a56187, backend/synapse_helpers/graph.cpp
  - vendor: Vastai
    match: vafwER_
    general: true
    source: Vastai/VastModelZOO 43aff36, cv/face_detection/centerface/source_code/star_clouds_deploy.md
  - vendor: Spyre
    # This includes ComputeHardwareError, which despite its name is caused by a miscompiled kernel.
    match: '"name":"RAS::'
    general: true
    source: tdoublep/spyre-inference 620c646, examples/experimental/spyre_gather_hw_error_repro.py
