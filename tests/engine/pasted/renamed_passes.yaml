# The keys and values of Llama/Llama3.3_Blackwell.yaml
# in github.com/vllm-project/recipes at 07a4163.
kv-cache-dtype: fp8
compilation-config: '{"pass_config":{"enable_fi_allreduce_fusion":true,"enable_attn_fusion":true,"enable_noop":true}}'
async-scheduling: true
no-enable-prefix-caching: true
max-num-batched-tokens: 8192
