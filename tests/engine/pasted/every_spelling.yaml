# Our own: each way of writing a value that the public files here do not show.
max-model-len: 1.5k
max-num-batched-tokens: 16K
kv-cache-memory-bytes: 256M
max-num-seqs: "8"
quantization: None
no-enable-prefix-caching: true
no-enforce-eager: false
ignore-patterns: original/*
revision: 1234567
compilation-config.cudagraph_mode: FULL
compilation-config.custom_ops+: none,+rms_norm
hf-overrides.rope_theta: 100000
speculative-config: '{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 4}'
