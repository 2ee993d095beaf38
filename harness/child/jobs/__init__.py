"""The jobs that pytest's process can give to a child process.

Each module has a function `run(job, channel)`, which `child.main` calls. `channel` is the socket to pytest's process.

`engine` builds an engine and sends it requests, `contract` calls one function of a plugin, and `reference` scores
output in Transformers. `fetch` downloads a model, `packages` lists what is installed, `doctor` loads each plugin, and
`discover` asks a platform what it supports. Each job's messages are in the module of the same name in `child.protocol`.
"""
