"""Works out how a case would run on this machine, and whether it can.

- `machine` finds out which packages the engine's interpreter has, and which devices are present.
- `plan` combines that with a case's settings, or says why the case cannot run.
- `lost_units` lists the units that have failed during this run.
- `discovery` asks vLLM's platform what it supports, for `vllm-matrix init --discover`.
"""
