"""Makes miniatures: models of a few layers with random weights, which use the same kernels as the real architecture.

They are made from Transformers' own classes, in the Python environment that has vLLM, and need no download.

- `catalogue` finds an architecture's class, and lists the architectures that can be made.
- `shapes` shrinks a configuration by one general rule, and `special_cases` has the tables of exceptions.
- `weights` draws weights with which every part of the model changes its output.
- `routers` makes a mixture of experts choose the same experts in every data type.
- `tokenizer` and `processors` generate the files that turn text, images and sounds into the model's input.
- `quantise` turns a checkpoint into a compressed-tensors checkpoint.
- `checkpoint` writes the whole folder.
"""
