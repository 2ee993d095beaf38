"""The environment variables that configure a runtime. They can change whether a test passes, so results record them."""

from __future__ import annotations

OF_OTHER_VENDORS = {
    "Gaudi": ("PT_HPU", "HABANA_", "HCCL_", "HCL_", "QUANT_CONFIG", "RUNTIME_SCALE_PATCHING"),
    "TPU": ("TPU_", "LIBTPU_", "XLA_", "JAX_", "PJRT_"),
    "Spyre": ("SENDNN_", "FLEX_"),
}
"""The prefixes of those variables for hardware that has no built-in device."""


def tuning_env_of(device: object) -> tuple[str, ...]:
    """The prefixes in a device's optional `tuning_env`, which may be one string or several."""
    prefixes = getattr(device, "tuning_env", ())
    return tuple(prefix.removesuffix("*") for prefix in ([prefixes] if isinstance(prefixes, str) else prefixes))
