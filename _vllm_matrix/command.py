"""The `vllm-matrix` script. It imports our `harness` even if `PYTHONPATH` has another package of that name."""

from __future__ import annotations

from _vllm_matrix import package_switch


def main() -> int:
    with package_switch.use_ours():
        from harness import cli

        return cli.main()
