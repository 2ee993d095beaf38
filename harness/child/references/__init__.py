"""The references: trusted models that compute the output which a vLLM engine should have given.

The default reference is the same model in Transformers, in float32 on the CPU. `child.jobs.reference` runs it.

- `language` gives the logprobs of generated tokens, and `pooling` gives the vectors of a pooling model.
- `rounding` imitates a less precise dtype, to measure how much error rounding explains.
- `parts` spoils one part of a model with random weights, to show that a fault there would be noticed.
- `layers` compares the output of each module, to find where wrong output begins.

`eager` is the other reference. It gets the logprobs from a second vLLM engine, without graphs or compilation.
"""
