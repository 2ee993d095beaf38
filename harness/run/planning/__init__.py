"""Works out how a case would run on this machine, and whether it can.

- `machine` finds out which packages the Python that runs vLLM has, and which devices are present.
- `plan` combines that with a case's settings, or says why the case cannot run.
- `models` fetches the case's models.
- `lost_units` lists the cards or chips that have failed during this run.
- `discovery` asks vLLM's platform what it supports, for `vllm-matrix init --discover`.

A case is one test: one combination of a matrix's values.
"""
