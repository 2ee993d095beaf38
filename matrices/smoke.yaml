description: A first check of any device
axes:
  device: [cpu, cuda, rocm, xpu, npu, mlu, vacc]
  cudagraph_mode: [NONE, FULL]
  compilation_mode: [NONE]
