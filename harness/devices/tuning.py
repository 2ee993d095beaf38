"""The variables that tune a vendor's runtime. A change of one can break a night, so the results record them."""

from __future__ import annotations

WITHOUT_A_DEVICE = {
    "Gaudi": ("PT_HPU", "HABANA_", "HCCL_", "HCL_", "QUANT_CONFIG", "RUNTIME_SCALE_PATCHING"),
    "TPU": ("TPU_", "LIBTPU_", "XLA_", "JAX_", "PJRT_"),
    "Spyre": ("SENDNN_", "FLEX_"),
}
"""Those of vendors whose device a matrix has to declare."""


def tuning_env_of(device: object) -> tuple[str, ...]:
    """How their names start. A device need not have any, and a package may give a single one as a string."""
    given = getattr(device, "tuning_env", ())
    return tuple(start.removesuffix("*") for start in ([given] if isinstance(given, str) else given))
