"""A plugin of the test engine, which lets vLLM's Mooncake connector start on a machine without an accelerator."""


def register():
    import torch

    torch.accelerator.current_device_index = lambda: 0
