"""A driver builds a vLLM engine and sends requests to it. There is one driver for each way to run vLLM.

`protocol.py` has the interface. `offline.py` drives `vllm.LLM`, `data_parallel.py` drives `AsyncLLM`, and `server/`
drives `vllm serve`. `choice.py` picks one for a case, which is one test of a matrix. The standalone script that
reproduces a failed case contains a copy of the driver that the case used.
"""
