"""A driver builds a vLLM engine and sends requests to it. There is one driver for each way to run vLLM.

`protocol.py` has the interface. `offline.py` drives `vllm.LLM`, `data_parallel.py` drives `AsyncLLM`, and `server/`
drives `vllm serve`. `choice.py` picks one for a case. A reproducing script embeds the driver that its case used.
"""
