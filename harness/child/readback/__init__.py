"""Reads what really runs inside each of vLLM's worker processes. This is the read-back.

`extension` is the entry point: vLLM mixes its class into each worker, and the harness calls it over `collective_rpc`.
It puts a `Worker` message together from the other modules:

- `configuration` reads the platform and the `VllmConfig`.
- `model` reads settings from the loaded weights, the KV cache and the process groups.
- `features` finds which optional features, such as expert parallelism, are in use.
- `backends` names the attention backends.
- `activity` records every engine step. `replays` tells it when a graph is replayed, `requests` what became of each
  request, and `samplers` which functions drew the tokens.
- `essentials` tells a release of vLLM that the harness cannot read from a vendor's own model runner.
- `layers` records each layer's output, to find where wrong output begins.

`metrics` is the one part that runs in vLLM's front end. `harness.run.readback` compares all this with the test.

A vendor's worker may lack any attribute that is read here. The reading is then None (see `optional`), never a guess.
"""
