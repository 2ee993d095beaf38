"""The harness looks for this file to learn that a vLLM has `attention_config`."""
