# Ids that no shipped matrix has: aliases, letter case, numbers, odd characters, and an included case.
axes:
  Device: [CPU, Ascend]
  backend: [auto, fa2, triton_attn]
  compilation_mode: [0, piecewise]
  dtype: BFloat16
  model: [org/name, 1.10]
  enable_prefix_caching: [on]
  workload: {"a b::c": {}, plain: {}}
  entrypoint: {ours: {}}
exclude:
  - {device: npu, backend: [FA2, TRITON_ATTN]}
  - {model: 1.10, workload: plain}
include:
  - {device: acme, seed: [1, 2], env: {SWITCH: 010}}
devices:
  acme: {platform: cpu}
