"""What a platform declares, as the files that `vllm-matrix init --discover` writes."""
