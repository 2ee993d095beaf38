# The keys and values of OpenAI/GPT-OSS_Hopper.yaml
# in github.com/vllm-project/recipes at 07a4163.
async-scheduling: true
no-enable-prefix-caching: true
max-cudagraph-capture-size: 2048
max-num-batched-tokens: 8192
stream-interval: 20
