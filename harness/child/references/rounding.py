"""Makes the float32 reference round like an engine in a less precise dtype, to measure the error that rounding causes.

The reference is the trusted model, in Transformers, with which the engine's output is compared.

Only the values are rounded. The kernels stay in float32, because 16-bit kernels are very slow on many CPUs.
"""

from __future__ import annotations

from typing import Any

from ..protocol.reference import Rounding


def emulate_rounding(rounding: Rounding, activations: str | None = None) -> Any:
    """A context that rounds the inputs and outputs of matrix products and of attention, and each residual sum.

    `activations` is the type to which the engine quantises the input of each linear layer, if it does.
    """
    import torch
    from torch.nn import functional

    products = (functional.linear, functional.conv1d, functional.conv2d, torch.addmm, torch.matmul)
    sums = (torch.Tensor.add, torch.Tensor.add_)

    def rounded(value: Any, dtype: str = rounding.dtype) -> Any:
        if not (torch.is_tensor(value) and value.is_floating_point()):
            return value
        torch_dtype = getattr(torch, dtype)
        largest = torch.finfo(torch_dtype).max
        # Scaling moves the values relative to those that the dtype can represent, so each scale gives different errors.
        return (value * rounding.scale).clamp(-largest, largest).to(torch_dtype).to(value.dtype) / rounding.scale

    def rounded_input(value: Any) -> Any:
        """Round an input. A weight is not scaled, because the engine loses nothing if the checkpoint has this dtype."""
        is_weight = isinstance(value, torch.nn.Parameter)
        return value.to(getattr(torch, rounding.dtype)).to(value.dtype) if is_weight else rounded(value)

    def quantised(value: Any, dtype: Any) -> Any:
        """Each token's values are scaled to fill the type's range."""
        largest = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max
        step = value.abs().amax(-1, keepdim=True).clamp(min=1e-9) / largest / rounding.scale**0.1
        return (value / step if dtype.is_floating_point else (value / step).round()).to(dtype).to(value.dtype) * step

    class Rounded(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            if function is functional.scaled_dot_product_attention:
                # A kernel for a quantised cache may quantise the queries too.
                cached = [rounded(each, rounding.cache_dtype) for each in args[:3]]
                return rounded(function(*cached, *args[3:], **kwargs))
            if activations and function is functional.linear:
                args = (quantised(args[0], getattr(torch, activations)), *args[1:])
            if function in products:
                return rounded(function(*map(rounded_input, args), **kwargs))
            result = function(*args, **kwargs)
            is_residual = function in sums and getattr(args[1], "shape", None) == args[0].shape
            return rounded(result) if is_residual else result

    return Rounded()
