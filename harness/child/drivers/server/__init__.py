"""Drives an engine through `vllm serve` and its OpenAI API.

`command.py` starts the server, `client.py` speaks HTTP to it, and `bodies.py` converts requests and answers.
`driver.py` joins them.
"""
