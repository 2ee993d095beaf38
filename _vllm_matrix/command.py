"""The `vllm-matrix` script. `PYTHONPATH` may put a project's own `harness` before ours."""

from __future__ import annotations

from _vllm_matrix import turns


def main() -> int:
    with turns.ours():
        from harness import cli

        return cli.main()
