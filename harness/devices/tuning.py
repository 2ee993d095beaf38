"""The variables that configure a vendor's runtime. Changing one can change a verdict, so the results record them."""

from __future__ import annotations

OF_OTHER_VENDORS = {
    "Gaudi": ("PT_HPU", "HABANA_", "HCCL_", "HCL_", "QUANT_CONFIG", "RUNTIME_SCALE_PATCHING"),
    "TPU": ("TPU_", "LIBTPU_", "XLA_", "JAX_", "PJRT_"),
    "Spyre": ("SENDNN_", "FLEX_"),
}
"""The prefixes of those variables for hardware that has no built-in device."""


def tuning_env_of(device: object) -> tuple[str, ...]:
    """The prefixes in a device's optional `tuning_env`, which may be one string or several."""
    given = getattr(device, "tuning_env", ())
    return tuple(start.removesuffix("*") for start in ([given] if isinstance(given, str) else given))
