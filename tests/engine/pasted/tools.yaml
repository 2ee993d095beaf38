# The keys and values of vllm_config.yaml
# in github.com/kfarivar/local-web-agent at f4ab246.
model: Qwen/Qwen3-4B-AWQ
quantization: awq_marlin
dtype: float16
gpu_memory_utilization: 0.7
max_model_len: auto
kv_cache_dtype: auto
default_chat_template_kwargs: '{"enable_thinking": true}'
enable_auto_tool_choice: true
tool_call_parser: hermes
