"""An engine behind `vllm serve`, reached through its OpenAI API."""
