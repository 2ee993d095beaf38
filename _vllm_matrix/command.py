"""The `vllm-matrix` script. `PYTHONPATH` may put a project's own `harness` before ours."""

from __future__ import annotations

from _vllm_matrix import package_switch


def main() -> int:
    with package_switch.use_ours():
        from harness import cli

        return cli.main()
